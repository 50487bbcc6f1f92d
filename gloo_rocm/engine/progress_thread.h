// The one thread of a process that drives the engines which have work and no thread of the user's.
// It takes them in turns, and sleeps when none of them can go on.
#pragma once

#include <condition_variable>
#include <cstdint>
#include <mutex>
#include <thread>
#include <vector>

#include "support/bell.h"

namespace gloo_rocm {

class Driver;

/// Thread-safe.
class ProgressThread {
 public:
  /// A driver's place with this thread, which comes with it so that handing it over cannot fail.
  struct Seat {
    Driver* driver;
    Seat* next_waiting = nullptr;
    Seat* next_served = nullptr;
    bool is_waiting = false;
    bool is_served = false;
    bool is_leaving = false;
  };

  ProgressThread();
  ProgressThread(const ProgressThread&) = delete;
  ProgressThread& operator=(const ProgressThread&) = delete;
  ~ProgressThread();

  /// Has the driver served until it is idle, or until another thread has taken it over.
  void serve(Seat& seat) noexcept;

  /// Returns once this thread has let go of the driver for good.
  void dismiss(Seat& seat) noexcept;

 private:
  void enqueue(Seat& seat);
  void run();
  bool take_seats();
  bool take_turns(bool& is_worth_spinning);
  bool doze(bool may_sleep);

  std::mutex mutex_;
  std::condition_variable has_taken_seats_;
  Seat* waiting_ = nullptr;
  bool is_stopping_ = false;
  Bell bell_;

  // The thread's own.
  Seat* served_ = nullptr;
  std::vector<pollfd> events_;
  std::thread thread_;
};

}  // namespace gloo_rocm
