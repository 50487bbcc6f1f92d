#include "gloo_rocm/engine/callback_thread.h"

#include <condition_variable>
#include <mutex>
#include <utility>

#include "support/log.h"
#include "support/thread.h"

namespace gloo_rocm {

struct CallbackThread::Queue {
  // Empty once it is closed and has run dry.
  std::list<DueCallback> take() {
    std::unique_lock lock(mutex);
    is_waiting = true;
    has_changed.wait(lock, [this] { return is_closed || !due.empty(); });
    is_waiting = false;
    return std::exchange(due, {});
  }

  void serve() {
    for (std::list<DueCallback> taken = take(); !taken.empty(); taken = take()) {
      for (; !taken.empty(); taken.pop_front()) {
        try {
          taken.front().callback(taken.front().error);
        } catch (const std::exception& error) {
          log(LogLevel::error, "a callback has thrown: ", error.what());
        } catch (...) {
          log(LogLevel::error, "a callback has thrown what is not a std::exception");
        }
      }
    }
  }

  std::mutex mutex;
  std::condition_variable has_changed;
  std::list<DueCallback> due;
  bool is_waiting = true;
  bool is_closed = false;
};

CallbackThread::CallbackThread()
    : queue_(std::make_shared<Queue>()),
      thread_(start_thread("gloo_rocm done", [queue = queue_] { queue->serve(); })) {}

// A callback may need a lock that the caller holds, or may be the caller.
CallbackThread::~CallbackThread() {
  std::unique_lock lock(queue_->mutex);
  queue_->is_closed = true;
  const bool is_idle = queue_->is_waiting && queue_->due.empty();
  lock.unlock();
  queue_->has_changed.notify_one();
  is_idle ? thread_.join() : thread_.detach();
}

void CallbackThread::run(std::list<DueCallback>& callbacks) noexcept {
  {
    const std::lock_guard lock(queue_->mutex);
    queue_->due.splice(queue_->due.end(), callbacks);
  }
  queue_->has_changed.notify_one();
}

}  // namespace gloo_rocm
