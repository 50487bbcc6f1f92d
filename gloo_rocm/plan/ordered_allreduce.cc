// Allreduces that bring all P inputs of an element together and combine them once, in rank order.
// They differ only in how the inputs travel, so they all give the same bits.

#include <algorithm>
#include <utility>

#include "gloo_rocm/plan/algorithms.h"

namespace gloo_rocm {
namespace {

// Reduces every rank's version of `blocks` into this rank's output.
void reduce_from_all(PlanBuilder& plan, Group group, Blocks blocks = {}) {
  std::vector<Operand> sources(group.size, input(blocks));
  for (int distance = 1; distance < group.size; ++distance) {
    const int peer = group.at(-distance);
    sources[peer] = plan.borrow(peer, blocks);
  }
  plan.combine(output(blocks), std::move(sources));
}

}  // namespace

// One round: everyone sends everything to everyone. P-1 buffers sent per rank.
Plan all_pairs_allreduce(Group group) {
  PlanBuilder plan({.blocks = 1, .width = std::max(group.size - 1, 1)});
  plan.send(group.others(), input());
  reduce_from_all(plan, group);
  return plan.finish();
}

// Two rounds, into rank 0 and out again. 2(P-1) messages in all, the fewest possible.
Plan star_allreduce(Group group) {
  PlanBuilder plan({.blocks = 1, .width = group.size - 1});
  if (group.rank == 0) {
    reduce_from_all(plan, group);
    plan.next_round();
    plan.send(group.others(), output());
  } else {
    plan.send({0}, input());
    plan.next_round();
    plan.receive(0, output());
  }
  return plan.finish();
}

// The bytes of all_pairs in log P messages: each round passes on all that has been gathered, which
// doubles it (Bruck's allgather). Slot i comes to hold the input of the rank i places on.
Plan bruck_allreduce(Group group) {
  PlanBuilder plan({.blocks = 1, .width = group.size});
  plan.combine(scratch(0), {input()});
  for (int gathered = 1; gathered < group.size; gathered *= 2) {
    if (gathered > 1) plan.next_round();
    const int wanted = std::min(gathered, group.size - gathered);
    plan.send({group.at(-gathered)}, gathered == 1 ? input() : scratch(0, wanted));
    plan.receive(group.at(gathered), scratch(gathered, wanted));
  }
  std::vector<Operand> sources(group.size);
  for (int slot = 0; slot < group.size; ++slot) sources[group.at(slot)] = scratch(slot);
  plan.combine(output(), std::move(sources));
  return plan.finish();
}

// Two rounds: rank r reduces block r, then shares it. 2(P-1)/P of the buffer sent per rank.
Plan direct_allreduce(Group group) {
  PlanBuilder plan({.blocks = group.size, .width = group.size - 1});
  for (const int peer : group.others()) plan.send({peer}, input({peer}));
  reduce_from_all(plan, group, {group.rank});
  plan.next_round();
  plan.send(group.others(), output({group.rank}));
  for (const int peer : group.others()) plan.receive(peer, output({peer}));
  return plan.finish();
}

}  // namespace gloo_rocm
