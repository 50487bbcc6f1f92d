// How the ranks agree on the GpuPath of a large blocking or asynchronous call.
//
// A communicator's windows serve one call at a time, and a process has only a few large workspaces.
// A call that waited for either could deadlock with another call, which holds it on this rank and
// waits for it on another. So no rank waits: each tries to get what the best path needs, and unless
// all ranks succeed, they try the next. The order is windows, large pinned, small pinned.
#pragma once

#include <array>
#include <cstdint>
#include <memory>
#include <optional>
#include <vector>

#include "gloo_rocm/core/operation.h"
#include "gloo_rocm/core/workspace.h"
#include "gloo_rocm/stream/stream_queue.h"

namespace gloo_rocm {

class PathNegotiation {
 public:
  PathNegotiation(Connections& connections, StreamQueue& queue)
      : connections_(connections), queue_(queue) {}

  /// Both return the next task to run, a small collective on the host, or null once the path is
  /// decided. Call next() when that task is done.
  const Task* begin(const CollectiveCall& call);
  const Task* next();

  /// A task must not start before this returns true, since it may tell of work on the GPU.
  bool is_task_ready();

  GpuPath path() const { return path_; }
  int rails() const { return path_ == GpuPath::large_pinned ? static_cast<int>(answers_[0]) : 1; }

  /// The leases for a pinned path, one per rail. A rank that is on no GPU has none.
  std::vector<std::shared_ptr<DeviceWorkspace>> take_workspaces();

  /// Call it at the end of each call, and after a failure.
  void release() noexcept;

 private:
  // What the running task finds out about all ranks.
  enum class Question : std::uint8_t {
    is_small,
    may_share,
    is_reserved,
    setup,
    large_pinned_leases
  };

  bool may_use_windows();
  const Task* try_best();
  const Task* try_to_reserve();
  const Task* continue_setup();
  const Task* try_large_pinned();
  const Task* ask(Question question, std::array<std::int64_t, 3> own_answers);

  Connections& connections_;
  StreamQueue& queue_;
  std::optional<bool> may_use_windows_;  // Equal on all ranks.

  const CollectiveCall* call_ = nullptr;
  int most_rails_ = 1;
  bool has_reserved_ = false;
  std::vector<std::shared_ptr<DeviceWorkspace>> pinned_leases_;
  GpuPath path_ = GpuPath::small_pinned;

  Question question_ = Question::large_pinned_leases;
  Task task_;
  std::array<std::int64_t, 3> answers_{};  // This rank's, and then the minima over all ranks.
};

}  // namespace gloo_rocm
