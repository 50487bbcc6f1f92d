#include "gloo_rocm/plan/plan.h"

#include <algorithm>
#include <utility>

namespace gloo_rocm {

std::vector<int> Group::others() const {
  std::vector<int> ranks;
  for (int distance = 1; distance < size; ++distance) ranks.push_back(at(distance));
  return ranks;
}

std::vector<int> distinct_ranks(std::vector<int> ranks) {
  std::sort(ranks.begin(), ranks.end());
  ranks.erase(std::unique(ranks.begin(), ranks.end()), ranks.end());
  return ranks;
}

std::vector<int> Plan::peers() const {
  std::vector<int> ranks;
  for (const Round& round : rounds) {
    for (const Send& send : round.sends)
      ranks.insert(ranks.end(), send.peers.begin(), send.peers.end());
    for (const Receive& receive : round.receives) ranks.push_back(receive.peer);
  }
  return distinct_ranks(std::move(ranks));
}

void PlanBuilder::send(std::vector<int> peers, Operand source) {
  if (!peers.empty()) round_.sends.push_back({std::move(peers), source});
}

Operand PlanBuilder::borrow(int peer, Operand like) {
  const Operand target{Area::scratch, like.blocks, next_slot_, like.is_bundle};
  next_slot_ += like.width();
  round_.receives.push_back({peer, target, /*borrows=*/true});
  return target;
}

void PlanBuilder::combine(Operand target, std::vector<Operand> sources, bool is_last,
                          std::vector<int> inputs) {
  round_.combines.push_back({target, std::move(sources), is_last, std::move(inputs)});
}

void PlanBuilder::reduce(Operand target, std::vector<Operand> inputs) {
  combine(target, std::move(inputs), /*is_last=*/true);
}

void PlanBuilder::add(Round round) {
  go_to_round(round.number);
  round_ = std::move(round);
}

void PlanBuilder::go_to_round(int number) {
  if (number == round_.number) return;
  if (!round_.sends.empty() || !round_.receives.empty() || !round_.combines.empty()) {
    plan_.rounds.push_back(std::move(round_));
  }
  round_ = {number, {}, {}, {}};
  next_slot_ = own_slots_;
}

Plan PlanBuilder::finish() {
  next_round();
  return std::move(plan_);
}

}  // namespace gloo_rocm
