#include "gloo_rocm/plan/plan.h"

#include <utility>

namespace gloo_rocm {

std::vector<int> Group::others() const {
  std::vector<int> ranks;
  for (int distance = 1; distance < size; ++distance) ranks.push_back(at(distance));
  return ranks;
}

void PlanBuilder::send(std::vector<int> peers, Operand source) {
  if (!peers.empty()) round_.sends.push_back({std::move(peers), source});
}

void PlanBuilder::receive(int peer, Operand target) {
  round_.receives.push_back({peer, target});
}

Operand PlanBuilder::borrow(int peer, Blocks blocks) {
  const Operand target{Area::scratch, blocks, borrowed_slots_};
  borrowed_slots_ += blocks.count;
  round_.receives.push_back({peer, target, /*borrows=*/true});
  return target;
}

void PlanBuilder::combine(Operand target, std::vector<Operand> sources) {
  round_.combines.push_back({target, std::move(sources)});
}

void PlanBuilder::next_round(int count) {
  const int number = round_.number + count;
  if (!round_.sends.empty() || !round_.receives.empty() || !round_.combines.empty()) {
    plan_.rounds.push_back(std::move(round_));
  }
  round_ = {number, {}, {}, {}};
  borrowed_slots_ = 0;
}

Plan PlanBuilder::finish() {
  next_round();
  return std::move(plan_);
}

}  // namespace gloo_rocm
