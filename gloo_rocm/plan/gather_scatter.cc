// Gathers, and scatters, which are gathers run backwards.

#include <algorithm>
#include <utility>

#include "gloo_rocm/plan/algorithms.h"
#include "gloo_rocm/plan/patterns.h"

namespace gloo_rocm {
namespace {

// What was sent is received, what was copied is copied back, and input and output change places.
// A round's combines follow its transfers, so backwards they join the round before.
Plan backwards(Plan gather) {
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
  PlanBuilder plan(shape_of_waves(group));
  if (group.rank != args.root) {
    plan.go_to_round(1 + wave_of(group, args.root));
    plan.send({args.root}, input({group.rank}));
    return plan.finish();
  }
  // First, so that in a scatter it comes last and keeps nobody waiting.
  plan.copy(output({group.rank}), input({group.rank}));
  for (const int peer : others_by_wave(group)) {
    plan.go_to_round(1 + wave_of(group, peer));
    plan.receive(peer, output({peer}));
  }
  return plan.finish();
}

// log P rounds up a binomial tree, so that the root needs few links. Slot i comes to hold the share
// of the rank i places on.
Plan tree_gather(const PlanArgs& args) {
  const Group group = args.group;
  const int place = group.at(-args.root);
  const int behind = group.size - place;  // This rank, and those between it and the root.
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
  return backwards(direct_gather(args));
}

Plan tree_scatter(const PlanArgs& args) {
  return backwards(tree_gather(args));
}

}  // namespace gloo_rocm
