// The host's side of the plan kernel's transfers with ranks that are no neighbours. The
// usual executor moves them between pinned memory and the links.
//
// The proxy makes no call of the GPU's runtime: any such call could be stuck behind the very kernel
// that is waiting for the proxy.
#pragma once

#include <array>
#include <map>
#include <memory>
#include <vector>

#include "gloo_rocm/engine/rails.h"
#include "gloo_rocm/engine/schedule.h"
#include "gloo_rocm/stream/stream_queue.h"

namespace gloo_rocm {

/// Does one rail's steps in time with that rail's channels of the kernel.
class ProxyWorkspace final : public Workspace {
 public:
  /// Call it before each task. Both arguments must outlive the task.
  void serve(const ProxiedTask& proxied, QueueControl& control, unsigned rail);

  void begin(const ScheduledTask& task) override;
  bool prepare(const Step& step) override;
  Outgoing outgoing(const Step& step, const Schedule::Send& send) override;
  Incoming incoming(const Step& step, const Schedule::Receive& receive) override;
  void combine(const Step& step, std::span<const Incoming> received) override;
  bool is_finished() override { return true; }
  void abandon() noexcept override {}

 private:
  Extent locate(const Step& step, Operand operand, int place, bool is_incoming) const;

  const ProxiedTask* proxied_ = nullptr;
  std::span<QueueControl::Steps> channels_;
  unsigned rail_ = 0;
  const ScheduledTask* task_ = nullptr;
  std::array<std::uint32_t, kMaxLanes> steps_{};  // The kernel's number for each lane's step.
};

/// Runs one task at a time, and never blocks. For the thread that drives the engine.
class Proxy {
 public:
  Proxy(Connections& connections, Traffic traffic);

  void begin(std::shared_ptr<const ProxiedTask> task, const CallHeader& header,
             QueueControl& control, std::chrono::milliseconds timeout);
  bool is_idle() const { return !task_; }

  /// Does what can be done without waiting. True on progress.
  bool advance();

  /// Whether any rail has made progress since the last call.
  bool take_progress();

  void wake_peers() const { rails_.first().wake_peers(); }
  void watch(std::vector<pollfd>& events) const { rails_.first().watch(events); }
  void unwatch(std::span<const pollfd> events) const { rails_.first().unwatch(events); }
  std::vector<int> awaited() const;
  bool is_at_start() const { return is_idle() || !is_running_ || rails_.first().is_at_start(); }
  void abandon() noexcept;

 private:
  bool try_to_start_rails();

  Connections& connections_;
  const Traffic traffic_;
  std::shared_ptr<ScratchPool> pool_;
  std::map<std::pair<std::shared_ptr<const Program>, int>, PendingSchedules> cache_;  // By rails.

  std::shared_ptr<const ProxiedTask> task_;
  CallHeader header_;
  QueueControl* control_ = nullptr;
  PendingSchedules* schedules_ = nullptr;
  bool is_running_ = false;
  bool has_moved_ = false;

  std::array<ProxyWorkspace, kMaxRails> workspaces_;
  Rails rails_;
};

}  // namespace gloo_rocm
