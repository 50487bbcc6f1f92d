// Buffers in device memory: on the fake runtime with a GPU for each rank, or on the real GPU 0.

#include <cstdlib>

#include <gtest/gtest.h>

#include "gloo_rocm/hip/graph.h"
#include "tests/rccl/platform.h"

#if defined(GLOO_ROCM_FAKE_HIP)
#include "tests/gloo_rocm/hip/fake/fake_runtime.h"
#elif defined(GLOO_ROCM_CUDA)
#define hipStreamCreateWithFlags cudaStreamCreateWithFlags
#endif

namespace gloo_rocm::platform {
namespace {

bool is_gfx942 = false;

hipStream_t native(Stream stream) {
  return reinterpret_cast<hipStream_t>(stream);
}

}  // namespace

#if defined(GLOO_ROCM_FAKE_HIP)

void configure_process() {
  ::setenv("GLOO_ROCM_TIMEOUT", "30s", 0);
}

std::vector<std::string> machines() {
  return {"one_process", "gfx942", "one_queue", "time_sliced", "without_peer_access"};
}

std::string set_up(const std::string& name) {
  is_gfx942 = name == "gfx942";
  fake::Machine machine;
  machine.architectures.assign(4, is_gfx942 ? "gfx942:sramecc+:xnack-" : "gfx90a");
  machine.has_one_process = name == "one_process";
  machine.has_one_queue = name == "one_queue";
  machine.is_time_sliced = name == "time_sliced";
  if (machine.is_time_sliced) machine.link = fake::Link::same_gpu;
  if (name == "without_peer_access") machine.link = fake::Link::pcie_without_peer_access;
  fake::reset(machine);
  return "";
}

// The library keeps some memory for good, for graphs that outlive their communicator.
void tear_down() {
  if (const fake::Usage left = fake::usage(); left.captures > 0) {
    EXPECT_EQ(left.open_mappings + left.events, 0) << "leaked";
    fake::clear();
  }
  fake::reset();
}

int gpu_of(int rank) {
  return rank;
}

#else

// A kernel that waits for another stream's kernel must not share its hardware queue.
void configure_process() {
  ::setenv("GLOO_ROCM_TIMEOUT", "10s", 0);
  ::setenv("CUDA_DEVICE_MAX_CONNECTIONS", "32", 0);
  ::setenv("CUDA_DEVICE_MAX_COPY_CONNECTIONS", "32", 0);
  ::setenv("GPU_MAX_HW_QUEUES", "32", 0);
}

std::vector<std::string> machines() {
  return {"gpu"};
}

std::string set_up(const std::string& /*machine*/) {
  int count = 0;
  if (const hipError_t status = hipGetDeviceCount(&count); status != hipSuccess || count == 0)
    return concat("there is no GPU: ", hipGetErrorString(status));
#if !defined(GLOO_ROCM_CUDA)
  hipDeviceProp_t properties{};
  check(hipGetDeviceProperties(&properties, 0), "describe the GPU");
  is_gfx942 = std::string_view(properties.gcnArchName).starts_with("gfx942");
#endif
  return "";
}

void tear_down() {}

int gpu_of(int /*rank*/) {
  return 0;
}

#endif

bool has_fnuz() {
  return is_gfx942;
}

void use_gpu(int gpu) {
  check(hipSetDevice(gpu), "use a GPU");
}

std::shared_ptr<std::byte> allocate(std::size_t bytes) {
  return allocate_on_device(bytes);
}

std::shared_ptr<std::byte> allocate_pinned(std::size_t bytes) {
  return gloo_rocm::allocate_pinned(bytes);
}

// Of the normal priority, as programs have.
std::shared_ptr<void> make_stream() {
  hipStream_t stream = nullptr;
  check(hipStreamCreateWithFlags(&stream, hipStreamNonBlocking), "create a stream");
  return with_own_hardware_queue(GpuStream(stream));
}

void enqueue_copy(void* to, const void* from, std::size_t bytes, Stream stream) {
  check(hipMemcpyAsync(to, from, bytes, hipMemcpyDefault, native(stream)), "copy");
}

void synchronize(Stream stream) {
  check(hipStreamSynchronize(native(stream)), "wait for a stream");
}

bool is_busy(Stream stream) {
  const hipError_t status = hipStreamQuery(native(stream));
  forget_not_ready();
  return status == hipErrorNotReady;
}

void order_after(Stream later, Stream earlier) {
  hipEvent_t event = nullptr;
  check(hipEventCreateWithFlags(&event, hipEventDisableTiming), "create an event");
  check(hipEventRecord(event, native(earlier)), "record an event");
  check(hipStreamWaitEvent(native(later), event, 0), "wait for an event");
  check(hipEventDestroy(event), "destroy an event");
}

std::function<void()> capture(Stream stream, const std::function<void()>& body) {
  // CUDA would refuse to instantiate the graph while the thread is capturing another stream.
  std::optional<RelaxedCapture> relaxed;
  return capture_graph(current_gpu(), native(stream), [&] {
    body();
    relaxed.emplace();
  });
}

}  // namespace gloo_rocm::platform
