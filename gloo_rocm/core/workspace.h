// A workspace is the executor's interface to one kind of memory, the host's or a GPU's. It provides
// bytes that links can reach, and it runs the combines.
#pragma once

#include <cstddef>
#include <span>

#include "gloo_rocm/core/task.h"

namespace gloo_rocm {

/// The size of the bucket into which a fused call packs small tensors.
inline constexpr std::size_t kBucketBytes = 4 << 20;

/// One round of one slice.
struct Step {
  int lane = 0;
  const Schedule::Round* round = nullptr;
  Slice slice;
};

/// Runs one task at a time, and never blocks except briefly in abandon(). Each step goes through
/// prepare(), the transfers and combine(). The steps of a lane are sequential, and lanes overlap.
class Workspace {
 public:
  Workspace() = default;
  Workspace(const Workspace&) = delete;
  Workspace& operator=(const Workspace&) = delete;
  virtual ~Workspace() = default;

  /// `task` must stay valid until is_finished() or abandon().
  virtual void begin(const ScheduledTask& task) = 0;

  /// Called until it returns true: the step's transfers may then start.
  virtual bool prepare(const Step& step) = 0;

  /// The host memory that a link reads for a send or fills for a receive.
  virtual Outgoing outgoing(const Step& step, const Schedule::Send& send) = 0;
  virtual Incoming incoming(const Step& step, const Schedule::Receive& receive) = 0;

  /// Takes what the step has received and runs its combines. The buffers that links have lent
  /// are released when this returns.
  virtual void combine(const Step& step, std::span<const Incoming> received) = 0;

  /// Called after the last step until it returns true: the output is then complete.
  virtual bool is_finished() = 0;

  /// After a failure: returns once nothing will write to the task's buffers any more. It does not
  /// wait for work that is stuck on a GPU, but cancels that work.
  virtual void abandon() noexcept = 0;
};

/// Streams and staging memory on one GPU, which a call leases from the Device. Its payloads pass
/// through pinned host memory.
class DeviceWorkspace : public Workspace {
 public:
  /// kBucketBytes of device memory.
  virtual std::byte* bucket() = 0;

  /// For use outside a task: a round's worth of pinned memory, and an asynchronous copy to or from
  /// that memory. is_finished() says when the copy is done.
  virtual const StagingRing& pinned() = 0;
  virtual void start_download(const std::byte* from, std::size_t bytes) = 0;
  virtual void start_upload(std::byte* to, std::size_t bytes) = 0;
};

}  // namespace gloo_rocm
