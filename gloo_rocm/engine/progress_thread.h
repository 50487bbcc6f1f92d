// A progress thread drives the work that no thread of the user's is driving. It polls its pollables
// in turn, and sleeps when none of them can make progress. A process has one progress thread for
// all engines, and one more for each rail but the first.
#pragma once

#include <algorithm>
#include <condition_variable>
#include <exception>
#include <mutex>
#include <thread>
#include <vector>

#include "support/deadline.h"
#include "support/thread.h"

namespace gloo_rocm {

/// Work that advances without blocking. Any thread may call try_acquire(). Only the thread that has
/// acquired the pollable may call the other functions.
class Pollable {
 public:
  struct Activity {
    bool has_moved = false;
    bool is_worth_spinning = false;
  };
  static constexpr int kStepsPerPoll = 8;

  virtual bool try_acquire() = 0;

  /// Returns whether work is left.
  virtual bool release() = 0;

  /// Advances by up to kStepsPerPoll steps.
  virtual Activity poll() noexcept = 0;

  /// No poll has made progress since then, which was a while ago.
  virtual void on_long_wait(Clock::time_point /*since*/) noexcept {}

  /// Before a sleep: adds the events to wake for, and returns when to wake at the latest.
  virtual Deadline watch(std::vector<pollfd>& events) = 0;

  /// Advances once more, because what happened before watch() wakes nobody. True on progress.
  virtual bool recheck() noexcept = 0;

  virtual void unwatch(const std::vector<pollfd>& events) noexcept = 0;

  /// Called if watch() throws, or if the sleep itself fails.
  virtual void fail(const std::exception_ptr& error) noexcept = 0;

 protected:
  ~Pollable() = default;
};

/// Sleeps until some pollable may be able to advance, an event already in `events` happens, or the
/// deadline passes. `for_each` calls its argument with each pollable. Returns true, without having
/// slept, if a pollable made progress on its recheck().
template <class ForEach>
bool await_pollables(ForEach for_each, std::vector<pollfd>& events, Deadline deadline) {
  bool has_moved = false;
  for_each([&](Pollable& pollable) {
    try {
      deadline = std::min(deadline, pollable.watch(events));
    } catch (const std::exception&) {
      pollable.fail(std::current_exception());
      deadline = Deadline::passed();
    }
    has_moved |= pollable.recheck();
  });
  try {
    wait_for(events, has_moved ? Deadline::passed() : deadline);
  } catch (const std::exception&) {
    for_each([](Pollable& pollable) { pollable.fail(std::current_exception()); });
  }
  for_each([&](Pollable& pollable) { pollable.unwatch(events); });
  return has_moved;
}

/// Thread-safe.
class ProgressThread {
 public:
  /// A pollable's node in the thread's two lists. The pollable owns it, so add() cannot fail.
  struct Registration {
    Pollable* pollable;
    Registration* next_queued = nullptr;
    Registration* next_active = nullptr;
    bool is_queued = false;
    bool is_active = false;
    bool is_removed = false;
  };

  explicit ProgressThread(const char* name = "gloo_rocm async");
  ProgressThread(const ProgressThread&) = delete;
  ProgressThread& operator=(const ProgressThread&) = delete;
  ~ProgressThread();

  /// Polls the pollable until it has no work left, or until another thread has acquired it.
  void add(Registration& registration) noexcept;

  /// Returns once the progress thread will never touch the pollable again.
  void remove(Registration& registration) noexcept;

 private:
  void enqueue(Registration& registration);
  void run();
  bool drain_queue();
  Pollable::Activity poll_all();
  void note_long_wait(Clock::time_point since);
  bool await_events(bool may_sleep);

  std::mutex mutex_;
  std::condition_variable has_drained_queue_;
  Registration* queued_ = nullptr;  // Added or removed, and not yet seen by the thread.
  bool is_stopping_ = false;
  Notifier notifier_;

  // Only the progress thread uses these two.
  Registration* active_ = nullptr;
  std::vector<pollfd> events_;

  std::thread thread_;
};

}  // namespace gloo_rocm
