// What the GPU library offers the rest of the project. No HIP type appears here, so the core
// builds and runs without HIP and finds this library only when it meets a device buffer.
#pragma once

#include <cstddef>
#include <memory>

#include "gloo_rocm/buffer.h"
#include "gloo_rocm/export.h"
#include "gloo_rocm/tools.h"

namespace gloo_rocm {

class PinnedWorkspace;
class MappedWorkspace;
struct Combination;
struct IpcHandle;

/// The work that was on a stream at some moment.
class StreamMark {
 public:
  virtual bool has_passed() = 0;

 protected:
  ~StreamMark() = default;
};

/// What all communicators of a process share on one GPU. It is thread-safe, and keeps what it has
/// allocated for the next lease. Every call throws DeviceError on failure.
class Device {
 public:
  virtual std::shared_ptr<StreamMark> mark(void* stream) = 0;

  /// A workspace with kMaxLanes lanes of kLargePinnedRoundBytes. Null if the few that `rails` rails
  /// in this process may have are taken, or if there is no memory for another.
  virtual std::shared_ptr<PinnedWorkspace> lease_large_pinned(int rails) = 0;

  /// A workspace with one lane.
  virtual std::shared_ptr<PinnedWorkspace> lease_small_pinned(std::size_t round_bytes) = 0;

  /// Null if the few that `ranks` ranks in this process may have are taken.
  virtual std::shared_ptr<MappedWorkspace> lease_ipc(int ranks) = 0;

  /// The area of any rank on this host, once `own`, which is on lease from here, has read its
  /// stamp. The last user's unmapping waits for the whole GPU.
  virtual std::shared_ptr<const std::byte> map(const IpcHandle& ipc_handle,
                                               MappedWorkspace& own) = 0;

 protected:
  ~Device() = default;
};

/// Every call throws DeviceError on failure.
class DeviceBackend : public tools::GpuRuntime {
 public:
  /// The GPU that holds a buffer of at least one element. Throws InvalidArgument if none does.
  virtual int device_of(const ConstBuffer& buffer) const = 0;

  /// Calls require_kernels() first. The last user frees it.
  virtual std::shared_ptr<Device> open(int device) const = 0;

  /// Queues one kernel on the current GPU, which has passed require_kernels(). Thus the kernels'
  /// tests and benchmark run the library's own copy of them.
  virtual void combine(const Combination& combination, DataType type, ReduceOp op,
                       void* stream) const = 0;

 protected:
  ~DeviceBackend() = default;
};

/// The GPU library, loaded on first use. Throws DeviceError, with the remedy, if it is missing.
const DeviceBackend& device_backend();

}  // namespace gloo_rocm

/// The GPU library's only export. Returns null unless `version` is its own release: the classes
/// above are private to a release.
extern "C" GLOO_ROCM_API const gloo_rocm::DeviceBackend* gloo_rocm_device_backend(
    const char* version);
