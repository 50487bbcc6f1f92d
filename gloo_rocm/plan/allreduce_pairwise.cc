// Allreduces for large groups: each round combines two partial results, so a rank talks to few
// peers. Every partial result is rounded, and the order depends on the algorithm.

#include <bit>

#include "gloo_rocm/plan/algorithms.h"

namespace gloo_rocm {
namespace {

int largest_power_of_two(Group group) {
  return static_cast<int>(std::bit_floor(static_cast<unsigned>(group.size)));
}

// Runs `rounds` rounds of `exchange` among a power of two of the ranks. Each rank beyond those
// hands its input to one of them beforehand and gets the result back afterwards. `exchange` is
// told in which area this rank's contribution starts.
template <class Exchange>
Plan among_power_of_two(Group group, Shape shape, int rounds, Exchange exchange) {
  PlanBuilder plan(shape);
  const Blocks all{0, shape.blocks};
  const int core = largest_power_of_two(group);
  const int twin = group.rank ^ core;
  if (group.rank >= core) {
    plan.send({twin}, input(all));
    plan.next_round(1 + rounds);
    plan.receive(twin, output(all));
    return plan.finish();
  }
  const bool has_twin = twin < group.size;
  if (has_twin) plan.combine(output(all), {input(all), plan.borrow(twin, input(all))});
  plan.next_round();
  exchange(plan, has_twin ? Area::output : Area::input);
  if (has_twin) plan.send({twin}, output(all));
  return plan.finish();
}

}  // namespace

// log P rounds, each swapping the whole buffer with a partner twice as far away.
Plan recursive_doubling_allreduce(const PlanArgs& args) {
  const Group group = args.group;
  const int core = largest_power_of_two(group);
  const int rounds = std::countr_zero(static_cast<unsigned>(core));
  return among_power_of_two(group, {}, rounds, [&](PlanBuilder& plan, Area start) {
    Operand mine{start, {}};
    for (int distance = 1; distance < core; distance *= 2) {
      const int partner = group.rank ^ distance;
      plan.send({partner}, mine);
      const Operand theirs = plan.borrow(partner);
      // Both partners put the lower rank first, so that they compute the same expression.
      plan.combine(output(),
                   partner < group.rank ? std::vector{theirs, mine} : std::vector{mine, theirs},
                   /*is_last=*/2 * distance == core);
      plan.next_round();
      mine = output();
    }
  });
}

// log P rounds that each give away half of what is left, then log P that get it back reduced.
// 2(P-1)/P of the buffer sent per rank when P is a power of two.
Plan halving_doubling_allreduce(const PlanArgs& args) {
  const Group group = args.group;
  const int core = largest_power_of_two(group);
  const int rounds = 2 * std::countr_zero(static_cast<unsigned>(core));
  const Shape shape{.blocks = core, .width = core == group.size ? core / 2 : core};
  return among_power_of_two(group, shape, rounds, [&](PlanBuilder& plan, Area area) {
    Blocks kept{0, core};
    const auto other_half = [&kept] { return Blocks{kept.first ^ kept.count, kept.count}; };
    for (int distance = 1; distance < core; distance *= 2) {
      const int partner = group.rank ^ distance;
      kept.count /= 2;
      if (partner < group.rank) kept = other_half();
      plan.send({partner}, {area, other_half()});
      plan.combine(output(kept), {{area, kept}, plan.borrow(partner, output(kept))},
                   /*is_last=*/kept.count == 1);
      plan.next_round();
      area = Area::output;
    }
    for (int distance = core / 2; distance >= 1; distance /= 2) {
      const int partner = group.rank ^ distance;
      plan.send({partner}, output(kept));
      plan.receive(partner, output(other_half()));
      plan.next_round();
      kept = {kept.first & ~kept.count, 2 * kept.count};
    }
  });
}

// 2(P-1) rounds: each block goes once round the ring to be reduced and once more to be shared.
// 2(P-1)/P of the buffer sent per rank for any P, all of it to one neighbour.
Plan ring_allreduce(const PlanArgs& args) {
  const Group group = args.group;
  PlanBuilder plan({.blocks = group.size, .width = 1, .is_order_per_block = true});
  const int left = group.at(-1);
  const int right = group.at(1);
  for (int hop = 0; hop < group.size - 1; ++hop) {
    const Blocks leaving{group.at(-hop)};
    const Blocks arriving{group.at(-hop - 1)};
    plan.send({right}, hop == 0 ? input(leaving) : output(leaving));
    plan.combine(output(arriving), {plan.borrow(left, input(arriving)), input(arriving)},
                 /*is_last=*/hop + 2 == group.size);
    plan.next_round();
  }
  for (int hop = 0; hop < group.size - 1; ++hop) {
    plan.send({right}, output({group.at(1 - hop)}));
    plan.receive(left, output({group.at(-hop)}));
    plan.next_round();
  }
  return plan.finish();
}

}  // namespace gloo_rocm
