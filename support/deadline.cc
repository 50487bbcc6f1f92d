#include "support/deadline.h"

#include <algorithm>
#include <cerrno>
#include <ctime>

#include "support/descriptor.h"
#include "support/text.h"

namespace gloo_rocm {

using std::chrono::milliseconds;

Deadline Deadline::after(milliseconds timeout) {
  const Clock::time_point now = Clock::now();
  const auto longest = std::chrono::floor<milliseconds>(Clock::time_point::max() - now);
  return timeout >= longest ? never() : Deadline(now + std::max(timeout, milliseconds::zero()));
}

Deadline Deadline::at_most(Clock::duration limit) const {
  const Clock::time_point now = Clock::now();
  return Deadline(now + std::min(end_ - now, limit));
}

Clock::duration Deadline::remaining() const {
  return std::max(end_ - Clock::now(), Clock::duration::zero());
}

// Without a deadline, any time will do that does not overflow inside a condition variable.
Clock::duration Deadline::longest_sleep() const {
  using namespace std::chrono_literals;
  return *this == never() ? 365 * 24h : std::min(remaining(), Clock::kTick);
}

bool wait_for(std::span<pollfd> events, Deadline deadline) {
  while (true) {
    const std::chrono::nanoseconds left = deadline.longest_sleep();
    const timespec timeout{.tv_sec = static_cast<time_t>(left.count() / 1'000'000'000),
                           .tv_nsec = static_cast<long>(left.count() % 1'000'000'000)};
    const int ready = ::ppoll(events.data(), events.size(), &timeout, nullptr);
    if (ready > 0) return true;
    if (ready == 0 && (left == left.zero() || deadline.has_passed())) return false;
    if (ready == 0) continue;
    if (errno == EINVAL) errno = EMFILE;  // More events than ulimit -n allows.
    if (errno != EINTR) throw_system_error("cannot wait on sockets");
  }
}

void sleep_for(Clock::duration pause, Deadline deadline) {
  wait_for({}, deadline.at_most(pause));
}

std::string describe(milliseconds duration) {
  const auto count = duration.count();
  if (count == 0 || count % 1000 != 0) return concat(count, " ms");
  if (count % 60'000 != 0) return concat(count / 1000, " s");
  return concat(count / 60'000, " min");
}

}  // namespace gloo_rocm
