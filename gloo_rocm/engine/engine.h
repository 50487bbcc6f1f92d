// The engine runs all the operations of one communicator. Its steps never block and never throw.
//
// One thread at a time drives the engine. A caller that waits for an operation drives it if no
// other thread does, so a blocking call costs no hand-off and no lock. A thread that leaves work
// behind hands the engine to the progress thread. While the engine is being driven, other threads
// only post their operations to it, and sleep until those operations are done.
#pragma once

#include <atomic>
#include <exception>
#include <memory>
#include <mutex>
#include <optional>
#include <span>
#include <string>
#include <utility>
#include <variant>
#include <vector>

#include "gloo_rocm/core/backoff.h"
#include "gloo_rocm/engine/call_timer.h"
#include "gloo_rocm/engine/collectives.h"
#include "gloo_rocm/engine/completion.h"
#include "gloo_rocm/engine/queue_monitor.h"
#include "gloo_rocm/engine/tagged_collectives.h"
#include "gloo_rocm/p2p/point_to_point.h"

namespace gloo_rocm {

/// The public functions are thread-safe.
class Engine final : private Pollable, public std::enable_shared_from_this<Engine> {
 public:
  Engine(std::shared_ptr<Job> job, RankMap ranks);

  const Connections& connections() const { return connections_; }
  Algorithm last_algorithm() const { return last_algorithm_.load(std::memory_order_relaxed); }

  StreamQueue& queue() { return queue_; }

  /// Whether this is the copy in a forked child, which has none of the threads that it needs.
  bool is_inherited() const { return generation_ != ForkLock::generation(); }

  /// Throws InvalidArgument in a forked child.
  void require_own() const {
    if (is_inherited()) refuse_inherited();
  }

  /// Cheap enough for every enqueued call. If it is true, a QueueFence ends with the error.
  bool may_have_failed() const {
    return connections_.has_failed() || queue_.kernel_failure() != KernelFailure::none;
  }

  /// Runs an operation to its end and returns true, unless another thread is driving the engine.
  template <class Op>
  bool try_to_run(Op& operation) noexcept {
    if (!try_acquire()) return false;
    add(operation);
    drive_until([&operation] { return operation.is_done; }, Deadline::never());
    hand_over();
    return true;
  }

  /// Starts an operation, and waits up to `block_for` for its end. If this throws, the operation
  /// has not been started.
  template <class Op>
  std::shared_ptr<detail::Completion> start(Op operation, std::chrono::milliseconds block_for) {
    progress_thread();
    auto completion =
        std::make_shared<detail::CompletionOf<Op>>(std::move(operation), weak_from_this());
    completion->operation().completion = completion;
    launch(&completion->operation(), *completion, block_for);
    return completion;
  }

  /// Drives the engine until `is_done`, unless another thread keeps driving it. `newly_awaited` are
  /// the sends and receives for which this is the first wait.
  void try_to_drive(const std::atomic<bool>& is_done,
                    std::span<const std::shared_ptr<detail::Completion>> newly_awaited,
                    Deadline deadline);

  /// Has a thread in try_to_drive() look at its `is_done`.
  void interrupt_sleep() noexcept { connections_.notifier().notify(); }

  CallbackThread& callback_thread();

  /// As in Communicator.
  void set_leaving(bool is_leaving) noexcept;

  /// For a process that exits: lets the pending sends end, and the enqueued calls while they move.
  /// If its exit `status` is known and not 0, it waits only briefly for sends that have no receive.
  void flush(std::optional<int> status) noexcept;

  /// Lets all operations end, and refuses any further operation. While an exception unwinds the
  /// stack, it treats sends as flush() does after a failure.
  void close() noexcept;

 private:
  using Posted = std::variant<CollectiveCall*, P2pCall*, QueueFence*, MessageChange*>;

  // The queue in which an error arose. It decides which call the error's message names.
  using Origin = EngineQueue;

  [[noreturn]] static void refuse_inherited();

  // Who drives.

  bool try_acquire() override { return !is_acquired_.exchange(true); }

  // No wake-up is lost: a thread that posts after this check schedules the progress thread itself.
  bool release() override {
    const bool was_idle = is_idle() && !has_announced_leaving_;
    if (was_idle && !monitor_.needs_advance()) timer_.on_idle();
    is_acquired_ = false;
    return !was_idle || has_posted_ || is_leaving_ || queue_.inbox().is_watched();
  }

  void hand_over() noexcept {
    if (release()) schedule_progress();
  }

  template <class IsDone>
  void drive_until(IsDone is_done, Deadline deadline) {
    // Only await_events() finds timeouts and deaths, so even a busy engine calls it now and then.
    constexpr unsigned kStepsBetweenWaits = 4096;
    Backoff backoff(is_oversubscribed_);
    for (unsigned steps = 1;; ++steps) {
      const bool has_moved = advance();
      if (is_done()) return;
      if (has_moved) backoff.reset();
      if (!backoff.is_fresh()) wake_peers();
      const bool may_sleep = !has_moved && !(is_worth_spinning() && backoff.pause());
      if (const auto since = backoff.take_long_wait()) on_long_wait(*since);
      if (!may_sleep && steps % kStepsBetweenWaits != 0) continue;
      if (await_events(may_sleep ? deadline : Deadline::passed())) backoff.reset();
      if (is_done()) return;
    }
  }

  ProgressThread& progress_thread();
  void schedule_progress() noexcept;
  void launch(Posted operation, detail::Completion& completion,
              std::chrono::milliseconds block_for);
  void post(Posted operation);
  void drive_and_release(const std::atomic<bool>& is_done, Deadline deadline);
  bool await_events(Deadline deadline);
  void begin_shutdown() noexcept;
  void begin_leaving(bool has_failed) noexcept;
  bool try_to_close() noexcept;

  // The steps, which only the driving thread takes.

  template <class Op>
  void add(Op& operation) noexcept {
    if (has_posted_) admit_posted();
    p2p_.forget_timeout();
    admit(operation);
  }

  template <class Visit>
  void for_each_queue(Visit visit) {
    visit(collectives_);
    if (tagged_) visit(*tagged_);
    visit(p2p_);
    visit(monitor_);
  }

  bool are_tagged_idle() const { return !tagged_ || tagged_->is_idle(); }
  bool are_collectives_idle() const { return collectives_.is_idle() && are_tagged_idle(); }
  bool is_idle() const { return are_collectives_idle() && p2p_.is_idle() && monitor_.is_idle(); }
  bool has_stopped() const { return error_context_.has_value(); }

  // False while progress depends on the control plane, which is too slow to spin for.
  bool is_worth_spinning() const { return !has_stopped() && !collectives_.awaits_links(); }

  // Wakes the sleeping peers that this rank has sent to. Call it before any longer wait.
  void wake_peers() {
    collectives_.wake_peers();
    if (tagged_) tagged_->wake_peers();
    monitor_.wake_peers();
  }

  void admit(CollectiveCall& call) noexcept;
  void admit(P2pCall& call) noexcept;
  void admit(QueueFence& fence) noexcept;
  void admit(MessageChange& change) noexcept;
  void admit_posted() noexcept;
  void take_events();
  void note_awaited(detail::Completion& completion) noexcept;
  void announce_leaving() noexcept;
  bool advance() noexcept;
  bool handle_notifications();
  bool may_cancel_receives() const;
  bool advance_enqueued();
  bool advance_p2p();

  Activity poll() noexcept override;
  void on_long_wait(Clock::time_point since) noexcept override;
  Deadline watch(std::vector<pollfd>& events) override;
  bool recheck() noexcept override;
  void unwatch(const std::vector<pollfd>& events) noexcept override;

  // Failure. The engine stops at once, but its calls end only when the group's first error is
  // known.

  template <class Action>
  bool attempt(Origin origin, Action action) noexcept;
  void fail(const std::exception_ptr& error) noexcept override { fail(error, Origin::unknown); }
  void fail(const std::exception_ptr& error, Origin origin) noexcept;
  bool must_stop_for_group();
  void stop(Origin origin) noexcept;
  std::string error_context(Origin origin) const;
  bool fail_calls() noexcept;

  std::atomic<bool> is_acquired_ = false;
  const unsigned generation_ = ForkLock::generation();
  Connections connections_;
  const bool is_oversubscribed_;
  std::atomic<Algorithm> last_algorithm_ = Algorithm::automatic;
  StreamQueue queue_;
  Collectives collectives_;
  std::unique_ptr<TaggedCollectives> tagged_;  // Made on first use.
  QueueMonitor monitor_;                       // It owns the enqueued messages that `p2p_` has.
  PointToPoint p2p_;
  CallTimer timer_{connections_.counters(), collectives_, tagged_, monitor_, p2p_};
  std::vector<pollfd> events_;

  std::mutex posted_mutex_;
  std::vector<Posted> posted_;
  std::vector<std::shared_ptr<detail::Completion>> newly_awaited_;
  bool is_closed_ = false;
  std::atomic<bool> has_posted_ = false;
  std::atomic<bool> is_shutting_down_ = false;
  std::atomic<bool> is_leaving_ = false;
  bool has_announced_leaving_ = false;
  const int exceptions_at_start_ = std::uncaught_exceptions();

  bool has_recorded_awaited_ = false;  // The flight recorder lists ranks that this rank waits for.
  std::optional<Deadline> end_of_grace_;
  std::optional<std::string> error_context_;  // Set when the engine stops.
  std::string limits_reached_;                // Likewise.
  bool has_failed_enqueued_calls_ = false;    // The log may be all that tells of their error.
  std::exception_ptr failure_;                // Once it is set, every call ends with this error.

  std::mutex threads_mutex_;
  std::shared_ptr<ProgressThread> progress_thread_;
  std::atomic<bool> has_progress_thread_ = false;  // Lets a call skip the lock.
  std::shared_ptr<CallbackThread> callback_thread_;
  ProgressThread::Registration registration_{this};
};

}  // namespace gloo_rocm
