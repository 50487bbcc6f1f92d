// The one thread of a process that serves all control traffic: the bootstrap, the built-in store,
// the set-up of links and the handling of failures. A rank therefore answers its peers whatever its
// own threads are doing. The thread touches no payload and runs no user's code, and it sleeps
// unless a socket or a timer has work for it. A handler that has nothing to do costs no time.
#pragma once

#include <condition_variable>
#include <functional>
#include <list>
#include <map>
#include <mutex>
#include <optional>
#include <thread>
#include <unordered_map>
#include <vector>

#include "support/deadline.h"
#include "support/process_marker.h"
#include "support/thread.h"

namespace gloo_rocm {

class Handler;

class EventLoop {
 public:
  EventLoop();
  EventLoop(const EventLoop&) = delete;
  EventLoop& operator=(const EventLoop&) = delete;
  ~EventLoop();

  /// Other threads hold this lock while they make, use or destroy a handler.
  using Lock = std::unique_lock<std::mutex>;
  Lock lock() { return Lock(mutex_); }

  /// Runs `action`, which may block, without the lock. The lock is held again even if it throws.
  template <class Action>
  static auto unlocked(Lock& lock, Action action) {
    lock.unlock();
    const std::unique_ptr<Lock, void (*)(Lock*)> relock(&lock, [](Lock* held) { held->lock(); });
    return action();
  }

  /// Returns once the handlers have dealt with what has happened so far.
  void sync(Lock& lock);

  /// For an open socket that leaves the control plane, so that its packets pay nothing for the
  /// loop.
  void release(int socket) noexcept;

 private:
  friend class Handler;

  struct Entry;
  using Entries = std::list<Entry>;
  using Timers = std::multimap<Deadline, Entries::iterator>;

  struct Entry {
    Handler* handler;  // Null if the handler is destroyed in its own advance().
    bool is_ready = true;
    std::vector<int> sockets{};
    std::optional<Timers::iterator> timer{};
  };

  void run();
  void await_events(Lock& lock);
  void dispatch();
  void make_ready(Entries::iterator entry) noexcept;
  void watch(Entries::iterator entry);
  void unwatch(Entry& entry) noexcept;

  // Peers take a marker's absence as proof that its process will never answer again.
  const std::shared_ptr<ProcessMarker> marker_ = per_process<ProcessMarker>();

  std::mutex mutex_;
  std::condition_variable has_woken_;
  std::uint64_t wake_ups_ = 0;
  bool is_stopping_ = false;

  // An entry moves between these lists, so waking a handler allocates nothing.
  Entries idle_;
  Entries ready_;
  const Entry* advancing_ = nullptr;

  Timers timers_;
  Descriptor epoll_;
  std::unordered_map<int, Entries::iterator> watchers_;  // By socket.
  Notifier notifier_;
  std::thread thread_;
};

/// A state machine that the loop drives for as long as the object exists, always under the loop's
/// lock. A handler never blocks, and may destroy itself or another handler in advance().
class Handler {
 public:
  explicit Handler(EventLoop& loop);
  Handler(const Handler&) = delete;
  Handler& operator=(const Handler&) = delete;
  virtual ~Handler();

  EventLoop& loop() const { return loop_; }

  /// Has the loop call advance() soon, as it does for a new handler.
  void wake() noexcept;

  /// For other threads: sleeps until `is_done` holds (true) or the deadline passes (false). The
  /// condition is checked after each advance().
  bool wait(EventLoop::Lock& lock, Deadline deadline, const std::function<bool()>& is_done);

 private:
  friend class EventLoop;

  /// Does all that can be done without waiting.
  virtual void advance() noexcept {}

  /// Adds the events after which to call advance(), and returns when to call it anyway. It is
  /// called after each advance(), so whoever changes its result at another time must call wake().
  virtual Deadline watch(std::vector<pollfd>& /*events*/) const { return Deadline::never(); }

  EventLoop& loop_;
  EventLoop::Entries::iterator entry_;
  std::condition_variable has_advanced_;
};

}  // namespace gloo_rocm
