#include "gloo_rocm/engine/message_waits.h"

#include <algorithm>
#include <ranges>
#include <utility>

#include "support/text.h"

namespace gloo_rocm {
namespace {

// A receiver that starts no receive for this long may be waiting for the sender in another call.
constexpr std::chrono::seconds kLongestWaitForReceiver{1};

// Whether `receiver` is held up by a chain of sends that leads back to this rank, or out of sight.
bool may_be_deadlocked(const Neighbourhood& near, unsigned receiver) {
  std::uint32_t found = 1U << receiver;
  for (std::uint32_t before = 0; std::exchange(before, found) != found;) {
    for (unsigned i = 0; i < near.ranks.size(); ++i) {
      if ((found >> i & 1) != 0) found |= read_shared(near.windows[i].gates->blocked_sends);
    }
  }
  return (found & (1U << near.self | NeighbourGates::kOtherRank)) != 0;
}

}  // namespace

void MessageWaits::update(const MessageProxy& messages, const Neighbourhood& near) {
  std::map<std::uint64_t, Wait> earlier = std::exchange(waits_, {});
  messages.for_each_matched_by_kernels([&](const MessageRecord& record) {
    // A kernel clears `awaited` first, so no wait is taken for the one that follows it.
    const std::uint32_t number = read_shared(record.mailbox->long_waits) + 1;
    const std::uint32_t heartbeat = read_shared(record.mailbox->awaited);
    if (heartbeat == 0) return;
    waits_.insert(earlier.extract(record.serial));
    Wait& wait = waits_.try_emplace(record.serial, record).first->second;
    wait.heartbeat = heartbeat;
    if (std::exchange(wait.number, number) != number) wait.stall.restart();
  });
  recall_blocked_sends(messages, near);
}

// Ranks that all send before they receive would wait for ever, unless the messages fit the rings.
// A recalled send goes through the host, where the receiver can buffer it. That is slow, so a send
// whose receiver is merely late stays with the kernels.
void MessageWaits::recall_blocked_sends(const MessageProxy& messages, const Neighbourhood& near) {
  std::uint32_t blocked = 0;
  for (const int peer : messages.receivers_of_blocked_sends()) {
    const std::optional<unsigned> neighbour = near.number_of(peer);
    blocked |= neighbour ? 1U << *neighbour : NeighbourGates::kOtherRank;
  }
  for (const Wait& wait : std::views::values(waits_)) {
    if (!wait.record.is_send) continue;
    const unsigned neighbour = wait.record.neighbour.value();
    blocked |= 1U << neighbour;
    Receiver& receiver = receivers_[neighbour];
    const std::uint64_t reached = read_shared(wait.record.mailbox->reached);
    if (reached != receiver.reached) receiver = {reached, Clock::now()};
    if (may_be_deadlocked(near, neighbour) ||
        Clock::now() - receiver.since > kLongestWaitForReceiver)
      recall(wait);
  }
  std::atomic_ref(near.windows[near.self].gates->blocked_sends).store(blocked);
}

void MessageWaits::recall(const Wait& wait) {
  std::atomic_ref(wait.record.mailbox->recalled).store(wait.number);
}

void MessageWaits::cancel_receives() const {
  for (const Wait& wait : std::views::values(waits_)) {
    if (!wait.record.is_send) recall(wait);
  }
}

bool MessageWaits::has_sends() const {
  return std::ranges::any_of(waits_, [](const auto& each) { return each.second.record.is_send; });
}

void MessageWaits::add_awaited(std::vector<int>& ranks) const {
  for (const Wait& wait : std::views::values(waits_)) ranks.push_back(wait.record.peer);
}

std::uint32_t MessageWaits::last_heartbeat_awaiting(unsigned neighbour) const {
  std::uint32_t last = 0;
  for (const Wait& wait : std::views::values(waits_)) {
    if (wait.record.neighbour == neighbour && (last == 0 || precedes(last, wait.heartbeat)))
      last = wait.heartbeat;
  }
  return last;
}

void MessageWaits::check_stall() {
  for (auto& [serial, wait] : waits_) {
    const MessageRecord& record = wait.record;
    if (!wait.stall.due(record.timeout).has_passed()) continue;
    timed_out_ = serial;
    wait.stall.check(connections_, record.timeout, describe(record.as_call()),
                     record.is_send ? "in a send with tag 0" : "in a recv with tag 0",
                     {record.peer}, CallTimeout::Kind::other);
    timed_out_ = 0;
  }
}

std::string MessageWaits::describe_failed() const {
  return describe(waits_.lower_bound(timed_out_)->second.record.as_call());
}

}  // namespace gloo_rocm
