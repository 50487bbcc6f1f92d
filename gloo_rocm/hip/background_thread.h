// A thread for calls of the runtime that wait for the whole GPU, and therefore may never return.
#pragma once

#include <atomic>
#include <chrono>
#include <cstdlib>
#include <exception>
#include <functional>
#include <future>
#include <memory>
#include <thread>
#include <utility>

#include "support/deadline.h"
#include "support/thread.h"

namespace gloo_rocm {

/// Construct it only after the runtime has started. If the thread has not been joined, it goes on
/// without this object.
class BackgroundThread {
 public:
  /// How long a program is kept waiting for such a thread.
  static constexpr std::chrono::seconds kLongestWait{1};

  BackgroundThread(const char* name, std::function<void()> body) {
    // Exit handlers run in reverse order, so this one runs before the runtime is torn down.
    [[maybe_unused]] static const int status = std::atexit(await_all);
    const auto task = std::make_shared<std::packaged_task<void()>>(std::move(body));
    ended_ = task->get_future();
    thread_ = start_thread(name, [task, running = std::make_shared<Running>()] { (*task)(); });
  }
  BackgroundThread(const BackgroundThread&) = delete;
  BackgroundThread& operator=(const BackgroundThread&) = delete;
  ~BackgroundThread() {
    if (thread_.joinable()) thread_.detach();
  }

  /// Returns whether the thread has ended. An exception of its body is dropped.
  bool join_within(Clock::duration time) {
    if (thread_.joinable() && ended_.wait_for(time) == std::future_status::ready) thread_.join();
    return !thread_.joinable();
  }

 private:
  struct Running {
    Running() { ++count; }
    Running(const Running&) = delete;
    Running& operator=(const Running&) = delete;
    ~Running() { --count; }

    static inline std::atomic<int> count = 0;
  };

  // A thread that is still calling the runtime would crash in its teardown.
  static void await_all() {
    const Clock::time_point end = Clock::now() + kLongestWait;
    while (Running::count > 0 && Clock::now() < end)
      std::this_thread::sleep_for(std::chrono::milliseconds(1));
  }

  std::future<void> ended_;
  std::thread thread_;
};

/// For freeing: waits for `body`, but not for long. Without a thread to be had, it is left undone.
template <class Body>
void run_in_background(const char* name, Body body) noexcept try {
  BackgroundThread(name, std::move(body)).join_within(BackgroundThread::kLongestWait);
} catch (const std::exception&) {
  return;
}

}  // namespace gloo_rocm
