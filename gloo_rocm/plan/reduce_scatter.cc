// Reduce-scatters. A rank's output is the block that has its number, and it sends (P-1)/P of its
// input: half of what an allreduce does.

#include <algorithm>
#include <bit>

#include "gloo_rocm/plan/algorithms.h"
#include "gloo_rocm/plan/patterns.h"

namespace gloo_rocm {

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
  if (args.hierarchy.levels > 0) return reduce_scatter_by_levels(args, args.hosts);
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

}  // namespace gloo_rocm
