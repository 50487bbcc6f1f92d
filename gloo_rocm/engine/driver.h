// Decides which thread drives a communicator's engine.
//
// A caller that waits drives it itself if nobody else does, so a blocking call costs no hand-off
// and no lock. Whoever leaves work behind hands the engine to the progress thread. Any other thread
// only posts its operation, and sleeps until that is done.
#pragma once

#include <algorithm>
#include <atomic>
#include <memory>
#include <mutex>
#include <utility>

#include "gloo_rocm/engine/callback_thread.h"
#include "gloo_rocm/engine/completion.h"
#include "gloo_rocm/engine/engine.h"
#include "gloo_rocm/engine/patience.h"
#include "gloo_rocm/engine/progress_thread.h"

namespace gloo_rocm {

/// Sleeps until one of some engines may be able to go on, another of the `events` happens, or the
/// deadline passes. `for_each` calls its argument with each engine. True if one has moved instead.
template <class ForEach>
bool doze(ForEach for_each, std::vector<pollfd>& events, Deadline deadline) {
  bool has_moved = false;
  for_each([&](Engine& engine) {
    deadline = std::min(deadline, engine.watch(events));
    has_moved |= engine.look_again();
  });
  try {
    wait_for(events, has_moved ? Deadline::passed() : deadline);
  } catch (const std::exception&) {
    for_each([](Engine& engine) { engine.fail(std::current_exception()); });
  }
  for_each([&](Engine& engine) { engine.unwatch(events); });
  return has_moved;
}

/// Thread-safe.
class Driver : public std::enable_shared_from_this<Driver> {
 public:
  Driver(std::shared_ptr<Switchboard> switchboard, Directory directory);

  const Engine& engine() const { return engine_; }

  /// Drives an operation to its end and returns true, unless another thread is driving the engine.
  template <class Op>
  bool try_to_run(Op& operation) noexcept {
    if (!try_to_own()) return false;
    engine_.add(operation);
    drive_until([&operation] { return operation.is_done; }, Deadline::never());
    hand_over();
    return true;
  }

  /// Returns after `block_for` at most. If it throws, the operation has not been started.
  template <class Op>
  std::shared_ptr<detail::Completion> start(Op operation, std::chrono::milliseconds block_for) {
    progress_thread();
    auto kept = std::make_shared<Op>(std::move(operation));
    Op* started = kept.get();
    auto completion = std::make_shared<detail::Completion>(std::move(kept), weak_from_this());
    started->completion = completion;
    launch(started, *completion, block_for);
    return completion;
  }

  /// Drives the engine until `completion` is done, if no other thread does.
  void help(const detail::Completion& completion, Deadline deadline);

  CallbackThread& callback_thread();

  /// For a process that exits: lets its sends end.
  void flush() noexcept;

  /// Lets all operations end. Nothing may be started from then on.
  void close() noexcept;

 private:
  friend class ProgressThread;

  bool try_to_own() { return !is_owned_.exchange(true); }

  // Returns whether there is work left. A thread that posts after this look has the engine served.
  bool disown() {
    const bool is_idle = engine_.is_idle();
    is_owned_ = false;
    return !is_idle || engine_.has_posted();
  }

  void hand_over() noexcept {
    if (disown()) have_served();
  }
  void have_served() noexcept;
  ProgressThread& progress_thread();

  template <class IsDone>
  void drive_until(IsDone is_done, Deadline deadline) {
    constexpr unsigned kStepsBetweenDozes = 4096;
    Patience patience(is_crowded_);
    for (unsigned steps = 1;; ++steps) {
      const bool has_moved = engine_.advance();
      if (is_done()) return;
      if (has_moved) patience.reset();
      if (!patience.is_fresh()) engine_.wake_peers();
      const bool may_sleep = !has_moved && !(engine_.is_worth_spinning() && patience.pause());
      if (!may_sleep && steps % kStepsBetweenDozes != 0) continue;
      if (doze_alone(may_sleep ? deadline : Deadline::passed())) patience.reset();
      if (is_done()) return;
    }
  }

  bool doze_alone(Deadline deadline);
  void launch(Engine::Posted operation, detail::Completion& completion,
              std::chrono::milliseconds block_for);
  void drive_for(const detail::Completion& completion, Deadline deadline);

  std::atomic<bool> is_owned_ = false;
  Engine engine_;
  const bool is_crowded_;
  std::vector<pollfd> events_;

  std::mutex threads_mutex_;
  std::shared_ptr<ProgressThread> progress_thread_;
  std::shared_ptr<CallbackThread> callback_thread_;
  ProgressThread::Seat seat_{this};
};

}  // namespace gloo_rocm
