// The collectives that have a share for each rank: gather, allgather, scatter, reduce-scatter and
// all-to-all.
//
// In an allgather or a gather, a rank's input is the block that has its number. In a reduce-scatter
// or a scatter, its output is. In an all-to-all, input block r is for rank r, and output block r is
// from rank r. A reduce-scatter sends (P-1)/P of a rank's input: half of what an allreduce does.

#include <algorithm>
#include <bit>
#include <map>
#include <optional>
#include <utility>

#include "gloo_rocm/plan/algorithms.h"
#include "gloo_rocm/plan/patterns.h"

namespace gloo_rocm {
namespace {

// A direct exchange meets this many peers per round, so that tiles do not shrink with the group.
constexpr int kPeersPerRound = 16;

// The round in which two ranks meet. It depends only on their sum, so both find the same round.
int exchange_round(Group group, int peer) {
  return group.at(peer) / kPeersPerRound;
}

// All other ranks, in the order of their rounds. No two ranks start with the same peer.
std::vector<int> exchange_order(Group group) {
  std::vector<int> ranks;
  for (int sum = 0; sum < group.size; ++sum) {
    const int peer = (sum - group.rank + group.size) % group.size;
    if (peer != group.rank) ranks.push_back(peer);
  }
  return ranks;
}

Shape exchange_shape(Group group) {
  return {.blocks = group.size, .width = std::clamp(group.size - 1, 1, kPeersPerRound)};
}

// Passes shares around a ring of hosts, so that each share crosses the network once per host.
//
// K rings run side by side, where K is the fewest ranks on any host. Local rank k forwards ring k.
// A host with n > K ranks needs ceil(n / K) passes to send all its shares.
class HostRing {
 public:
  explicit HostRing(const Hosts& hosts) : hosts_(hosts) {}

  int rings() const { return hosts_.fewest(); }
  int passes() const { return (hosts_.most() + rings() - 1) / rings(); }

  // The rank of `host` whose share travels on `ring` in `pass`, if the host has that many ranks.
  std::optional<int> owner(int host, int pass, int ring) const {
    const std::vector<int>& ranks = hosts_.ranks_on(host);
    const int index = pass * rings() + ring;
    return index < std::ssize(ranks) ? std::optional(ranks[index]) : std::nullopt;
  }

  // The rank of `host` that forwards the share of `owner`. On the owner's host, it is the owner.
  int forwarder(int host, int owner, int ring) const {
    return hosts_.host_of(owner) == host ? owner : hosts_.ranks_on(host)[ring];
  }

 private:
  const Hosts& hosts_;
};

// Turns a gather into a scatter: sends become receives, copies change direction, and input and
// output swap. A round's combines follow its transfers, so in reverse they join the previous round.
Plan reversed(Plan gather) {
  constexpr int kLastRound = 1 << 20;
  const auto mirror = [](Operand operand) {
    if (operand.area != Area::scratch)
      operand.area = operand.area == Area::input ? Area::output : Area::input;
    return operand;
  };
  PlanBuilder plan(gather.shape);
  std::ranges::reverse(gather.rounds);
  for (const Round& round : gather.rounds) {
    plan.go_to_round(kLastRound - round.number - 1);
    for (const Combine& copy : round.combines)
      plan.copy(mirror(copy.sources.front()), mirror(copy.target));
    plan.next_round();
    for (const Receive& receive : round.receives) plan.send({receive.peer}, mirror(receive.target));
    for (const Send& send : round.sends) plan.receive(send.peers.front(), mirror(send.source));
  }
  return plan.finish();
}

}  // namespace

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

// One round, in rank order.
Plan direct_reduce_scatter(const PlanArgs& args) {
  const Group group = args.group;
  PlanBuilder plan({.blocks = group.size, .width = group.size - 1});
  reduce_own_block(plan, group, output({group.rank}));
  return plan.finish();
}

// The same result as direct, in log P rounds that each send half of the input.
Plan relay_reduce_scatter(const PlanArgs& args) {
  const Group group = args.group;
  PlanBuilder plan({.blocks = group.size, .width = 2 * group.size});
  reduce_relayed_block(plan, group, output({group.rank}));
  return plan.finish();
}

// log P rounds: Bruck's allgather backwards. Slot i holds the partial result for rank + i.
// Each round sends the upper part of the remaining slots to the rank whose lower part they match.
Plan bruck_reduce_scatter(const PlanArgs& args) {
  const Group group = args.group;
  PlanBuilder plan({.blocks = group.size, .width = group.size + group.size / 2}, group.size);
  for (int slot = 0; slot < group.size; ++slot) plan.copy(bundle(slot), input({group.at(slot)}));
  const auto farthest = static_cast<int>(std::bit_floor(static_cast<unsigned>(group.size - 1)));
  for (int kept = farthest; kept >= 1; kept /= 2) {
    plan.next_round();
    const Operand near = bundle(0, std::min(kept, group.size - kept));
    plan.send({group.at(kept)}, bundle(kept, near.width()));
    plan.combine(kept == 1 ? output({group.rank}) : near,
                 {near, plan.borrow(group.at(-kept), near)}, /*is_last=*/kept == 1);
  }
  return plan.finish();
}

// P-1 rounds: each share goes round the ring, starting one place after its owner.
Plan ring_reduce_scatter(const PlanArgs& args) {
  const Group group = args.group;
  PlanBuilder plan({.blocks = group.size, .width = 2}, /*own_slots=*/1);
  Operand partial = input({group.at(-1)});
  for (int hop = 1; hop < group.size; ++hop, plan.next_round()) {
    const Blocks arriving{group.at(-hop - 1)};
    plan.send({group.at(1)}, partial);
    partial = hop + 1 == group.size ? output(arriving) : scratch(0, arriving);
    plan.combine(partial, {plan.borrow(group.at(-1), input(arriving)), input(arriving)},
                 /*is_last=*/hop + 1 == group.size);
  }
  return plan.finish();
}

// A ring of hosts. On each host, a share's forwarder reduces the share within the host, and adds
// the partial result that the previous host has passed on.
Plan hierarchical_reduce_scatter(const PlanArgs& args) {
  if (args.hierarchy.levels > 0) return multilevel_reduce_scatter(args);
  const int rank = args.group.rank;
  const Hosts& hosts = *args.hosts;
  const Group host = hosts.host_group(rank);
  const HostRing host_ring(hosts);
  PlanBuilder plan({.blocks = args.group.size, .width = hosts.most() + 1}, /*own_slots=*/1);
  for (int pass = 0; pass < host_ring.passes(); ++pass) {
    for (int hop = 0; hop < host.size; ++hop, plan.next_round()) {
      for (int ring = 0; ring < host_ring.rings(); ++ring) {
        const auto leaving = host_ring.owner(host.at(-hop), pass, ring);
        if (hop > 0 && leaving && host_ring.forwarder(host.rank, *leaving, ring) == rank) {
          plan.send({host_ring.forwarder(host.at(1), *leaving, ring)}, scratch(0, {*leaving}));
        }
        const auto due = host_ring.owner(host.at(-hop - 1), pass, ring);
        if (!due) continue;
        if (const int forwarder = host_ring.forwarder(host.rank, *due, ring); forwarder != rank) {
          plan.send({forwarder}, input({*due}));
          continue;
        }
        const Operand sum = *due == rank ? output({rank}) : scratch(0, {*due});
        plan.combine(sum, borrow_from(plan, hosts.local_ranks(rank), rank, input({*due})),
                     /*is_last=*/host.size == 1);
        if (hop == 0) continue;
        plan.combine(sum, {plan.borrow(host_ring.forwarder(host.at(-1), *due, ring), sum), sum},
                     /*is_last=*/*due == rank);
      }
    }
  }
  return plan.finish();
}

// Each share goes straight to its rank. In place, an incoming share is copied to the output only
// after the outgoing share has left.
Plan direct_all_to_all(const PlanArgs& args) {
  const Group group = args.group;
  PlanBuilder plan(exchange_shape(group));
  for (const int peer : exchange_order(group)) {
    plan.go_to_round(exchange_round(group, peer));
    plan.send({peer}, input({peer}));
    if (args.is_in_place) {
      plan.copy(output({peer}), plan.borrow(peer, output({peer})));
    } else {
      plan.receive(peer, output({peer}));
    }
  }
  plan.copy(output({group.rank}), input({group.rank}));
  return plan.finish();
}

// log P rounds, each with half of all shares.
Plan bruck_all_to_all(const PlanArgs& args) {
  const Group group = args.group;
  PlanBuilder plan({.blocks = group.size, .width = 2 * group.size});
  deliver_in_slots(plan, group);
  for (int slot = 0; slot < group.size; ++slot) plan.copy(output({group.at(-slot)}), bundle(slot));
  return plan.finish();
}

// Each share goes straight to the root.
Plan direct_gather(const PlanArgs& args) {
  const Group group = args.group;
  PlanBuilder plan(exchange_shape(group));
  if (group.rank != args.root) {
    plan.go_to_round(1 + exchange_round(group, args.root));
    plan.send({args.root}, input({group.rank}));
    return plan.finish();
  }
  // The root's own copy comes first, so that in a scatter it comes last and keeps nobody waiting.
  plan.copy(output({group.rank}), input({group.rank}));
  for (const int peer : exchange_order(group)) {
    plan.go_to_round(1 + exchange_round(group, peer));
    plan.receive(peer, output({peer}));
  }
  return plan.finish();
}

// log P rounds up a binomial tree, so that the root needs few links. Slot i ends up with the share
// of rank + i.
Plan tree_gather(const PlanArgs& args) {
  const Group group = args.group;
  const int place = group.at(-args.root);
  const int behind = group.size - place;  // This rank and those after it, up to the root.
  PlanBuilder plan({.blocks = group.size, .width = group.size});
  plan.copy(bundle(0), input({group.rank}));
  for (int gathered = 1; gathered < group.size; gathered *= 2) {
    plan.next_round();
    if ((place & gathered) != 0) {
      plan.send({group.at(-gathered)}, bundle(0, std::min(gathered, behind)));
      return plan.finish();
    }
    if (gathered < behind) {
      plan.receive(group.at(gathered), bundle(gathered, std::min(gathered, behind - gathered)));
    }
  }
  for (int slot = 0; slot < group.size; ++slot) plan.copy(output({group.at(slot)}), bundle(slot));
  return plan.finish();
}

Plan direct_scatter(const PlanArgs& args) {
  return reversed(direct_gather(args));
}

Plan tree_scatter(const PlanArgs& args) {
  return reversed(tree_gather(args));
}

}  // namespace gloo_rocm
