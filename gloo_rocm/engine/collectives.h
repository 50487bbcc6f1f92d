// Runs collectives in the order in which they are added, without ever blocking.
#pragma once

#include <atomic>
#include <cstdint>
#include <deque>
#include <memory>
#include <string>
#include <vector>

#include "gloo_rocm/engine/path_negotiation.h"
#include "gloo_rocm/engine/side_rail.h"
#include "gloo_rocm/engine/tasks.h"

namespace gloo_rocm {

class Collectives {
 public:
  /// It keeps `last_algorithm` current.
  Collectives(Mesh& mesh, Traffic traffic, std::atomic<Algorithm>& last_algorithm);

  void add(CollectiveCall& call) { current_ == nullptr ? take_up(call) : queue_.push_back(&call); }
  bool is_idle() const { return current_ == nullptr; }

  /// Whether it is the service thread that this one is waiting for.
  bool awaits_links() const { return !is_idle() && stage_ == Stage::linking; }

  /// Does what can be done without waiting, up to the end of one step. True if there was anything.
  bool advance() { return current_ != nullptr && step() && (has_moved_ = true); }

  void wake_peers() const { rail_.wake_peers(); }

  /// Adds the events after which to advance, and says when to do so anyway.
  Deadline watch(std::vector<pollfd>& events);
  void unwatch(std::span<const pollfd> events) const { rail_.unwatch(events); }

  /// Of the current call.
  std::uint32_t sequence() const { return sequence_; }

  /// The ranks that it is waiting for, in any order and perhaps more than once.
  std::vector<int> awaited() const;

  /// After a sleep: has a call that stays stalled looked into, and throws Overdue at its timeout.
  void check_stall();

  /// Of an error in the current call.
  std::string context() const;

  /// Stops touching the current call's buffers.
  void abandon() noexcept;
  void fail_all(const std::exception_ptr& error) noexcept;

 private:
  enum class Stage : std::uint8_t { arriving, linking, running };

  void take_up(CollectiveCall& call);
  bool step();
  bool repeat();
  bool arrive();
  void go_on_with(const Task* ballot);
  void begin_work();
  void begin_task(const Task& task) { begin_task(task.brief, task.arithmetic, task.layout); }
  void begin_task(const PlanKey& brief, const Arithmetic& arithmetic, const Layout& layout);
  bool start_job();
  bool are_side_rails_done() const;
  void end_job();
  std::string describe_current() const;
  void release() noexcept;
  void observe(const std::exception_ptr& error) noexcept;

  Mesh& mesh_;
  const bool is_tagged_;  // Tagged calls have one rail, and are not in the journal.
  std::shared_ptr<ScratchPool> pool_;
  Planner planner_;
  std::uint32_t sequence_ = 0;
  std::atomic<Algorithm>& algorithm_;
  std::deque<CollectiveCall*> queue_;

  // The current call.
  CollectiveCall* current_ = nullptr;
  Stage stage_ = Stage::arriving;
  std::vector<Task> tasks_;
  std::size_t next_task_ = 0;
  ScratchPool::Lease bucket_{nullptr, {pool_.get()}};
  std::vector<std::shared_ptr<DeviceWorkspace>> staging_;  // By rail.
  bool is_voting_ = false;
  StagingVote vote_;

  bool has_moved_ = false;  // Since the last watch().
  Clock::time_point stalled_since_;
  Deadline overdue_ = Deadline::never();
  Deadline next_probe_ = Deadline::never();
  bool has_warned_ = false;
  std::optional<Clock::time_point> began_;  // Only if it is traced or logged.

  // Its current job.
  CallHeader shown_;
  bool is_repeatable_ = false;
  Rail rail_;
  std::vector<std::unique_ptr<SideRail>> side_rails_;  // Made on first use.
};

}  // namespace gloo_rocm
