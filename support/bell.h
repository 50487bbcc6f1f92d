// Wakes a thread that sleeps in poll(). Ringing costs a system call only if it is asleep.
#pragma once

#include <poll.h>

#include <atomic>
#include <vector>

#include "support/descriptor.h"

namespace gloo_rocm {

/// Any thread may ring. One at a time listens.
class Bell {
 public:
  Bell();

  void ring() noexcept;

  /// Whether it has rung since the last take().
  bool has_rung() const { return has_rung_; }
  bool take() { return has_rung_.load() && has_rung_.exchange(false); }

  /// To sleep: watch(), has_rung(), poll `events` if that was false, and unwatch() with the
  /// outcome.
  void watch(std::vector<pollfd>& events);
  void unwatch(const std::vector<pollfd>& events);

 private:
  // Each side writes its flag and then reads the other's, so at least one sees both.
  std::atomic<bool> has_rung_ = false;
  std::atomic<bool> is_watched_ = false;
  Descriptor counter_;
  std::size_t index_ = 0;
};

}  // namespace gloo_rocm
