// The interface that the GPU library implements. No HIP type appears here, so the core builds and
// runs without HIP, and loads the GPU library only at the first device buffer.
#pragma once

#include <cstddef>
#include <memory>
#include <string>
#include <typeinfo>
#include <vector>

#include "gloo_rocm/buffer.h"
#include "gloo_rocm/export.h"
#include "gloo_rocm/tools.h"

namespace gloo_rocm {

class QueueDevice;
class DeviceWorkspace;

/// The work that was on a stream at some moment.
class StreamMark {
 public:
  virtual bool has_passed() = 0;

 protected:
  ~StreamMark() = default;
};

/// What all communicators of a process share on one GPU. It is thread-safe, and keeps what it has
/// allocated for the next lease. A call waits for the GPU only to free memory, and after a second
/// leaves that to a background thread. All but close() throw DeviceError on failure.
class Device {
 public:
  /// Undoes one DeviceBackend::open(), whose leases must have been dropped. It frees
  /// what no other user needs, which waits for all work on the GPU.
  virtual void close() noexcept = 0;

  virtual int number() const = 0;

  /// Its PCI address, such as "0000:C1:00.0".
  virtual std::string bus_id() const = 0;

  virtual std::shared_ptr<StreamMark> mark(void* stream) = 0;

  /// For one communicator's enqueued calls. Destroy it before close().
  virtual std::unique_ptr<QueueDevice> make_queue() = 0;

  /// How many of those queues have a window.
  virtual int count_windows() const = 0;

  /// A workspace with kMaxLanes lanes of kLargePinnedRoundBytes. The number of such workspaces is
  /// limited in proportion to `rails`, the rails in this process. Null at that limit, or if there
  /// is no memory for another workspace.
  virtual std::shared_ptr<DeviceWorkspace> lease_large_pinned(int rails) = 0;

  /// A workspace with one lane.
  virtual std::shared_ptr<DeviceWorkspace> lease_small_pinned(std::size_t round_bytes) = 0;

 protected:
  ~Device() = default;
};

/// What the core needs beyond the public GpuRuntime. Every call throws DeviceError on failure.
class DeviceBackend : public tools::GpuRuntime {
 public:
  /// The GPU that holds a buffer of at least one element. Throws InvalidArgument if no GPU does.
  virtual int device_of(const ConstBuffer& buffer) const = 0;

  /// Calls require_kernels() first. The Device lasts as long as the process.
  virtual Device& open(int device) const = 0;

 protected:
  ~DeviceBackend() = default;
};

/// The GPU library, loaded on first use. Throws DeviceError, with the remedy, if the library is
/// missing or is from another build.
const DeviceBackend& device_backend();

/// The core and the GPU library pass each other private classes, so both must have been compiled
/// with one layout of those classes. `header_hash`, from hip/HeaderHash.cmake, stands for the
/// shared headers. The mangled name differs between standard libraries, and between their ABI and
/// debug modes.
inline std::string build_id(const char* header_hash) {
  return std::string(header_hash) + typeid(std::vector<std::string>).name();
}

}  // namespace gloo_rocm

/// The GPU library's only export. Returns null unless `core_build_id` equals the GPU library's own
/// build ID. This signature must never change.
extern "C" GLOO_ROCM_API const gloo_rocm::DeviceBackend* gloo_rocm_device_backend(
    const char* core_build_id);
