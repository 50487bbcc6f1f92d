// Allgathers. A rank's input is the block that has its number.

#include <map>
#include <utility>

#include "gloo_rocm/plan/algorithms.h"
#include "gloo_rocm/plan/patterns.h"

namespace gloo_rocm {

// Everyone sends its share to everyone, which in shared memory is one copy per round.
Plan direct_allgather(const PlanArgs& args) {
  const Group group = args.group;
  std::map<int, std::vector<int>> peers_by_round;
  for (const int peer : exchange_order(group))
    peers_by_round[exchange_round(group, peer)].push_back(peer);
  PlanBuilder plan(exchange_shape(group));
  for (auto& [round, peers] : peers_by_round) {
    plan.go_to_round(round);
    for (const int peer : peers) plan.receive(peer, output({peer}));
    plan.send(std::move(peers), input({group.rank}));
  }
  plan.copy(output({group.rank}), input({group.rank}));
  return plan.finish();
}

// Sends as many bytes as direct, in log P messages, at the cost of one more copy.
Plan bruck_allgather(const PlanArgs& args) {
  const Group group = args.group;
  PlanBuilder plan({.blocks = group.size, .width = group.size});
  gather_in_slots(plan, group, input({group.rank}));
  for (int slot = 0; slot < group.size; ++slot) plan.copy(output({group.at(slot)}), bundle(slot));
  return plan.finish();
}

// P-1 rounds, in each of which a rank passes on the share that it got last.
Plan ring_allgather(const PlanArgs& args) {
  const Group group = args.group;
  PlanBuilder plan({.blocks = group.size, .width = 1});
  plan.copy(output({group.rank}), input({group.rank}));
  for (int hop = 0; hop < group.size - 1; ++hop) {
    plan.go_to_round(hop);
    plan.send({group.at(1)}, hop == 0 ? input({group.rank}) : output({group.at(-hop)}));
    plan.receive(group.at(-1), output({group.at(-hop - 1)}));
  }
  return plan.finish();
}

// A ring of hosts. The rank that holds a share passes it to the next host and to the local ranks.
Plan hierarchical_allgather(const PlanArgs& args) {
  const int rank = args.group.rank;
  const Group host = args.hosts->host_group(rank);
  const HostRing host_ring(*args.hosts);
  PlanBuilder plan({.blocks = args.group.size, .width = host_ring.rings() + 1});
  for (int pass = 0; pass < host_ring.passes(); ++pass) {
    for (int hop = 0; hop < host.size; ++hop, plan.next_round()) {
      const bool goes_on = hop + 1 < host.size;
      for (int ring = 0; ring < host_ring.rings(); ++ring) {
        const auto arriving = host_ring.owner(host.at(-hop - 1), pass, ring);
        if (goes_on && arriving && host_ring.forwarder(host.rank, *arriving, ring) == rank) {
          plan.receive(host_ring.forwarder(host.at(-1), *arriving, ring), output({*arriving}));
        }
        const auto held = host_ring.owner(host.at(-hop), pass, ring);
        if (!held) continue;
        if (const int holder = host_ring.forwarder(host.rank, *held, ring); holder != rank) {
          plan.receive(holder, output({*held}));
          continue;
        }
        std::vector<int> peers = args.hosts->local_peers(rank);
        if (goes_on) peers.insert(peers.begin(), host_ring.forwarder(host.at(1), *held, ring));
        plan.send(std::move(peers), hop == 0 ? input({rank}) : output({*held}));
        if (hop == 0) plan.copy(output({rank}), input({rank}));
      }
    }
  }
  return plan.finish();
}

}  // namespace gloo_rocm
