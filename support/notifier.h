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

  /// Whether notify() has been called since the last take().
  bool is_notified() const { return is_notified_; }
  bool take() { return is_notified_.load() && is_notified_.exchange(false); }

  /// To sleep: call watch(), then poll `events` unless is_notified(), and then call unwatch() with
  /// the polled `events`.
  void watch(std::vector<pollfd>& events);
  void unwatch(const std::vector<pollfd>& events);

 private:
  // No wake-up is lost: the notifier and the waiter each set their own flag and then read the other
  // flag, so at least one of them sees both flags set.
  std::atomic<bool> is_notified_ = false;
  std::atomic<bool> is_watched_ = false;
  Descriptor counter_;
  std::size_t index_ = 0;
};

}  // namespace gloo_rocm
