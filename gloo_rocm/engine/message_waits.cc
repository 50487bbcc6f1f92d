#include "gloo_rocm/engine/message_waits.h"

#include <algorithm>
#include <ranges>
#include <utility>

#include "support/text.h"

namespace gloo_rocm {
namespace {

// A receiver that starts no receive for this long may be waiting for the sender in another call.
constexpr std::chrono::seconds kLongestWaitForReceiver{1};

BlockedSends read_blocked_sends(const Neighbourhood& near) {
  BlockedSends blocked{};
  for (std::size_t i = 0; i < near.windows.size(); ++i)
    blocked[i] = read_shared(near.windows[i].gates->blocked_sends);
  return blocked;
}

}  // namespace

bool may_be_deadlocked(const BlockedSends& blocked, unsigned sender, unsigned receiver) {
  std::uint32_t found = 1U << receiver;
  for (std::uint32_t before = 0; std::exchange(before, found) != found;) {
    for (unsigned i = 0; i < kMaxNeighbours; ++i) {
      if ((found >> i & 1) != 0) found |= blocked[i];
    }
  }
  return (found & (1U << sender | NeighbourGates::kOtherRank)) != 0;
}

bool MessageWaits::update(const MessageProxy& messages, const Neighbourhood& near) {
  std::map<std::uint64_t, Wait> earlier = std::exchange(waits_, {});
  bool has_moved = false;
  messages.for_each_matched_by_kernels([&](const MessageRecord& record) {
    // A kernel clears `awaited` first, so no wait is taken for the one that follows it.
    const std::uint32_t number = read_shared(record.mailbox->long_waits) + 1;
    const std::uint32_t heartbeat = read_shared(record.mailbox->awaited);
    if (heartbeat == 0) return;
    waits_.insert(earlier.extract(record.serial));
    Wait& wait = waits_.try_emplace(record.serial, record).first->second;
    wait.heartbeat = heartbeat;
    if (std::exchange(wait.number, number) == number) return;
    wait.stall.restart();
    has_moved = true;
  });
  return recall_blocked_sends(messages, near) || has_moved || !earlier.empty();
}

// Ranks that all send before they receive would wait for ever, unless the messages fit the rings.
// A recalled send goes through the host, where the receiver can buffer it. That is slow, so a send
// whose receiver is merely late stays with the kernels.
bool MessageWaits::recall_blocked_sends(const MessageProxy& messages, const Neighbourhood& near) {
  bool has_moved = false;
  std::uint32_t blocked = 0;
  for (const int peer : messages.receivers_of_blocked_sends()) {
    const std::optional<unsigned> neighbour = near.number_of(peer);
    blocked |= neighbour ? 1U << *neighbour : NeighbourGates::kOtherRank;
  }
  for (Wait& wait : std::views::values(waits_)) {
    if (!wait.record.is_send) continue;
    const unsigned neighbour = wait.record.neighbour.value();
    blocked |= 1U << neighbour;
    Receiver& receiver = receivers_[neighbour];
    const std::uint64_t reached = read_shared(wait.record.mailbox->reached);
    if (reached != receiver.reached) {
      receiver = {reached, Clock::now()};
      wait.stall.restart();
      has_moved = true;
    }
    if (may_be_deadlocked(read_blocked_sends(near), near.self, neighbour) ||
        Clock::now() - receiver.since > kLongestWaitForReceiver)
      recall(wait);
  }
  std::atomic_ref(near.windows[near.self].gates->blocked_sends).store(blocked);
  return has_moved;
}

void MessageWaits::recall(const Wait& wait) {
  std::atomic_ref(wait.record.mailbox->recalled).store(wait.number);
}

// A sender that is waiting for this rank may be about to answer, once it has its turn on the GPU.
void MessageWaits::cancel_receives(const Neighbourhood& near) const {
  const BlockedSends blocked = read_blocked_sends(near);
  for (const Wait& wait : std::views::values(waits_)) {
    const bool may_come = (blocked[wait.record.neighbour.value()] >> near.self & 1) != 0 &&
                          Clock::now() - wait.stall.start() < kLongestWaitForReceiver;
    if (!wait.record.is_send && !may_come) recall(wait);
  }
}

bool MessageWaits::has_sends() const {
  return std::ranges::any_of(waits_, [](const auto& each) { return each.second.record.is_send; });
}

void MessageWaits::add_awaited(std::vector<int>& ranks) const {
  for (const Wait& wait : std::views::values(waits_)) ranks.push_back(wait.record.peer);
}

void MessageWaits::check_gone(unsigned neighbour, std::uint32_t gone_since) {
  for (const auto& [serial, wait] : waits_) {
    if (wait.record.neighbour != neighbour || !precedes(gone_since, wait.heartbeat)) continue;
    failed_ = serial;
    throw LinkError(wait.record.peer);
  }
}

void MessageWaits::check_stall() {
  for (auto& [serial, wait] : waits_) {
    const MessageRecord& record = wait.record;
    if (!wait.stall.due(record.timeout).has_passed()) continue;
    failed_ = serial;
    wait.stall.check(connections_, record.timeout, describe(record.as_call()),
                     record.is_send ? "in a send with tag 0" : "in a recv with tag 0",
                     {record.peer}, CallTimeout::Kind::other);
    failed_ = 0;
  }
}

std::string MessageWaits::describe_failed() const {
  return describe(waits_.lower_bound(failed_)->second.record.as_call());
}

}  // namespace gloo_rocm
