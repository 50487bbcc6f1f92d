// Runs collectives one at a time, in the order in which they are added, without ever blocking.
#pragma once

#include <atomic>
#include <cstdint>
#include <memory>
#include <string>
#include <vector>

#include "gloo_rocm/engine/kernel_task.h"
#include "gloo_rocm/engine/path_negotiation.h"
#include "gloo_rocm/engine/planner.h"
#include "gloo_rocm/engine/rails.h"
#include "gloo_rocm/engine/stall_timer.h"

namespace gloo_rocm {

class Collectives {
 public:
  /// Stores the algorithm of each call in `last_algorithm`.
  Collectives(Connections& connections, Traffic traffic, StreamQueue& stream_queue,
              std::atomic<Algorithm>& last_algorithm);

  void add(CollectiveCall& call) {
    current_ == nullptr ? begin_call(call) : queue_.push_back(call);
  }
  bool is_idle() const { return current_ == nullptr; }

  /// For an idle queue that has links to all peers. Adds `call` if its first round exchanges one
  /// short transfer with each peer. Until the first advance(), the call has touched no output and
  /// has received nothing, and take_back() undoes this.
  bool try_to_add_tentatively(CollectiveCall& call);
  Progress send_first_round(const Label& label) { return rails_.first().send_first_round(label); }
  void take_back() noexcept;

  /// Whether the current call is waiting for links to be set up.
  bool awaits_links() const { return !is_idle() && stage_ == Stage::awaiting_links; }

  /// Does what can be done without waiting, up to the end of one step. True on progress.
  bool advance() { return current_ != nullptr && step() && (has_moved_ = true); }

  // The proxy of a kernel's task uses the same links as the rail.
  void wake_peers() const { rails_.first().wake_peers(); }

  /// Before a sleep: adds the events to wake for, and returns when to wake at the latest.
  Deadline watch(std::vector<pollfd>& events);
  void unwatch(std::span<const pollfd> events) const { rails_.first().unwatch(events); }

  /// The sequence number of the current call.
  std::uint32_t sequence() const { return sequence_; }

  /// The ranks that the current call is waiting for, in any order and perhaps more than once.
  std::vector<int> awaited() const;

  /// The number of the program's call that is running, or else of the next.
  std::uint32_t next_to_end() const;

  Wait wait() const;
  std::string describe_current() const;

  /// Starts a hang diagnosis for a call that stays stalled, and throws CallTimeout at its timeout.
  void check_stall();

  /// The start of an error's message: which call failed, and on which rank.
  std::string error_context() const;

  /// After a failure: abandon() stops writing to the call's buffers, and fail_all() ends all calls.
  void abandon() noexcept;
  void fail_all(const std::exception_ptr& error) noexcept;

 private:
  enum class Stage : std::uint8_t {
    awaiting_buffers,
    awaiting_negotiation,
    awaiting_links,
    running,
    awaiting_kernel,
    in_kernel
  };

  void begin_call(CollectiveCall& call);
  bool step();
  bool try_to_repeat();
  bool try_to_prepare();
  void negotiate_or_run(const Task* negotiation);
  void begin_first_task();
  void begin_task(const Task& task);
  void begin_task(const PlanKey& key, const Arithmetic& arithmetic, const Layout& layout);
  bool step_kernel_task();
  bool try_to_start_rails();
  void end_task();
  void release_memory() noexcept;
  void trace(const std::exception_ptr& error) noexcept;

  Connections& connections_;
  const Traffic traffic_;
  StreamQueue& stream_queue_;
  const bool is_tagged_;  // Tagged calls are not in the flight recorder.
  std::shared_ptr<ScratchPool> pool_;
  Planner planner_;
  std::uint32_t sequence_ = 0;
  std::atomic<Algorithm>& last_algorithm_;
  IntrusiveList<CollectiveCall> queue_;

  // The current call.
  CollectiveCall* current_ = nullptr;
  Stage stage_ = Stage::awaiting_buffers;
  std::vector<Task> tasks_;  // Only for a fused or replica call, or for the plan kernel.
  std::size_t next_task_ = 0;
  ScratchPool::Lease bucket_{nullptr, {pool_.get()}};
  std::vector<std::shared_ptr<DeviceWorkspace>> device_workspaces_;  // By rail.
  bool is_negotiating_ = false;
  PathNegotiation negotiation_;

  bool has_moved_ = false;  // Since the last watch().
  StallTimer stall_;
  std::optional<RealClock::time_point> began_;  // Set only if calls are traced or logged.

  // The current task.
  CallHeader header_;  // Labels the task's transfers.
  bool is_repeatable_ = false;
  std::unique_ptr<KernelTask> kernel_task_;  // Made on first use.
  Rails rails_;
};

}  // namespace gloo_rocm
