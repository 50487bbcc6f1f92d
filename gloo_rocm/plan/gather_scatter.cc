// Gathers, and scatters, which are gathers run backwards.

#include <algorithm>
#include <utility>

#include "gloo_rocm/plan/algorithms.h"
#include "gloo_rocm/plan/patterns.h"

namespace gloo_rocm {
namespace {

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
