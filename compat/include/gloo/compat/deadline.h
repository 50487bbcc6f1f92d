// Gloo's timeouts as points in time.
#pragma once

#include <algorithm>

#include "gloo/compat/chrono.h"

namespace gloo {
namespace compat {

using Clock = std::chrono::steady_clock;

/// A century: never, yet far from overflowing a clock.
constexpr std::chrono::milliseconds kUnlimited = std::chrono::hours(100 * 365 * 24);

inline std::chrono::milliseconds unlimited_if_zero(std::chrono::milliseconds timeout) {
  return timeout.count() == 0 ? kUnlimited : timeout;
}

inline Clock::time_point deadline_after(std::chrono::milliseconds timeout) {
  return Clock::now() + std::max(std::min(timeout, +kUnlimited), std::chrono::milliseconds::zero());
}

}  // namespace compat
}  // namespace gloo
