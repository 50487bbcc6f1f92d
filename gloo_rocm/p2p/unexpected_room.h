// Decides which unexpected messages a rank buffers, and counts their memory.
//
// Ranks that all send before they receive would deadlock. So a rank that has to wait answers
// unexpected RTSs, and buffers their payloads. That room may be taken by senders that hold up
// nobody. So one further message, of any size, is buffered if it is part of a cycle of sends.
#pragma once

#include <algorithm>
#include <cstddef>
#include <map>

#include "gloo_rocm/p2p/incoming_message.h"

namespace gloo_rocm {

class UnexpectedRoom {
 public:
  /// The room, beyond the size of the rank's own send. Credit bounds the eager messages.
  static constexpr std::size_t kBytes = 8 << 20;

  /// The messages that wait for room are those that are unexpected and only announced.
  void add(IncomingMessage& message) { waiting_[cost_of(message)].push_back(message); }
  void remove(IncomingMessage& message) {
    const auto alike = waiting_.find(cost_of(message));
    alike->second.remove(message);
    if (alike->second.empty()) waiting_.erase(alike);
  }
  bool has_waiting() const { return !waiting_.empty(); }

  /// A waiting message that fits, or null.
  IncomingMessage* next(std::size_t own_send) const {
    if (waiting_.empty()) return nullptr;
    const auto& [cost, alike] = *waiting_.begin();
    const std::size_t room = kBytes + own_send;
    return cost <= room && bytes_ + cost <= room ? &alike.front() : nullptr;
  }

  bool can_break_cycle() const { return of_cycle_ == nullptr; }

  void allocate(IncomingMessage& message, bool breaks_cycle) {
    message.make_buffer();
    breaks_cycle ? void(of_cycle_ = &message) : void(bytes_ += cost_of(message));
  }

  void release(IncomingMessage& message) {
    message.buffer.reset();
    of_cycle_ == &message ? void(of_cycle_ = nullptr) : void(bytes_ -= cost_of(message));
  }

 private:
  // The floor bounds the number of buffered messages, and so their bookkeeping.
  static std::size_t cost_of(const IncomingMessage& message) {
    return std::max<std::size_t>(message.size, 64);
  }

  // By cost. If the first message does not fit, then none does.
  std::map<std::size_t, IntrusiveList<IncomingMessage>> waiting_;
  std::size_t bytes_ = 0;
  const IncomingMessage* of_cycle_ = nullptr;
};

}  // namespace gloo_rocm
