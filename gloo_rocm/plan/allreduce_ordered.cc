// Allreduces that bring all P inputs of an element together and combine them once, in rank order.
// They differ only in how the inputs travel, so they all give the same bits.

#include <utility>

#include "gloo_rocm/plan/algorithms.h"
#include "gloo_rocm/plan/patterns.h"

namespace gloo_rocm {

// One round: everyone sends everything to everyone. P-1 buffers sent per rank.
Plan all_pairs_allreduce(const PlanArgs& args) {
  const Group group = args.group;
  PlanBuilder plan({.blocks = 1, .width = group.size - 1});
  plan.send(group.others(), input());
  reduce_from_all(plan, group, {}, output());
  return plan.finish();
}

// Two rounds, into rank 0 and out again. 2(P-1) messages in all, the fewest possible.
Plan star_allreduce(const PlanArgs& args) {
  const Group group = args.group;
  PlanBuilder plan({.blocks = 1, .width = group.size - 1});
  if (group.rank == 0) {
    reduce_from_all(plan, group, {}, output());
    plan.next_round();
    plan.send(group.others(), output());
  } else {
    plan.send({0}, input());
    plan.next_round();
    plan.receive(0, output());
  }
  return plan.finish();
}

// The bytes of all_pairs in log P messages.
Plan bruck_allreduce(const PlanArgs& args) {
  const Group group = args.group;
  PlanBuilder plan({.blocks = 1, .width = group.size});
  gather_in_slots(plan, group, input());
  std::vector<Operand> sources(group.size);
  for (int slot = 0; slot < group.size; ++slot) sources[group.at(slot)] = bundle(slot);
  plan.reduce(output(), std::move(sources));
  return plan.finish();
}

// What direct does, in 2 log P messages. The inputs take detours, which add about (log P) / 2 - 1
// buffers per rank.
Plan relay_allreduce(const PlanArgs& args) {
  const Group group = args.group;
  PlanBuilder plan({.blocks = group.size, .width = 2 * group.size, .has_equal_blocks = true});
  reduce_relayed_block(plan, group, output({group.rank}));
  plan.next_round();
  gather_in_slots(plan, group, output({group.rank}));
  for (int slot = 1; slot < group.size; ++slot) plan.copy(output({group.at(slot)}), bundle(slot));
  return plan.finish();
}

// Two rounds: rank r reduces block r, then shares it. 2(P-1)/P of the buffer sent per rank.
Plan direct_allreduce(const PlanArgs& args) {
  const Group group = args.group;
  PlanBuilder plan({.blocks = group.size, .width = group.size - 1});
  reduce_own_block(plan, group, output({group.rank}));
  plan.next_round();
  plan.send(group.others(), output({group.rank}));
  for (const int peer : group.others()) plan.receive(peer, output({peer}));
  return plan.finish();
}

}  // namespace gloo_rocm
