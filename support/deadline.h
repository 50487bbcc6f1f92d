// The moment at which a wait gives up. Every wait in the library has a deadline.
#pragma once

#include <poll.h>

#include <chrono>
#include <compare>
#include <span>
#include <string>

#include "support/clock.h"

namespace gloo_rocm {

class Deadline {
 public:
  /// A timeout too long for the clock never ends.
  static Deadline after(std::chrono::milliseconds timeout);

  static Deadline never() { return Deadline(Clock::time_point::max()); }
  static Deadline passed() { return Deadline(Clock::time_point()); }
  static Deadline at(Clock::time_point end) { return Deadline(end); }

  auto operator<=>(const Deadline&) const = default;

  /// This deadline, or `limit` from now if that comes sooner.
  Deadline at_most(Clock::duration limit) const;

  bool has_passed() const { return Clock::now() >= end_; }

  /// The time left, never negative. Do not sleep for it: the Clock would stand still.
  Clock::duration remaining() const;

  /// How long a thread that waits for this deadline may sleep before it checks the deadline again.
  Clock::duration longest_sleep() const;

 private:
  explicit Deadline(Clock::time_point end) : end_(end) {}

  Clock::time_point end_;
};

/// Sleeps until one of `events` happens (true) or the deadline passes (false). A signal does not
/// end the wait. The events are polled once even if the deadline has already passed.
bool wait_for(std::span<pollfd> events, Deadline deadline);

/// Sleeps for `pause`, but not past the deadline.
void sleep_for(Clock::duration pause, Deadline deadline);

/// "500 ms", "30 s", "5 min".
std::string describe(std::chrono::milliseconds duration);

}  // namespace gloo_rocm
