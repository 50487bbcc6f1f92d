#include "gloo_rocm/plan/plan.h"

#include <algorithm>
#include <limits>
#include <map>
#include <utility>

namespace gloo_rocm {
namespace {

// An ack names the operand of the first transfer that it acknowledges. In a pairwise call, the size
// of that operand tells both ranks whether there was anything to read.
using Partners = std::map<int, Operand>;

Round ack_round(int number, const Partners& to, const Partners& from) {
  Round round{.number = number, .is_ack = true};
  for (const auto& [peer, operand] : to) round.sends.push_back({{peer}, operand});
  for (const auto& [peer, operand] : from) round.receives.push_back({peer, operand});
  return round;
}

}  // namespace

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

void add_acks(Plan& plan, Group group, bool may_pass_on) {
  Partners readers;
  Partners writers;
  for (const Round& round : plan.rounds) {
    for (const Send& send : round.sends) {
      for (const int peer : send.peers) readers.try_emplace(peer, send.source);
    }
    for (const Receive& receive : round.receives) writers.try_emplace(receive.peer, receive.target);
  }
  if (readers.empty() && writers.empty()) return;
  constexpr int kLast = std::numeric_limits<int>::max();
  plan.rounds.push_back(ack_round(kLast - 1, writers, readers));
  if (may_pass_on) {
    for (const int peer : group.others()) {
      readers.try_emplace(peer);
      writers.try_emplace(peer);
    }
  }
  plan.rounds.push_back(ack_round(kLast, readers, writers));
}

int blocks_held(const Plan& plan) {
  int sent = 0;
  int slots = 0;
  const auto make_room = [&slots](const Operand& target) {
    if (target.area == Area::scratch) slots = std::max(slots, target.slot + target.width());
  };
  for (const Round& round : plan.rounds) {
    if (round.is_ack) continue;
    for (const Send& send : round.sends) sent += send.source.width();
    for (const Receive& receive : round.receives) {
      if (!receive.borrows) make_room(receive.target);
    }
    for (const Combine& combine : round.combines) make_room(combine.target);
  }
  return sent + slots;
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
