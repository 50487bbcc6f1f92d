// How a thread waits. It spins first, because most waits are shorter than a wake-up. Then it yields
// its core, and at last it sleeps.
#pragma once

#include <sched.h>

#include <algorithm>
#include <chrono>
#include <optional>

#include "support/deadline.h"

namespace gloo_rocm {

/// A GPU has no descriptor to sleep on, so it is polled, and less often as the wait grows longer.
inline Clock::duration gpu_polling_interval(Clock::time_point waiting_since) {
  using namespace std::chrono_literals;
  return std::min<Clock::duration>(50us + (Clock::now() - waiting_since) / 16, 1ms);
}

class Backoff {
 public:
  /// With `always_yields` it never spins. That suits a host with more ranks than cores, where the
  /// awaited peer may need this very core.
  explicit Backoff(bool always_yields) : always_yields_(always_yields) {}

  /// Starts a new wait, after progress has been made.
  void reset() { tries_ = 0; }

  /// Whether the wait is still too short to be worth reading the clock, or a memory fence.
  bool is_fresh() const { return !always_yields_ && tries_ < kFreshTries; }

  /// When the wait began, if it has just become long enough to be counted. A shorter wait is part
  /// of any call, and counting it would slow that call.
  std::optional<Clock::time_point> take_long_wait() {
    if (tries_ != kBecameLong) return std::nullopt;
    tries_ = kIsLong;
    return start_;
  }

  /// Spins or yields once. Returns false if it is time to sleep instead.
  bool pause() {
    using namespace std::chrono_literals;
    if (is_fresh()) {
      ++tries_;
      cpu_relax();
      return true;
    }
    const Clock::time_point now = Clock::now();
    if (tries_ < kIsTimed) start_ = now;
    tries_ = std::max(tries_, now - start_ > 50us ? kBecameLong : kIsTimed);
    if (now - start_ > 1ms) return false;
    if (always_yields_ || now - start_ > 20us) {
      ::sched_yield();
    } else {
      cpu_relax();
    }
    return true;
  }

 private:
  static constexpr int kFreshTries = 16;

  // Beyond the fresh tries, `tries_` goes through these stages.
  static constexpr int kIsTimed = kFreshTries + 1;
  static constexpr int kBecameLong = kFreshTries + 2;
  static constexpr int kIsLong = kFreshTries + 3;

  static void cpu_relax() {
#if defined(__x86_64__)
    __builtin_ia32_pause();
#elif defined(__aarch64__)
    asm volatile("yield");
#endif
  }

  bool always_yields_;
  int tries_ = 0;
  Clock::time_point start_;
};

}  // namespace gloo_rocm
