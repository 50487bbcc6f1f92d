#include "gloo_rocm/plan/patterns.h"

#include <algorithm>
#include <numeric>
#include <utility>

namespace gloo_rocm {

std::vector<int> everyone(Group group) {
  std::vector<int> ranks(group.size);
  std::iota(ranks.begin(), ranks.end(), 0);
  return ranks;
}

std::vector<Operand> borrow_from(PlanBuilder& plan, const std::vector<int>& ranks, int self,
                                 Operand own) {
  const Group circle{static_cast<int>(std::ranges::find(ranks, self) - ranks.begin()),
                     static_cast<int>(ranks.size())};
  std::vector<Operand> sources(ranks.size(), own);
  for (int distance = 1; distance < circle.size; ++distance) {
    const int index = circle.at(-distance);
    sources[index] = plan.borrow(ranks[index], own);
  }
  return sources;
}

void reduce_from_all(PlanBuilder& plan, Group group, Blocks blocks, Operand target) {
  plan.reduce(target, borrow_from(plan, everyone(group), group.rank, input(blocks)));
}

void reduce_own_block(PlanBuilder& plan, Group group, Operand target) {
  for (const int peer : group.others()) plan.send({peer}, input({peer}));
  reduce_from_all(plan, group, {group.rank}, target);
}

void gather_in_slots(PlanBuilder& plan, Group group, Operand own) {
  plan.copy(bundle(0), own);
  for (int gathered = 1; gathered < group.size; gathered *= 2) {
    if (gathered > 1) plan.next_round();
    const int wanted = std::min(gathered, group.size - gathered);
    plan.send({group.at(-gathered)}, gathered == 1 ? own : bundle(0, wanted));
    plan.receive(group.at(gathered), bundle(gathered, wanted));
  }
}

// The block in slot i has to travel i places, and it does so one bit of i at a time.
void deliver_in_slots(PlanBuilder& plan, Group group) {
  const int packed = group.size;  // The first slot of a round's outgoing bundle.
  const int arrived = packed + group.size / 2;
  for (int slot = 0; slot < group.size; ++slot) plan.copy(bundle(slot), input({group.at(slot)}));

  for (int bit = 1; bit < group.size; bit *= 2) {
    // Calls `visit` with each run of slots that have the bit, and the run's offset in the bundle.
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
}

void reduce_relayed_block(PlanBuilder& plan, Group group, Operand target) {
  deliver_in_slots(plan, group);
  std::vector<Operand> sources(group.size);
  for (int slot = 0; slot < group.size; ++slot) sources[group.at(-slot)] = bundle(slot);
  plan.reduce(target, std::move(sources));
}

}  // namespace gloo_rocm
