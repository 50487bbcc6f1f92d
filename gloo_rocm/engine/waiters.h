// The threads that are waiting for a message at this moment, for the statistics.
#pragma once

#include <algorithm>
#include <atomic>

#include "support/deadline.h"

namespace gloo_rocm {

/// Thread-safe.
class Waiters {
 public:
  Clock::time_point enter() noexcept {
    ++count_;
    return Clock::now();
  }

  void leave() noexcept { --count_; }

  /// A program that waits in slices is soon back. So a thread still counts for as long again as it
  /// has waited, which is no time at all if it has only polled.
  void time_out(Clock::time_point entered) noexcept {
    constexpr Clock::duration kLongestGap = std::chrono::milliseconds(100);
    const Clock::time_point now = Clock::now();
    end_of_gap_ = now + std::min(now - entered, kLongestGap);
    leave();
  }

  Deadline until() const { return count_ > 0 ? Deadline::never() : Deadline::at(end_of_gap_); }

 private:
  std::atomic<int> count_ = 0;
  std::atomic<Clock::time_point> end_of_gap_{};
};

}  // namespace gloo_rocm
