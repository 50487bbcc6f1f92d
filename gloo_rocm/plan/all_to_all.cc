// All-to-alls. Input block r is for rank r, and output block r is from rank r.

#include <algorithm>

#include "gloo_rocm/plan/algorithms.h"
#include "gloo_rocm/plan/patterns.h"

namespace gloo_rocm {

// Each share goes straight to its rank. In place, it takes its place once the other has left.
Plan direct_all_to_all(const Role& role) {
  const Group group = role.group;
  PlanBuilder plan(shape_of_waves(group));
  for (const int peer : others_by_wave(group)) {
    plan.go_to_round(wave_of(group, peer));
    plan.send({peer}, input({peer}));
    if (role.is_in_place) {
      plan.copy(output({peer}), plan.borrow(peer, output({peer})));
    } else {
      plan.receive(peer, output({peer}));
    }
  }
  plan.copy(output({group.rank}), input({group.rank}));
  return plan.finish();
}

// log P rounds, each with half of all shares. The share in slot i has to travel i places, and it
// does so one bit of i at a time.
Plan bruck_all_to_all(const Role& role) {
  const Group group = role.group;
  const int packed = group.size;  // The slot from which on a round's shares lie together.
  const int arrived = packed + group.size / 2;
  PlanBuilder plan({.blocks = group.size, .width = 2 * group.size});
  for (int slot = 0; slot < group.size; ++slot) plan.copy(bundle(slot), input({group.at(slot)}));

  for (int bit = 1; bit < group.size; bit *= 2) {
    // Calls `visit` with each run of slots that have the bit, and its place among them all.
    const auto for_each_run = [&](auto visit) {
      int place = 0;
      for (int slot = bit; slot < group.size; slot += 2 * bit) {
        const int length = std::min(bit, group.size - slot);
        visit(bundle(slot, length), place);
        place += length;
      }
      return place;
    };
    const int count = for_each_run(
        [&](Operand run, int place) { plan.copy(bundle(packed + place, run.width()), run); });
    plan.next_round();
    plan.send({group.at(bit)}, bundle(packed, count));
    plan.receive(group.at(-bit), bundle(arrived, count));
    for_each_run(
        [&](Operand run, int place) { plan.copy(run, bundle(arrived + place, run.width())); });
  }
  for (int slot = 0; slot < group.size; ++slot) plan.copy(output({group.at(-slot)}), bundle(slot));
  return plan.finish();
}

}  // namespace gloo_rocm
