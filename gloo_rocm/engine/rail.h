// A rail runs its part of a task's slices over links of its own, in either kind of memory. Rails
// share nothing, so each can have a thread, and their number does not affect the result.
#pragma once

#include <atomic>
#include <exception>
#include <memory>
#include <mutex>
#include <optional>
#include <span>
#include <vector>

#include "gloo_rocm/engine/executor.h"
#include "gloo_rocm/engine/host_workspace.h"
#include "gloo_rocm/engine/progress_thread.h"
#include "gloo_rocm/group/connections.h"

namespace gloo_rocm {

/// The ranks that a task is waiting for, in any order and perhaps more than once.
struct AwaitedRanks {
  std::vector<int> senders;    ///< They have yet to send.
  std::vector<int> receivers;  ///< They have yet to read.
};

/// For one thread at a time. It never blocks, except in abandon().
class Rail {
 public:
  Rail(Connections& connections, Traffic traffic, ScratchPool& pool)
      : connections_(connections),
        links_(connections.links().kinds_of(traffic)),
        host_workspace_(pool) {}

  /// The task that begin() runs. It is kept, so that it can be run again.
  ScheduledTask& task() { return task_; }

  /// `device_workspace` is null for host buffers. Both arguments must outlive the task.
  void begin(const CallHeader& header, Workspace* device_workspace) {
    device_workspace_ = device_workspace;
    is_done_ = is_flushing_ = false;
    device_workspace != nullptr ? device_executor_.begin(task_, header, *device_workspace)
                                : host_executor_.begin(task_, header, host_workspace_);
  }

  /// Does what can be done without waiting, up to the end of one step. True on progress.
  bool advance() try {
    if (is_done_) return false;
    if (is_flushing_) return is_done_ = flush();
    const Progress progress =
        device_workspace_ != nullptr ? device_executor_.advance() : host_executor_.advance();
    is_flushing_ = progress == Progress::done;
    // Waking costs a fence, which would add to the latency of a task of one step.
    if (is_flushing_ || task_.tiling.lanes() > 1) wake_peers();
    is_done_ = is_flushing_ && flush();
    return progress != Progress::none;
  } catch (const WrongLabel& error) {
    throw_disagreement(error);
  }

  /// As in Executor, for host buffers.
  Progress send_first_round(const Label& label) { return host_executor_.send_first_round(label); }

  bool is_done() const { return is_done_; }

  void wake_peers() const {
    for (const auto& links : links_) links->wake_peers();
  }

  /// Adds the events to wake for. Returns true if the rail waits for the GPU, which has no event.
  bool watch(std::vector<pollfd>& events) const;
  void unwatch(std::span<const pollfd> events) const;

  AwaitedRanks awaited() const;

  /// As in Wait.
  bool is_at_start() const;

  /// Stops writing to the task's buffers.
  void abandon() noexcept;

 private:
  bool flush() const {
    bool are_flushed = true;
    for (const auto& links : links_) are_flushed &= links->flush();
    return are_flushed;
  }

  [[noreturn]] void throw_disagreement(const WrongLabel& error) const;

  template <class Visit>
  auto with_executor(Visit visit) const {
    return device_workspace_ != nullptr ? visit(device_executor_) : visit(host_executor_);
  }

  const Connections& connections_;
  const std::vector<std::unique_ptr<Links>>& links_;
  ScheduledTask task_;
  Workspace* device_workspace_ = nullptr;
  bool is_done_ = true;
  bool is_flushing_ = false;  // The executor is done.
  Executor<HostWorkspace> host_executor_;
  Executor<Workspace> device_executor_;
  HostWorkspace host_workspace_;
};

/// Any rail but the first. A progress thread drives it. The engine only starts it and checks on it,
/// so timeouts and failures stay with the engine. The public functions are for the engine's thread.
class ThreadedRail final : private Pollable {
 public:
  ThreadedRail(Connections& connections, Traffic traffic, int index, ScratchPool& pool);
  ThreadedRail(const ThreadedRail&) = delete;
  ThreadedRail& operator=(const ThreadedRail&) = delete;

  /// Returns once nothing writes to the task's buffers any more.
  ~ThreadedRail();

  /// Wakes the engine when the task has ended.
  void begin(const ScheduledTask& task, const CallHeader& header, Workspace* device_workspace);

  /// Throws the error of a task that has failed.
  bool is_done() const;

  /// Whether the rail has made progress since the last call.
  bool take_progress() { return has_moved_.exchange(false, std::memory_order_relaxed); }

  /// Adds the ranks that the rail's thread has gone to sleep for.
  void add_awaited(AwaitedRanks& ranks) const;

 private:
  bool try_acquire() override { return is_running_.load(std::memory_order_acquire); }
  bool release() override;
  Activity poll() noexcept override;
  Deadline watch(std::vector<pollfd>& events) override;
  bool recheck() noexcept override { return poll().has_moved; }
  void unwatch(const std::vector<pollfd>& events) noexcept override { rail_.unwatch(events); }
  void fail(const std::exception_ptr& error) noexcept override { error_ = error; }

  void publish(AwaitedRanks ranks);

  Notifier& notifier_;
  std::shared_ptr<ProgressThread> thread_;
  ProgressThread::Registration registration_{this};

  // While this is set, only the rail's thread touches the next three members.
  std::atomic<bool> is_running_ = false;

  Rail rail_;
  std::exception_ptr error_;
  std::optional<Clock::time_point> stalled_since_;

  std::atomic<bool> has_moved_ = false;
  mutable std::mutex awaited_mutex_;
  AwaitedRanks awaited_;
};

}  // namespace gloo_rocm
