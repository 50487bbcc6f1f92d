#include "tests/gloo_rocm/hip/fake/fake_runtime.h"

#include <sys/mman.h>

#include <algorithm>
#include <atomic>
#include <chrono>
#include <condition_variable>
#include <cstdlib>
#include <cstring>
#include <deque>
#include <map>
#include <memory>
#include <mutex>
#include <new>
#include <random>
#include <thread>
#include <utility>

#include <gtest/gtest.h>

struct FakeStream {
  int device = 0;
  hipStreamCaptureStatus capture = hipStreamCaptureStatusNone;
};

struct FakeEvent {
  int device = 0;
  std::shared_ptr<std::atomic<bool>> has_happened = std::make_shared<std::atomic<bool>>(true);
};

namespace gloo_rocm::fake {
namespace {

using namespace std::chrono_literals;

thread_local int current_device = 0;
thread_local hipError_t last_error = hipSuccess;

hipError_t fail(hipError_t error) {
  return last_error = error;
}

struct Allocation {
  std::size_t bytes = 0;
  std::shared_ptr<std::byte> contents;
  int device = -1;  // Pinned memory has none, and its contents lie at its address.
  bool is_fine_grained = false;
  bool is_mapping = false;
};

struct Work {
  hipStream_t stream;
  std::function<void()> run;
  std::function<bool()> may_start;
};

struct Runtime {
  std::mutex mutex;
  std::condition_variable_any changed;
  Machine machine;
  Usage usage;
  std::map<const std::byte*, Allocation> allocations;
  std::deque<Work> queue;
  std::mt19937 random{1};
  std::jthread gpu{[this](const std::stop_token& stop) { serve(stop); }};

  void serve(const std::stop_token& stop) {
    std::unique_lock lock(mutex);
    while (changed.wait(lock, stop, [this] { return !queue.empty(); }) && !stop.stop_requested()) {
      hipStream_t stream = queue[machine.has_one_queue ? 0 : random() % queue.size()].stream;
      const auto next = [&] {
        return std::find_if(queue.begin(), queue.end(),
                            [&](const Work& work) { return work.stream == stream; });
      };
      const Work work = *next();
      lock.unlock();
      const bool may_start = !work.may_start || work.may_start();
      may_start ? work.run() : std::this_thread::sleep_for(50us);
      lock.lock();
      if (may_start) queue.erase(next());
      changed.notify_all();
    }
  }

  // The allocation that holds `address`, with its start.
  const std::pair<const std::byte* const, Allocation>* find(const void* address) const {
    auto after = allocations.upper_bound(static_cast<const std::byte*>(address));
    if (after == allocations.begin()) return nullptr;
    --after;
    return address < after->first + after->second.bytes ? &*after : nullptr;
  }
};

// The runtime, locked for as long as this lives.
class Locked {
 public:
  Runtime* operator->() const { return &instance(); }
  void wait(const std::function<bool()>& condition) { instance().changed.wait(lock_, condition); }

 private:
  static Runtime& instance() {
    static Runtime runtime;
    return runtime;
  }
  std::unique_lock<std::mutex> lock_{instance().mutex};
};

void* enter(const Allocation& allocation) {
  void* memory = allocation.device < 0 ? allocation.contents.get()
                                       : ::mmap(nullptr, allocation.bytes + 4096, PROT_NONE,
                                                MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);
  const Locked runtime;
  runtime->allocations[static_cast<std::byte*>(memory)] = allocation;
  Usage& usage = runtime->usage;
  ++(allocation.is_mapping ? usage.mappings : usage.allocations);
  if (!allocation.is_mapping)
    (allocation.device < 0 ? usage.pinned_bytes : usage.device_bytes) += allocation.bytes;
  return memory;
}

std::shared_ptr<std::byte> make_contents(std::size_t bytes) {
  return {static_cast<std::byte*>(::operator new(bytes, std::align_val_t{256})),
          [](std::byte* contents) { ::operator delete(contents, std::align_val_t{256}); }};
}

hipError_t allocate(void** memory, std::size_t bytes, int device, bool is_fine_grained = false) {
  if (const Locked runtime;
      device >= 0 && runtime->usage.device_bytes + bytes > runtime->machine.device_bytes_left) {
    return fail(hipErrorOutOfMemory);
  }
  *memory = enter({bytes, make_contents(bytes), device, is_fine_grained});
  return hipSuccess;
}

hipError_t release(void* memory) {
  const Locked runtime;
  const Allocation allocation =
      runtime->allocations.extract(static_cast<std::byte*>(memory)).mapped();
  Usage& usage = runtime->usage;
  if (!allocation.is_mapping)
    (allocation.device < 0 ? usage.pinned_bytes : usage.device_bytes) -= allocation.bytes;
  if (allocation.device >= 0) ::munmap(memory, allocation.bytes + 4096);
  return hipSuccess;
}

template <class Object>
hipError_t create(Object** object) {
  *object = new Object{current_device};
  ++Locked()->usage.streams_and_events;
  return hipSuccess;
}

template <class Object>
hipError_t destroy(Object* object) {
  delete object;
  --Locked()->usage.streams_and_events;
  return hipSuccess;
}

}  // namespace

void reset(const Machine& machine) {
  Locked runtime;
  runtime.wait([&] { return runtime->queue.empty(); });
  EXPECT_EQ(runtime->allocations.size() + runtime->usage.streams_and_events, 0) << "leaked";
  runtime->machine = machine;
  runtime->usage = {};
}

Usage usage() {
  const Locked runtime;
  runtime->usage.queued = runtime->queue.size();
  return runtime->usage;
}

void free_all_memory() {
  const auto allocations = Locked()->allocations;
  for (const auto& [address, allocation] : allocations) release(const_cast<std::byte*>(address));
}

void enqueue(hipStream_t stream, std::function<void()> work, std::function<bool()> may_start) {
  EXPECT_TRUE(stream == nullptr || stream->device == current_device) << "a stream of another GPU";
  const Locked runtime;
  runtime->queue.push_back({stream, std::move(work), std::move(may_start)});
  runtime->changed.notify_all();
}

hipError_t begin_launch() {
  const Locked runtime;
  if (runtime->usage.launches == runtime->machine.launches_left) return fail(hipErrorLaunchFailure);
  ++runtime->usage.launches;
  return hipSuccess;
}

std::byte* resolve(const void* address, std::size_t bytes, std::optional<int> device) {
  const Locked runtime;
  const auto* entry = runtime->find(address);
  const std::size_t offset =
      entry != nullptr ? static_cast<const std::byte*>(address) - entry->first : 0;
  if (entry == nullptr || offset + bytes > entry->second.bytes) {
    ADD_FAILURE() << "the GPU touches " << bytes << " bytes at " << address << ", which it may not";
    std::abort();
  }
  const int owner = entry->second.device;
  EXPECT_TRUE(owner < 0 || owner == device.value_or(owner)) << "a kernel uses another GPU's memory";
  return entry->second.contents.get() + offset;
}

}  // namespace gloo_rocm::fake

using namespace gloo_rocm::fake;  // NOLINT(google-build-using-namespace)

hipError_t hipRuntimeGetVersion(int* version) {
  *version = Locked()->machine.runtime_version;
  return hipSuccess;
}

hipError_t hipGetLastError() {
  return std::exchange(last_error, hipSuccess);
}

hipError_t hipPeekAtLastError() {
  return last_error;
}

const char* hipGetErrorString(hipError_t error) {
  if (error == hipErrorOutOfMemory) return "out of memory";
  if (error == hipErrorNoDevice) return "no device";
  return error == hipErrorLaunchFailure ? "launch failure" : "invalid value";
}

hipError_t hipGetDeviceCount(int* count) {
  *count = static_cast<int>(Locked()->machine.architectures.size());
  return *count > 0 ? hipSuccess : fail(hipErrorNoDevice);
}

hipError_t hipGetDevice(int* device) {
  *device = current_device;
  return hipSuccess;
}

hipError_t hipSetDevice(int device) {
  current_device = device;
  return hipSuccess;
}

hipError_t hipGetDeviceProperties(hipDeviceProp_t* properties, int device) {
  *properties = {"Fake GPU", Locked()->machine.architectures.at(device).c_str()};
  return hipSuccess;
}

hipError_t hipMalloc(void** memory, std::size_t bytes) {
  return allocate(memory, bytes, current_device);
}

// Where there is no fine-grained memory, some releases still report success.
hipError_t hipExtMallocWithFlags(void** memory, std::size_t bytes, unsigned flags) {
  *memory = nullptr;
  if (Locked()->machine.ipc == Ipc::lacks_memory) return hipSuccess;
  return allocate(memory, bytes, current_device, flags == hipDeviceMallocFinegrained);
}

hipError_t hipIpcGetMemHandle(hipIpcMemHandle_t* handle, void* memory) {
  const Locked runtime;
  EXPECT_TRUE(runtime->allocations.at(static_cast<std::byte*>(memory)).is_fine_grained);
  *handle = {memory, {}};
  return runtime->machine.ipc == Ipc::cannot_export ? fail(hipErrorInvalidValue) : hipSuccess;
}

hipError_t hipIpcOpenMemHandle(void** memory, hipIpcMemHandle_t handle, unsigned flags) {
  Allocation mapping;
  {
    const Locked runtime;
    const auto* exported = runtime->find(handle.memory);
    if (exported == nullptr || exported->second.device == current_device ||
        runtime->machine.ipc == Ipc::cannot_open || flags != hipIpcMemLazyEnablePeerAccess) {
      return fail(hipErrorInvalidValue);
    }
    mapping = exported->second;
    if (runtime->machine.ipc == Ipc::opens_other_memory) {
      mapping.contents = make_contents(mapping.bytes);
      std::fill_n(mapping.contents.get(), 8, std::byte{0});
    }
  }
  mapping.device = current_device;
  mapping.is_mapping = true;
  *memory = enter(mapping);
  return hipSuccess;
}

hipError_t hipIpcCloseMemHandle(void* memory) {
  return release(memory);
}

hipError_t hipHostMalloc(void** memory, std::size_t bytes, unsigned flags) {
  return (flags & hipHostMallocCoherent) != 0 ? allocate(memory, bytes, -1)
                                              : fail(hipErrorInvalidValue);
}

hipError_t hipFree(void* memory) {
  return release(memory);
}

hipError_t hipHostFree(void* memory) {
  return release(memory);
}

// An unknown pointer is an error before HIP 6, and "unregistered" since.
hipError_t hipPointerGetAttributes(hipPointerAttribute_t* attributes, const void* pointer) {
  const Locked runtime;
  const auto* entry = runtime->find(pointer);
  if (entry == nullptr && runtime->machine.runtime_version < 6'00'00000)
    return fail(hipErrorInvalidValue);
  *attributes = {-2, nullptr};
  if (entry != nullptr) *attributes = {std::max(entry->second.device, 0), pointer};
  return hipSuccess;
}

hipError_t hipMemcpyAsync(void* to, const void* from, std::size_t bytes, hipMemcpyKind /*kind*/,
                          hipStream_t stream) {
  for (const void* end : {static_cast<const void*>(to), from}) {
    const Locked runtime;
    const auto* entry = runtime->find(end);
    if (entry != nullptr && entry->second.device < 0) runtime->usage.bytes_through_host += bytes;
  }
  enqueue(stream, [=] { std::memcpy(resolve(to, bytes), resolve(from, bytes), bytes); });
  return hipSuccess;
}

hipError_t hipStreamCreateWithFlags(hipStream_t* stream, unsigned flags) {
  return flags == hipStreamNonBlocking ? create(stream) : fail(hipErrorInvalidValue);
}

hipError_t hipStreamDestroy(hipStream_t stream) {
  hipStreamSynchronize(stream);
  return destroy(stream);
}

hipError_t hipStreamBeginCapture(hipStream_t stream, hipStreamCaptureMode /*mode*/) {
  stream->capture = hipStreamCaptureStatusActive;
  return hipSuccess;
}

hipError_t hipStreamEndCapture(hipStream_t stream, hipGraph_t* graph) {
  stream->capture = hipStreamCaptureStatusNone;
  *graph = nullptr;
  return hipSuccess;
}

hipError_t hipStreamIsCapturing(hipStream_t stream, hipStreamCaptureStatus* status) {
  *status = stream->capture;
  return hipSuccess;
}

hipError_t hipStreamSynchronize(hipStream_t stream) {
  Locked runtime;
  runtime.wait([&] {
    return std::none_of(runtime->queue.begin(), runtime->queue.end(),
                        [&](const Work& work) { return work.stream == stream; });
  });
  return hipSuccess;
}

hipError_t hipEventCreateWithFlags(hipEvent_t* event, unsigned flags) {
  return (flags & hipEventReleaseToSystem) != 0 ? create(event) : fail(hipErrorInvalidValue);
}

hipError_t hipEventDestroy(hipEvent_t event) {
  return destroy(event);
}

hipError_t hipEventRecord(hipEvent_t event, hipStream_t stream) {
  if (event->device != (stream != nullptr ? stream->device : current_device))
    return fail(hipErrorInvalidValue);
  event->has_happened = std::make_shared<std::atomic<bool>>(false);
  enqueue(stream, [flag = event->has_happened] { *flag = true; });
  return hipSuccess;
}

hipError_t hipEventQuery(hipEvent_t event) {
  return *event->has_happened ? hipSuccess : fail(hipErrorNotReady);
}
