// Decides which thread drives a communicator's engine.
//
// A caller that waits drives it itself if nobody else does, so a blocking call costs no hand-off
// and no lock. Whoever leaves work behind hands the engine to the progress thread. Any other thread
// only posts its operation, and sleeps until that is done.
#pragma once

#include <atomic>
#include <memory>
#include <mutex>
#include <utility>

#include "gloo_rocm/core/backoff.h"
#include "gloo_rocm/engine/callback_thread.h"
#include "gloo_rocm/engine/completion.h"
#include "gloo_rocm/engine/engine.h"
#include "gloo_rocm/engine/progress_thread.h"

namespace gloo_rocm {

/// Thread-safe.
class Driver final : private Charge, public std::enable_shared_from_this<Driver> {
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
  bool try_to_own() override { return !is_owned_.exchange(true); }

  // A thread that posts after this look has the engine served.
  bool disown() override {
    const bool is_idle = engine_.is_idle();
    is_owned_ = false;
    return !is_idle || engine_.has_posted();
  }

  Turn take_turn() noexcept override;
  Deadline watch(std::vector<pollfd>& events) noexcept override { return engine_.watch(events); }
  bool look_again() noexcept override { return engine_.look_again(); }
  void unwatch(const std::vector<pollfd>& events) noexcept override { engine_.unwatch(events); }
  void fail(const std::exception_ptr& error) noexcept override { engine_.fail(error); }

  void hand_over() noexcept {
    if (disown()) have_served();
  }
  void have_served() noexcept;
  ProgressThread& progress_thread();

  template <class IsDone>
  void drive_until(IsDone is_done, Deadline deadline) {
    constexpr unsigned kStepsBetweenDozes = 4096;
    Backoff backoff(is_crowded_);
    for (unsigned steps = 1;; ++steps) {
      const bool has_moved = engine_.advance();
      if (is_done()) return;
      if (has_moved) backoff.reset();
      if (!backoff.is_fresh()) engine_.wake_peers();
      const bool may_sleep = !has_moved && !(engine_.is_worth_spinning() && backoff.pause());
      if (!may_sleep && steps % kStepsBetweenDozes != 0) continue;
      if (doze_alone(may_sleep ? deadline : Deadline::passed())) backoff.reset();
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
  std::atomic<bool> has_progress_thread_ = false;  // Spares a call the lock.
  std::shared_ptr<CallbackThread> callback_thread_;
  ProgressThread::Seat seat_{this};
};

}  // namespace gloo_rocm
