// Owners for the HIP runtime's objects, and its errors as exceptions.
#pragma once

#include <cstddef>
#include <memory>
#include <mutex>
#include <string_view>
#include <type_traits>
#include <utility>
#include <vector>

#include "gloo_rocm/error.h"
#include "gloo_rocm/hip/background_thread.h"
#include "gloo_rocm/hip/runtime.h"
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

inline int current_gpu() {
  int device = 0;
  check(hipGetDevice(&device), "find the current GPU");
  return device;
}

/// Makes a GPU the thread's current GPU for the life of this object.
class CurrentDevice {
 public:
  explicit CurrentDevice(int device) : device_(device) {
    if (previous_ != device) check(hipSetDevice(device), concat("use GPU ", device));
  }
  CurrentDevice(const CurrentDevice&) = delete;
  CurrentDevice& operator=(const CurrentDevice&) = delete;
  ~CurrentDevice() {
    if (previous_ != device_) static_cast<void>(hipSetDevice(previous_));
  }

 private:
  int device_;
  int previous_ = current_gpu();
};

/// While any thread captures a graph, the runtime answers an allocation or a query on any other
/// thread by ruining the capture. A thread is exempt for the life of this object.
class RelaxedCapture {
 public:
  RelaxedCapture() { exchange(); }
  RelaxedCapture(const RelaxedCapture&) = delete;
  RelaxedCapture& operator=(const RelaxedCapture&) = delete;
  ~RelaxedCapture() { exchange(); }

 private:
  void exchange() { static_cast<void>(hipThreadExchangeStreamCaptureMode(&other_mode_)); }

  hipStreamCaptureMode other_mode_ = hipStreamCaptureModeRelaxed;
};

/// The state in which a thread does the library's work on a GPU.
class DeviceScope {
 public:
  explicit DeviceScope(int device) : current_(device) {}

 private:
  CurrentDevice current_;
  RelaxedCapture relaxed_;
};

/// Destroying a stream or memory waits for the GPU, which a call must not do. But a workspace that
/// fails to be constructed destroys its parts. So while this object lives, the thread's owners hand
/// their objects to it, and at its end a background thread destroys them.
class DeferredFrees {
 public:
  explicit DeferredFrees(int device) : device_(device) { current = this; }
  DeferredFrees(const DeferredFrees&) = delete;
  DeferredFrees& operator=(const DeferredFrees&) = delete;
  ~DeferredFrees() {
    current = nullptr;
    if (frees_.empty()) return;
    run_in_background("gloo_rocm free", [device = device_, frees = std::move(frees_)] {
      const DeviceScope scope(device);
      for (const auto& [destroy, object] : frees) destroy(object);
    });
  }

  template <auto destroy>
  struct Deleter {
    template <class T>
    void operator()(T* object) const {
      const auto now = [](void* each) { static_cast<void>(destroy(static_cast<T*>(each))); };
      if (current == nullptr) return now(object);
      current->frees_.emplace_back(now, object);
    }
  };

 private:
  static inline thread_local DeferredFrees* current = nullptr;

  int device_;
  std::vector<std::pair<void (*)(void*), void*>> frees_;
};

using GpuStream =
    std::unique_ptr<std::remove_pointer_t<hipStream_t>, DeferredFrees::Deleter<hipStreamDestroy>>;
using DeviceMemory = std::unique_ptr<std::byte, DeferredFrees::Deleter<hipFree>>;
using PinnedMemory = std::unique_ptr<std::byte, DeferredFrees::Deleter<hipHostFree>>;

/// A stream of the highest priority that does not wait for the default stream. On AMD each priority
/// has hardware queues of its own, so its work does not queue behind a framework's compute.
inline GpuStream make_stream() {
  int lowest = 0;
  int highest = 0;
  check(hipDeviceGetStreamPriorityRange(&lowest, &highest), "read the GPU's stream priorities");
  hipStream_t stream = nullptr;
  check(hipStreamCreateWithPriority(&stream, hipStreamNonBlocking, highest), "create a GPU stream");
  return GpuStream(stream);
}

/// For ranks that are threads on one GPU. CUDA chooses a stream's hardware queue at its first work,
/// and threads that do this at the same moment can get the same one. Recording an event counts as
/// work only if the event takes the time.
inline GpuStream with_own_hardware_queue(GpuStream stream) {
#if defined(GLOO_ROCM_CUDA)
  static std::mutex mutex;
  const std::lock_guard lock(mutex);
  cudaEvent_t event = nullptr;
  check(cudaEventCreate(&event), "create a GPU event");
  const cudaError_t status = cudaEventRecord(event, stream.get());
  static_cast<void>(cudaEventDestroy(event));
  check(status, "start a GPU stream");
#endif
  return stream;
}

/// Whether a stream of the library's has done all its work. Throws if the GPU has failed.
///
/// The library uses no events. HIP's query of an event touches the event's last stream, which the
/// caller may have destroyed, and in some releases it ruins a capture even in the relaxed mode.
inline bool has_completed(const GpuStream& stream) {
  const RelaxedCapture relaxed;
  const hipError_t status = hipStreamQuery(stream.get());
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

/// Coherent, because on AMD the CPU could otherwise miss writes that are in the GPU's cache.
inline PinnedMemory allocate_pinned(std::size_t bytes) {
  void* memory = nullptr;
  check(hipHostMalloc(&memory, bytes, hipHostMallocCoherent),
        concat("pin ", bytes, " bytes of host memory"));
  return PinnedMemory(static_cast<std::byte*>(memory));
}

}  // namespace gloo_rocm
