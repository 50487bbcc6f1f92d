// Wakes a thread that sleeps in poll(). Notifying costs a system call only if the thread is asleep.
#pragma once

#include <poll.h>

#include <atomic>
#include <vector>

#include "support/descriptor.h"

namespace gloo_rocm {

/// Any thread may notify. One thread at a time waits.
class Notifier {
 public:
  Notifier();

  void notify() noexcept;

  /// Whether it has been notified since the last take().
  bool is_notified() const { return is_notified_; }
  bool take() { return is_notified_.load() && is_notified_.exchange(false); }

  /// To sleep: watch(), is_notified(), poll `events` if that was false, and unwatch() with the
  /// outcome.
  void watch(std::vector<pollfd>& events);
  void unwatch(const std::vector<pollfd>& events);

 private:
  // Each side writes its flag and then reads the other's, so at least one sees both.
  std::atomic<bool> is_notified_ = false;
  std::atomic<bool> is_watched_ = false;
  Descriptor counter_;
  std::size_t index_ = 0;
};

}  // namespace gloo_rocm
