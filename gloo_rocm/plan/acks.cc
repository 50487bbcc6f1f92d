#include "gloo_rocm/plan/acks.h"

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

}  // namespace gloo_rocm
