// A thread that drives the work which no thread of the user's does. It takes its charges in turns,
// and sleeps when none of them can go on. A process has one for all engines, and one for each rail
// but the first.
#pragma once

#include <algorithm>
#include <condition_variable>
#include <exception>
#include <mutex>
#include <thread>
#include <vector>

#include "support/bell.h"
#include "support/deadline.h"

namespace gloo_rocm {

/// Work that never blocks. All but try_to_own() is for the thread that owns it.
class Charge {
 public:
  struct Turn {
    bool has_moved = false;
    bool is_worth_spinning = false;
  };
  static constexpr int kStepsPerTurn = 8;

  virtual bool try_to_own() = 0;

  /// Returns whether there is work left.
  virtual bool disown() = 0;

  virtual Turn take_turn() noexcept = 0;

  /// To sleep: watch(), look_again(), poll `events` unless that found something, and unwatch().
  virtual Deadline watch(std::vector<pollfd>& events) noexcept = 0;
  virtual bool look_again() noexcept = 0;
  virtual void unwatch(const std::vector<pollfd>& events) noexcept = 0;

  /// Sleeping has failed.
  virtual void fail(const std::exception_ptr& error) noexcept = 0;

 protected:
  ~Charge() = default;
};

/// Sleeps until one of some charges may be able to go on, another of the `events` happens, or the
/// deadline passes. `for_each` calls its argument with each charge. True if one has moved instead.
template <class ForEach>
bool doze(ForEach for_each, std::vector<pollfd>& events, Deadline deadline) {
  bool has_moved = false;
  for_each([&](Charge& charge) {
    deadline = std::min(deadline, charge.watch(events));
    has_moved |= charge.look_again();
  });
  try {
    wait_for(events, has_moved ? Deadline::passed() : deadline);
  } catch (const std::exception&) {
    for_each([](Charge& charge) { charge.fail(std::current_exception()); });
  }
  for_each([&](Charge& charge) { charge.unwatch(events); });
  return has_moved;
}

/// Thread-safe.
class ProgressThread {
 public:
  /// A charge's place with this thread, which comes with it so that handing it over cannot fail.
  struct Seat {
    Charge* charge;
    Seat* next_waiting = nullptr;
    Seat* next_served = nullptr;
    bool is_waiting = false;
    bool is_served = false;
    bool is_leaving = false;
  };

  explicit ProgressThread(const char* name = "gloo_rocm async");
  ProgressThread(const ProgressThread&) = delete;
  ProgressThread& operator=(const ProgressThread&) = delete;
  ~ProgressThread();

  /// Has the charge served until it is idle, or until another thread has taken it over.
  void serve(Seat& seat) noexcept;

  /// Returns once this thread has let go of the charge for good.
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
