// Makes the time count that a thread spends in code that does not read the Clock, such as a name
// lookup or the user's store. The Clock would take that time for a stop of the process.
#pragma once

#include <condition_variable>
#include <mutex>
#include <thread>

#include "support/clock.h"
#include "support/thread.h"

namespace gloo_rocm {

/// A thread that reads the Clock for as long as this object lives. Get it from per_process().
class ClockTicker {
 public:
  ClockTicker() : thread_(start_thread("gloo_rocm clock", [this] { run(); })) {}
  ClockTicker(const ClockTicker&) = delete;
  ClockTicker& operator=(const ClockTicker&) = delete;

  ~ClockTicker() {
    {
      const std::lock_guard lock(mutex_);
      is_stopping_ = true;
    }
    has_changed_.notify_one();
    thread_.join();
  }

 private:
  void run() {
    std::unique_lock lock(mutex_);
    do {
      Clock::now();
    } while (!has_changed_.wait_for(lock, Clock::kTick, [this] { return is_stopping_; }));
  }

  std::mutex mutex_;
  std::condition_variable has_changed_;
  bool is_stopping_ = false;
  std::thread thread_;
};

}  // namespace gloo_rocm
