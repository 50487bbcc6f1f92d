// How a rank waits: it spins, because most waits are shorter than a wake-up; then offers its core
// to others; then sleeps.
#pragma once

#include <sched.h>

#include <algorithm>
#include <chrono>

#include "support/deadline.h"

namespace gloo_rocm {

/// A GPU has no event to sleep on, so it is asked now and then: less often as the wait grows
/// longer.
inline Clock::duration gpu_polling_interval(Clock::time_point waiting_since) {
  using namespace std::chrono_literals;
  return std::min<Clock::duration>(50us + (Clock::now() - waiting_since) / 16, 1ms);
}

class Backoff {
 public:
  /// On a crowded host the peer may need this very core, so spinning would only delay it.
  explicit Backoff(bool is_crowded) : is_crowded_(is_crowded) {}

  /// Something has happened, so the next wait is a new one.
  void reset() { tries_ = 0; }

  /// Whether the wait is still too young to be worth a look at the clock, or a fence.
  bool is_fresh() const { return !is_crowded_ && tries_ < kFreshTries; }

  /// Passes a moment. False if it is time to sleep instead.
  bool pause() {
    using namespace std::chrono_literals;
    if (is_fresh()) {
      ++tries_;
      relax();
      return true;
    }
    const Clock::time_point now = Clock::now();
    if (tries_ <= kFreshTries) start_ = now;
    tries_ = kFreshTries + 1;
    if (now - start_ > 1ms) return false;
    if (is_crowded_ || now - start_ > 20us) {
      ::sched_yield();
    } else {
      relax();
    }
    return true;
  }

 private:
  static constexpr int kFreshTries = 16;

  static void relax() {
#if defined(__x86_64__)
    __builtin_ia32_pause();
#elif defined(__aarch64__)
    asm volatile("yield");
#endif
  }

  bool is_crowded_;
  int tries_ = 0;
  Clock::time_point start_;
};

}  // namespace gloo_rocm
