// Starting and waking the library's threads, and the objects that all communicators of a process
// share.
#pragma once

#include <poll.h>
#include <pthread.h>
#include <unistd.h>

#include <atomic>
#include <csignal>
#include <functional>
#include <memory>
#include <mutex>
#include <span>
#include <system_error>
#include <thread>
#include <utility>
#include <vector>

#include "gloo_rocm/error.h"
#include "support/descriptor.h"
#include "support/text.h"

namespace gloo_rocm {

/// Blocks `signals` in the calling thread for as long as it lives.
class BlockedSignals {
 public:
  explicit BlockedSignals(const sigset_t& signals) {
    ::pthread_sigmask(SIG_BLOCK, &signals, &previous_);
  }
  BlockedSignals(const BlockedSignals&) = delete;
  BlockedSignals& operator=(const BlockedSignals&) = delete;
  ~BlockedSignals() { ::pthread_sigmask(SIG_SETMASK, &previous_, nullptr); }

 private:
  sigset_t previous_{};
};

/// Starts a thread that takes no signals. If it cannot, throws an Error that names the ulimits.
/// It is inline because the GPU library, which does not link the core, needs it too.
inline std::thread start_thread(const char* name, std::function<void()> body) {
  // The new thread inherits the mask. SIGSEGV and the like stay unblocked, or the program's
  // handlers for them would not run.
  sigset_t signals{};
  ::sigfillset(&signals);
  for (const int fault : {SIGSEGV, SIGBUS, SIGFPE, SIGILL}) ::sigdelset(&signals, fault);
  const BlockedSignals blocked(signals);
  try {
    return std::thread([name, run = std::move(body)] {
      ::pthread_setname_np(::pthread_self(), name);
      run();
    });
  } catch (const std::system_error& error) {
    throw Error(concat("cannot start a thread: ", error.code().message(), " (",
                       describe_limit("ulimit -u", RLIMIT_NPROC), " and ",
                       describe_limit("ulimit -v", RLIMIT_AS, 1024), ")"));
  }
}

/// Wakes a thread that sleeps in poll(). Notifying costs a system call only if the thread is
/// asleep. Any thread may notify. One thread at a time waits.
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
  void unwatch(std::span<const pollfd> events);

 private:
  // No wake-up is lost: the notifier and the waiter each set their own flag and then read the other
  // flag, so at least one of them sees both flags set.
  std::atomic<bool> is_notified_ = false;
  std::atomic<bool> is_watched_ = false;
  Descriptor counter_;
  std::size_t index_ = 0;
};

/// The process's single instance of T, which lives from its first user to its last. A forked child
/// has none of its parent's threads, so it gets an instance of its own.
template <class T>
std::shared_ptr<T> per_process() {
  struct Slot {
    pid_t pid = ::getpid();
    std::mutex mutex;
    std::weak_ptr<T> instance;
    const Slot* inherited = nullptr;  // The parent's slot, kept reachable for leak checkers.
  };
  static std::atomic<Slot*> current;
  Slot* slot = current;
  while (slot == nullptr || slot->pid != ::getpid()) {
    auto fresh = std::make_unique<Slot>();
    fresh->inherited = slot;
    if (current.compare_exchange_strong(slot, fresh.get())) slot = fresh.release();
  }
  const std::lock_guard lock(slot->mutex);
  std::shared_ptr<T> instance = slot->instance.lock();
  if (!instance) slot->instance = instance = std::make_shared<T>();
  return instance;
}

}  // namespace gloo_rocm
