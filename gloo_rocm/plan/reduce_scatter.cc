// Reduce-scatters. A rank's output is the block that has its number, and it sends (P-1)/P of its
// input: half of what an allreduce does.

#include <algorithm>
#include <bit>

#include "gloo_rocm/plan/algorithms.h"
#include "gloo_rocm/plan/caravan.h"
#include "gloo_rocm/plan/patterns.h"

namespace gloo_rocm {

// One round, in rank order.
Plan direct_reduce_scatter(const PlanArgs& args) {
  const Group group = args.group;
  PlanBuilder plan({.blocks = group.size, .width = group.size - 1});
  reduce_own_block(plan, group, output({group.rank}));
  return plan.finish();
}

// The same result in log P rounds, each with half of the input.
Plan relay_reduce_scatter(const PlanArgs& args) {
  const Group group = args.group;
  PlanBuilder plan({.blocks = group.size, .width = 2 * group.size});
  reduce_relayed_block(plan, group, output({group.rank}));
  return plan.finish();
}

// log P rounds: Bruck's allgather backwards. Slot i holds the sum so far for the rank i places on,
// and each round hands the far part of what is left to the rank for which it is the near part.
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
  Operand carried = input({group.at(-1)});
  for (int hop = 1; hop < group.size; ++hop, plan.next_round()) {
    const Blocks arriving{group.at(-hop - 1)};
    plan.send({group.at(1)}, carried);
    carried = hop + 1 == group.size ? output(arriving) : scratch(0, arriving);
    plan.combine(carried, {plan.borrow(group.at(-1), input(arriving)), input(arriving)},
                 /*is_last=*/hop + 1 == group.size);
  }
  return plan.finish();
}

// A ring of hosts. On each, a share's carrier reduces it within the host and adds that to what the
// host before has passed on.
Plan hierarchical_reduce_scatter(const PlanArgs& args) {
  if (args.hierarchy.levels > 0) return reduce_scatter_by_levels(args, args.hosts);
  const int rank = args.group.rank;
  const Hosts& hosts = *args.hosts;
  const Group ring = hosts.host_group(rank);
  const Caravan caravan(hosts);
  PlanBuilder plan({.blocks = args.group.size, .width = hosts.most() + 1}, /*own_slots=*/1);
  for (int party = 0; party < caravan.parties(); ++party) {
    for (int hop = 0; hop < ring.size; ++hop, plan.next_round()) {
      for (int file = 0; file < caravan.files(); ++file) {
        const auto leaving = caravan.share(ring.at(-hop), party, file);
        if (hop > 0 && leaving && caravan.carrier(ring.rank, *leaving, file) == rank) {
          plan.send({caravan.carrier(ring.at(1), *leaving, file)}, scratch(0, {*leaving}));
        }
        const auto due = caravan.share(ring.at(-hop - 1), party, file);
        if (!due) continue;
        if (const int carrier = caravan.carrier(ring.rank, *due, file); carrier != rank) {
          plan.send({carrier}, input({*due}));
          continue;
        }
        const Operand sum = *due == rank ? output({rank}) : scratch(0, {*due});
        plan.combine(sum, borrow_from(plan, hosts.local_ranks(rank), rank, input({*due})),
                     /*is_last=*/ring.size == 1);
        if (hop == 0) continue;
        plan.combine(sum, {plan.borrow(caravan.carrier(ring.at(-1), *due, file), sum), sum},
                     /*is_last=*/*due == rank);
      }
    }
  }
  return plan.finish();
}

}  // namespace gloo_rocm
