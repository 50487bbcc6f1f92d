// What the executor needs from a kind of memory: bytes that links can reach, and arithmetic.
#pragma once

#include <array>
#include <cstddef>
#include <cstdint>
#include <span>
#include <vector>

#include "gloo_rocm/core/schedule.h"
#include "gloo_rocm/core/task.h"
#include "gloo_rocm/plan/layout.h"
#include "gloo_rocm/reduce/cpu.h"

namespace gloo_rocm {

/// The most that a fused call packs together.
inline constexpr std::size_t kBucketBytes = 4 << 20;

/// One plan, ready to run.
struct ScheduledTask {
  const Schedule* schedule = nullptr;
  Tiling tiling;
  const Layout* layout = nullptr;
  Arithmetic arithmetic;
  bool is_pairwise = false;

  /// For the GPU library, which has no CPU kernels of its own.
  CpuKernel (*find_kernel)(DataType, ReduceOp) = find_cpu_kernel;

  /// The scratch that one lane needs, a whole number of cache lines.
  std::size_t scratch_bytes() const {
    const std::size_t bytes = schedule->scratch_slots * tiling.slice(0).block_bytes;
    return (bytes + kBlockAlignment - 1) / kBlockAlignment * kBlockAlignment;
  }
};

/// One round of one slice.
struct Step {
  int lane = 0;
  const Schedule::Round* round = nullptr;
  Slice slice;
};

/// Runs one job at a time, and never blocks except in abandon(). Each step goes through prepare(),
/// the transfers and combine(). A lane's steps follow each other; those of different lanes overlap.
class Workspace {
 public:
  Workspace() = default;
  Workspace(const Workspace&) = delete;
  Workspace& operator=(const Workspace&) = delete;
  virtual ~Workspace() = default;

  /// The job must stay where it is until is_finished() or abandon().
  virtual void begin(const ScheduledTask& task) = 0;

  /// Called until it returns true: the step's transfers may then start.
  virtual bool prepare(const Step& step) = 0;

  /// The host memory that a link reads for a send or fills for a receive.
  virtual Outgoing outgoing(const Step& step, const Schedule::Send& send) = 0;
  virtual Incoming incoming(const Step& step, const Schedule::Receive& receive) = 0;

  /// Takes what the step has received and runs its combines. Loans end when this returns.
  virtual void combine(const Step& step, std::span<const Incoming> received) = 0;

  /// Called after the last step until it returns true: the output is then complete.
  virtual bool is_finished() = 0;

  /// After a failure: returns once nothing will touch the job's buffers any more.
  virtual void abandon() noexcept = 0;
};

/// Streams and staging memory on one GPU, which a call has on lease.
class DeviceWorkspace : public Workspace {
 public:
  /// kBucketBytes of device memory.
  virtual std::byte* bucket() = 0;
};

/// One whose payloads pass through host memory.
class PinnedWorkspace : public DeviceWorkspace {
 public:
  /// Outside a job: host memory for one round, and a copy to or from it, which is_finished()
  /// awaits.
  virtual std::byte* pinned() = 0;
  virtual void start_copy(void* to, const void* from, std::size_t bytes) = 0;
};

/// What another rank on this host needs to map an area of GPU memory.
struct IpcHandle {
  using Bytes = std::array<std::byte, 64>;

  std::uint64_t stamp = 0;  ///< No other area has had it. Zero for none.
  Bytes bytes{};
};

/// One that other ranks read directly. Its schedules have receipts.
class MappedWorkspace : public DeviceWorkspace {
 public:
  virtual const IpcHandle& ipc_handle() const = 0;

  /// Before its first job: where each rank's area is mapped, or null if a rank has none.
  virtual void set_peer_areas(std::vector<const std::byte*> areas) = 0;
};

}  // namespace gloo_rocm
