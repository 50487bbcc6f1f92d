// Allgathers. A rank's input is the block that has its number.

#include <map>
#include <utility>

#include "gloo_rocm/plan/algorithms.h"
#include "gloo_rocm/plan/caravan.h"
#include "gloo_rocm/plan/patterns.h"

namespace gloo_rocm {

// Everyone sends its share to everyone, which in shared memory is one copy per wave.
Plan direct_allgather(const PlanArgs& args) {
  const Group group = args.group;
  std::map<int, std::vector<int>> waves;
  for (const int peer : others_by_wave(group)) waves[wave_of(group, peer)].push_back(peer);
  PlanBuilder plan(shape_of_waves(group));
  for (auto& [wave, peers] : waves) {
    plan.go_to_round(wave);
    for (const int peer : peers) plan.receive(peer, output({peer}));
    plan.send(std::move(peers), input({group.rank}));
  }
  plan.copy(output({group.rank}), input({group.rank}));
  return plan.finish();
}

// The same bytes in log P messages, and a copy more.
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

// A ring of hosts. The rank that holds a share passes it to the next host and to its neighbours.
Plan hierarchical_allgather(const PlanArgs& args) {
  const int rank = args.group.rank;
  const Group ring = args.hosts->host_group(rank);
  const Caravan caravan(*args.hosts);
  PlanBuilder plan({.blocks = args.group.size, .width = caravan.files() + 1});
  for (int party = 0; party < caravan.parties(); ++party) {
    for (int hop = 0; hop < ring.size; ++hop, plan.next_round()) {
      const bool goes_on = hop + 1 < ring.size;
      for (int file = 0; file < caravan.files(); ++file) {
        const auto arriving = caravan.share(ring.at(-hop - 1), party, file);
        if (goes_on && arriving && caravan.carrier(ring.rank, *arriving, file) == rank) {
          plan.receive(caravan.carrier(ring.at(-1), *arriving, file), output({*arriving}));
        }
        const auto held = caravan.share(ring.at(-hop), party, file);
        if (!held) continue;
        if (const int holder = caravan.carrier(ring.rank, *held, file); holder != rank) {
          plan.receive(holder, output({*held}));
          continue;
        }
        std::vector<int> peers = args.hosts->local_peers(rank);
        if (goes_on) peers.insert(peers.begin(), caravan.carrier(ring.at(1), *held, file));
        plan.send(std::move(peers), hop == 0 ? input({rank}) : output({*held}));
        if (hop == 0) plan.copy(output({rank}), input({rank}));
      }
    }
  }
  return plan.finish();
}

}  // namespace gloo_rocm
