// Test data in device memory, real or fake.
#pragma once

#include <algorithm>
#include <memory>
#include <string>

#include "gloo_rocm/core/device.h"
#include "gloo_rocm/hip/resources.h"
#include "tests/gloo_rocm/scenario.h"

// The HIP names that the tests use and the library does not.
#if defined(GLOO_ROCM_CUDA)
#define hipDeviceReset cudaDeviceReset
#define hipStreamCaptureModeGlobal cudaStreamCaptureModeGlobal
#define hipStreamCreateWithFlags cudaStreamCreateWithFlags
#endif

namespace gloo_rocm {

/// Why there is no GPU to test on; empty if there is one.
inline std::string gpu_obstacle() {
  try {
    device_backend().device_count();
  } catch (const DeviceError& error) {
    return error.what();
  }
  device_backend().require_kernels(0);  // A build for another GPU is a failure, not an obstacle.
  return "";
}

/// A stream of the normal priority, as programs have.
inline GpuStream make_user_stream() {
  hipStream_t stream = nullptr;
  check(hipStreamCreateWithFlags(&stream, hipStreamNonBlocking), "create a stream");
  return with_own_hardware_queue(GpuStream(stream));
}

/// Makes `later` wait for what `earlier` has queued so far. In a capture, this forks or joins.
inline void order_after(hipStream_t later, hipStream_t earlier) {
  hipEvent_t event = nullptr;
  check(hipEventCreateWithFlags(&event, hipEventDisableTiming), "create an event");
  check(hipEventRecord(event, earlier), "record an event");
  check(hipStreamWaitEvent(later, event, 0), "wait for an event");
  check(hipEventDestroy(event), "destroy an event");
}

/// Has a stream of its own. Nothing waits for the upload, so a call must order itself after it.
class GpuMemory final : public TestMemory {
 public:
  explicit GpuMemory(const reference::Bytes& bytes) : size_(bytes.size()) {
    std::copy(bytes.begin(), bytes.end(), pinned_.get());
    check(hipMemcpyAsync(data(), pinned_.get(), size_, hipMemcpyDefault, stream()), "upload");
  }
  ~GpuMemory() override { static_cast<void>(hipStreamSynchronize(stream())); }

  static std::unique_ptr<TestMemory> upload(const reference::Bytes& bytes) {
    return std::make_unique<GpuMemory>(bytes);
  }

  std::byte* data() const { return memory_.get(); }
  hipStream_t stream() const { return stream_.get(); }

  Buffer view(std::size_t offset, std::size_t count, DataType type) override {
    return Buffer(data() + offset, count, type).on_device(stream());
  }

  reference::Bytes read() override {
    check(hipMemcpyAsync(pinned_.get(), data(), size_, hipMemcpyDefault, stream()), "download");
    check(hipStreamSynchronize(stream()), "download");
    return {pinned_.get(), pinned_.get() + size_};
  }

 private:
  std::size_t size_;
  GpuStream stream_ = make_user_stream();
  PinnedMemory pinned_ = allocate_pinned(size_);
  DeviceMemory memory_ = allocate_on_device(size_);
};

}  // namespace gloo_rocm
