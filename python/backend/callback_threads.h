// The pool of threads that runs futures' callbacks. It is closed before the interpreter shuts down.
//
// A callback may wait for any other future, so no callback may queue behind another. The
// last idle thread therefore starts a successor before it takes a task.
#pragma once

#include <condition_variable>
#include <deque>
#include <functional>
#include <memory>
#include <mutex>

#include "support/clock.h"

namespace gloo_rocm::pytorch {

/// Thread-safe. A process has one.
class CallbackThreads : public std::enable_shared_from_this<CallbackThreads> {
 public:
  /// Runs a task that does not throw, in this thread's grad and inference mode. It runs on this
  /// thread if the pool has been closed or cannot start a thread.
  void post(std::function<void()> task);

  /// Runs `task` on this thread unless the pool has been closed, and holds off the closing.
  void run_unless_closed(const std::function<void()>& task);

  /// Closes the pool once no task is left. False if the time runs out first.
  bool close_within(std::chrono::milliseconds time);

 private:
  bool add_thread();
  void serve();

  std::mutex mutex_;
  std::condition_variable has_tasks_;
  std::condition_variable has_finished_;
  std::deque<std::function<void()>> tasks_;
  int running_ = 0;
  int idle_ = 0;
  RealClock::time_point last_start_;
  bool is_closed_ = false;
};

}  // namespace gloo_rocm::pytorch
