// The clock of all timeouts. It counts the time in which this process runs, so a job that is
// suspended as a whole, by SIGSTOP or a cgroup freezer, times out no sooner for it.
//
// The kernel has no such clock, and a stop shows only as a gap between two readings. So a long gap
// is cut short, and the clock keeps up with real time only while some thread reads it every kTick.
// Every wait with a deadline does. In an idle process, the clock stands still.
#pragma once

#include <atomic>
#include <chrono>

namespace gloo_rocm {

/// For measurements, and for moments that the user gives.
using RealClock = std::chrono::steady_clock;

/// Defined in the header because the GPU library, which does not link the core, needs it too.
class Clock {
 public:
  using duration = RealClock::duration;
  using time_point = std::chrono::time_point<Clock, duration>;

  /// The longest that a thread may sleep while it waits for a moment of this clock.
  static constexpr duration kTick = std::chrono::milliseconds(100);

  /// The most that a gap between two readings counts, and so what a stop takes from a timeout.
  static constexpr duration kLongestGap = std::chrono::milliseconds(150);

  static time_point now() noexcept {
    while (true) {
      // In this order, a thread that is preempted in between sees no gap that was not there.
      duration skipped = skipped_time;
      const duration real = RealClock::now().time_since_epoch();
      duration latest = latest_reading;
      duration running = real - skipped;
      if (running - latest < kPrecision) [[likely]]
        return time_point(running);
      if (running - latest > kLongestGap && latest != duration::zero()) {
        running = latest + kLongestGap;
        if (!skipped_time.compare_exchange_strong(skipped, real - running)) continue;
      }
      while (latest < running && !latest_reading.compare_exchange_weak(latest, running)) continue;
      return time_point(running);
    }
  }

 private:
  // Most readings write nothing, so threads that spin do not contend for a cache line.
  static constexpr duration kPrecision = std::chrono::milliseconds(5);

  static inline constinit std::atomic<duration> skipped_time{duration::zero()};
  static inline constinit std::atomic<duration> latest_reading{duration::zero()};  // To kPrecision.
};

}  // namespace gloo_rocm
