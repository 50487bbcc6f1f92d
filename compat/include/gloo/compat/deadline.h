// Waiting with Gloo's timeouts. As in the core, the time in which the process is stopped does not
// count.
#pragma once

#include <condition_variable>
#include <functional>
#include <mutex>

#include "gloo/compat/chrono.h"
#include "gloo/compat/export.h"

namespace gloo {
namespace compat {

/// A century: never, yet far from overflowing a clock.
constexpr std::chrono::milliseconds kUnlimited = std::chrono::hours(100 * 365 * 24);

inline std::chrono::milliseconds unlimited_if_zero(std::chrono::milliseconds timeout) {
  return timeout.count() == 0 ? kUnlimited : timeout;
}

/// Both return false if `is_done` has not come true within `timeout`.
GLOO_COMPAT_API bool wait_within(std::condition_variable& has_changed,
                                 std::unique_lock<std::mutex>& lock,
                                 std::chrono::milliseconds timeout,
                                 const std::function<bool()>& is_done);
GLOO_COMPAT_API bool poll_within(std::chrono::milliseconds timeout,
                                 const std::function<bool()>& is_done);

}  // namespace compat
}  // namespace gloo
