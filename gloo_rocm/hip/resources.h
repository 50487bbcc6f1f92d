// Owners for the HIP runtime's objects, and its errors as exceptions.
#pragma once

#include <cstddef>
#include <memory>
#include <string_view>
#include <type_traits>

#include "gloo_rocm/error.h"
#include "gloo_rocm/hip/runtime.h"
#include "support/destroy.h"
#include "support/text.h"

namespace gloo_rocm {

/// The runtime remembers each error, and the user's next hipGetLastError() would return it.
inline void forget_last_error() {
  static_cast<void>(hipGetLastError());
}

/// Only some runtimes remember hipErrorNotReady. Any other last error is the user's, and stays.
inline void forget_not_ready() {
  if (hipPeekAtLastError() == hipErrorNotReady) forget_last_error();
}

/// Throws DeviceError("cannot `action`: <the runtime's words>") unless `status` is success.
inline void check(hipError_t status, std::string_view action) {
  if (status == hipSuccess) return;
  forget_last_error();
  throw DeviceError(concat("cannot ", action, ": ", hipGetErrorString(status)));
}

/// Makes a GPU the thread's current GPU for the life of this object.
class CurrentDevice {
 public:
  explicit CurrentDevice(int device) : device_(device) {
    check(hipGetDevice(&previous_), "find the current GPU");
    if (previous_ != device) check(hipSetDevice(device), concat("use GPU ", device));
  }
  CurrentDevice(const CurrentDevice&) = delete;
  CurrentDevice& operator=(const CurrentDevice&) = delete;
  ~CurrentDevice() {
    if (previous_ != device_) static_cast<void>(hipSetDevice(previous_));
  }

 private:
  int device_;
  int previous_ = 0;
};

using GpuStream = std::unique_ptr<std::remove_pointer_t<hipStream_t>, Destroy<hipStreamDestroy>>;
using GpuEvent = std::unique_ptr<std::remove_pointer_t<hipEvent_t>, Destroy<hipEventDestroy>>;
using DeviceMemory = std::unique_ptr<std::byte, Destroy<hipFree>>;
using PinnedMemory = std::unique_ptr<std::byte, Destroy<hipHostFree>>;

/// A stream that does not wait for the default stream.
inline GpuStream make_stream() {
  hipStream_t stream = nullptr;
  check(hipStreamCreateWithFlags(&stream, hipStreamNonBlocking), "create a GPU stream");
  return GpuStream(stream);
}

/// By default, an event after which the CPU sees all that the GPU wrote before it.
inline GpuEvent make_event(unsigned flags = hipEventDisableTiming | hipEventReleaseToSystem) {
  hipEvent_t event = nullptr;
  check(hipEventCreateWithFlags(&event, flags), "create a GPU event");
  return GpuEvent(event);
}

inline bool has_completed(const GpuEvent& event) {
  const hipError_t status = hipEventQuery(event.get());
  if (status == hipErrorNotReady) {
    forget_not_ready();
    return false;
  }
  check(status, "finish the GPU's work");
  return true;
}

inline DeviceMemory allocate_on_device(std::size_t bytes) {
  void* memory = nullptr;
  check(hipMalloc(&memory, bytes), concat("allocate ", bytes, " bytes of GPU memory"));
  return DeviceMemory(static_cast<std::byte*>(memory));
}

/// Memory for other GPUs to read. On AMD it is fine-grained, or their caches could hold stale data.
inline DeviceMemory allocate_for_peers(std::size_t bytes) {
#if defined(GLOO_ROCM_CUDA)
  return allocate_on_device(bytes);
#else
  void* memory = nullptr;
  const hipError_t status = hipExtMallocWithFlags(&memory, bytes, hipDeviceMallocFinegrained);
  check(status == hipSuccess && memory == nullptr ? hipErrorOutOfMemory : status,
        "allocate fine-grained GPU memory (over PCIe, that may need HSA_FORCE_FINE_GRAIN_PCIE=1)");
  return DeviceMemory(static_cast<std::byte*>(memory));
#endif
}

/// Coherent, because on AMD the CPU could otherwise miss writes that are in the GPU's cache.
inline PinnedMemory allocate_pinned(std::size_t bytes) {
  void* memory = nullptr;
  check(hipHostMalloc(&memory, bytes, hipHostMallocCoherent),
        concat("pin ", bytes, " bytes of host memory"));
  return PinnedMemory(static_cast<std::byte*>(memory));
}

}  // namespace gloo_rocm
