// One rail's part of a job: its slices, run over its own links in either kind of memory. Rails
// share nothing, so each can have a thread, and their number does not affect the result.
#pragma once

#include <span>
#include <vector>

#include "gloo_rocm/engine/executor.h"
#include "gloo_rocm/engine/host_workspace.h"
#include "gloo_rocm/group/connections.h"

namespace gloo_rocm {

/// The ranks that a job is waiting for, in any order and perhaps more than once.
struct Awaited {
  std::vector<int> silent;  ///< They have yet to send.
  std::vector<int> deaf;    ///< They have yet to read.
};

/// For one thread at a time. It never blocks, except in abandon().
class Rail {
 public:
  Rail(Mesh& mesh, Traffic traffic, ScratchPool& pool)
      : mesh_(mesh), links_(mesh.links().kinds_of(traffic)), host_(pool) {}

  /// What begin() runs. It stays as it is, to be run again.
  ScheduledTask& task() { return task_; }

  /// `staging` is null for host buffers. It and the call must last until the job is done.
  void begin(const CallHeader& call, Workspace* staging) {
    staging_ = staging;
    is_done_ = false;
    staging != nullptr ? device_executor_.begin(task_, call, *staging)
                       : host_executor_.begin(task_, call, host_);
  }

  /// Does what can be done without waiting, up to the end of one step. True if there was anything.
  bool advance() try {
    if (is_done_) return false;
    const Progress progress =
        staging_ != nullptr ? device_executor_.advance() : host_executor_.advance();
    is_done_ = progress == Progress::done;
    // Waking costs a fence, which would add to the latency of a job of one step.
    if (is_done_ || task_.tiling.lanes() > 1) wake_peers();
    return progress != Progress::none;
  } catch (const WrongLabel& error) {
    throw_disagreement(error);
  }

  bool is_done() const { return is_done_; }

  void wake_peers() const {
    for (const auto& links : links_) links->wake_peers();
  }

  /// Adds the events after which to advance. True if the GPU is at work, which has none.
  bool watch(std::vector<pollfd>& events) const;
  void unwatch(std::span<const pollfd> events) const;

  Awaited awaited() const;

  /// Stops touching the job's buffers.
  void abandon() noexcept;

 private:
  [[noreturn]] void throw_disagreement(const WrongLabel& error) const;

  template <class Visit>
  auto with_executor(Visit visit) const {
    return staging_ != nullptr ? visit(device_executor_) : visit(host_executor_);
  }

  const Mesh& mesh_;
  const std::vector<std::unique_ptr<Links>>& links_;
  ScheduledTask task_;
  Workspace* staging_ = nullptr;
  bool is_done_ = true;
  Executor<HostWorkspace> host_executor_;
  Executor<Workspace> device_executor_;
  HostWorkspace host_;
};

}  // namespace gloo_rocm
