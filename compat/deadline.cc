#include "gloo/compat/deadline.h"

#include <algorithm>

#include "support/clock_ticker.h"
#include "support/deadline.h"

namespace gloo::compat {
namespace {

gloo_rocm::Deadline deadline_after(std::chrono::milliseconds timeout) {
  return timeout >= kUnlimited ? gloo_rocm::Deadline::never() : gloo_rocm::Deadline::after(timeout);
}

}  // namespace

bool wait_within(std::condition_variable& has_changed, std::unique_lock<std::mutex>& lock,
                 std::chrono::milliseconds timeout, const std::function<bool()>& is_done) {
  for (const gloo_rocm::Deadline deadline = deadline_after(timeout); !is_done();) {
    if (deadline.has_passed()) return false;
    has_changed.wait_for(lock, deadline.longest_sleep());
  }
  return true;
}

bool poll_within(std::chrono::milliseconds timeout, const std::function<bool()>& is_done) {
  using namespace std::chrono_literals;
  const auto ticker = gloo_rocm::per_process<gloo_rocm::ClockTicker>();  // A store may be slow.
  const gloo_rocm::Deadline deadline = deadline_after(timeout);
  for (auto pause = 200us; !is_done(); pause = std::min(pause * 3 / 2, 10'000us)) {
    if (deadline.has_passed()) return false;
    gloo_rocm::sleep_for(pause, deadline);
  }
  return true;
}

}  // namespace gloo::compat
