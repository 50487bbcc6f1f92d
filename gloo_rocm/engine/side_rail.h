// A rail beside the first. A thread of the library's drives it, and the engine only starts it and
// looks on: timeouts and failures stay the engine's business.
#pragma once

#include <atomic>
#include <exception>
#include <memory>
#include <mutex>
#include <optional>

#include "gloo_rocm/engine/progress_thread.h"
#include "gloo_rocm/engine/rail.h"

namespace gloo_rocm {

/// All of this is for the thread that drives the engine.
class SideRail final : private Charge {
 public:
  SideRail(Mesh& mesh, int index, ScratchPool& pool);
  SideRail(const SideRail&) = delete;
  SideRail& operator=(const SideRail&) = delete;

  /// Returns once nothing touches the job's buffers any more.
  ~SideRail();

  /// The mesh's bell rings when the job has ended.
  void begin(const ScheduledTask& task, const CallHeader& call, Workspace* staging);

  /// Throws what the job has failed with.
  bool is_done() const;

  /// Whether it has moved since this was last asked.
  bool take_progress() { return has_moved_.exchange(false, std::memory_order_relaxed); }

  /// Adds the ranks that it has gone to sleep for.
  void name_awaited(Awaited& ranks) const;

 private:
  bool try_to_own() override { return is_running_.load(std::memory_order_acquire); }
  bool disown() override;
  Turn take_turn() noexcept override;
  Deadline watch(std::vector<pollfd>& events) noexcept override;
  bool look_again() noexcept override { return take_turn().has_moved; }
  void unwatch(const std::vector<pollfd>& events) noexcept override { rail_.unwatch(events); }
  void fail(const std::exception_ptr& error) noexcept override { error_ = error; }

  void publish(Awaited ranks);

  Bell& bell_;
  std::shared_ptr<ProgressThread> thread_;
  ProgressThread::Seat seat_{this};

  // While this is set, the rail's thread has the next group of members.
  std::atomic<bool> is_running_ = false;

  Rail rail_;
  std::exception_ptr error_;
  std::optional<Clock::time_point> stalled_since_;

  std::atomic<bool> has_moved_ = false;
  mutable std::mutex awaited_mutex_;
  Awaited awaited_;
};

}  // namespace gloo_rocm
