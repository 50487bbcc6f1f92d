// Implements core/device.h: finds and checks the GPUs, and keeps a pool of resources for each GPU.

#include <algorithm>
#include <bit>
#include <cstdint>
#include <list>
#include <map>
#include <mutex>
#include <optional>

#include "gloo_rocm/core/device.h"
#include "gloo_rocm/hip/architecture.h"
#include "gloo_rocm/hip/ipc_workspace.h"
#include "gloo_rocm/hip/kernels.h"
#include "gloo_rocm/hip/staging_workspace.h"
#include "support/names.h"

#if defined(GLOO_ROCM_DEFERRED_REGISTRATION)
// The constructors of kernels.hip, which the build has moved to a section that ld.so does not run.
using Constructor = void (*)();
extern const Constructor kFirstConstructor[] asm("__start_gloo_rocm_hip_init");
extern const Constructor kEndOfConstructors[] asm("__stop_gloo_rocm_hip_init");
#endif

namespace gloo_rocm {

void register_kernels() {
#if defined(GLOO_ROCM_DEFERRED_REGISTRATION)
  static std::once_flag once;
  std::call_once(once, [] {
    for (const Constructor* next = kFirstConstructor; next != kEndOfConstructors; ++next) (*next)();
  });
#endif
}

namespace {

// Before 5.3, HIP aborts if registered code lacks any visible GPU, even a GPU that is never used.
bool needs_code_for_every_gpu() {
#if defined(GLOO_ROCM_CUDA)
  return false;
#else
  int version = 0;
  check(hipRuntimeGetVersion(&version), "read the HIP runtime's version");
  return version < 5'03'00000;
#endif
}

// A GPU's name and its architecture.
std::pair<std::string, std::string> identify(int device) {
  hipDeviceProp_t properties{};
  check(hipGetDeviceProperties(&properties, device), concat("identify GPU ", device));
#if defined(GLOO_ROCM_CUDA)
  return {properties.name, concat("sm_", properties.major, properties.minor)};
#else
  return {properties.name, properties.gcnArchName};
#endif
}

// Releases of HIP differ in how they describe a pointer that they do not know, and in
// the name of the field for its kind. No release gives such a pointer a device address.
std::optional<int> device_holding(const void* address) {
  hipPointerAttribute_t attributes{};
  const hipError_t status = hipPointerGetAttributes(&attributes, address);
  if (status == hipErrorInvalidValue) {
    forget_last_error();
    return std::nullopt;
  }
  check(status, "look up a GPU buffer");
#if defined(GLOO_ROCM_CUDA)
  // CUDA gives no device address at all to a thread that has not used a GPU yet.
  if (attributes.type == cudaMemoryTypeUnregistered) return std::nullopt;
#else
  if (attributes.devicePointer == nullptr || attributes.device < 0) return std::nullopt;
#endif
  return attributes.device;
}

// Enough for one communicator's call to overlap another's, as in sharded training.
constexpr std::size_t kOverlappingCalls = 2;

// A GPU's events and workspaces, which calls lease from the process, not from a communicator.
class DevicePool final : public Device, public std::enable_shared_from_this<DevicePool> {
 public:
  explicit DevicePool(int device) : device_(device) {}

  ~DevicePool() {
    if (!is_stuck()) return;
    for (auto& [round_bytes, list] : staging_) {
      for (StagingWorkspace& workspace : list.free) workspace.leak();
    }
    for (IpcWorkspace& workspace : ipc_.free) workspace.leak();
  }

  std::shared_ptr<StreamMark> mark(void* handle) override {
    const auto stream = static_cast<hipStream_t>(handle);
    const std::shared_ptr<EventMark> mark = lease(marks_, SIZE_MAX);
    const CurrentDevice current(device_);
    // The call would run now, on data that the graph has yet to compute, and never on a replay.
    hipStreamCaptureStatus capture = hipStreamCaptureStatusNone;
    if (stream != nullptr)
      check(hipStreamIsCapturing(stream, &capture), "query the buffer's stream");
    if (capture != hipStreamCaptureStatusNone)
      throw InvalidArgument(
          "the buffer's stream is being captured, and a call cannot be part of a graph");
    check(hipEventRecord(mark->event.get(), stream), "record an event on the buffer's stream");
    mark->is_pending = true;
    return mark;
  }

  std::shared_ptr<PinnedWorkspace> lease_large_pinned(int rails) override {
    try {
      return lease(staging_for(kLargePinnedRoundBytes), kOverlappingCalls * rails, device_,
                   kMaxLanes, kLargePinnedRoundBytes);
    } catch (const DeviceError&) {
      return nullptr;  // A small workspace may still fit, or its lease will report the fault.
    }
  }

  std::shared_ptr<PinnedWorkspace> lease_small_pinned(std::size_t round_bytes) override {
    return lease(staging_for(round_bytes), SIZE_MAX, device_, 1, round_bytes);
  }

  std::shared_ptr<MappedWorkspace> lease_ipc(int ranks) override {
    return lease(ipc_, kOverlappingCalls * ranks, device_);
  }

  std::shared_ptr<const std::byte> map(const IpcHandle& ipc_handle, MappedWorkspace& own) override {
    // A process cannot open its own handles, as ranks that are threads would.
    if (const std::byte* area = own_area_with(ipc_handle.stamp)) return {shared_from_this(), area};

    const CurrentDevice current(device_);
    std::unique_lock lock(mappings_mutex_);
    Mapping& mapping = mappings_[ipc_handle.stamp];
    if (mapping.address == nullptr) {
      void* address = nullptr;
      check(hipIpcOpenMemHandle(&address, std::bit_cast<hipIpcMemHandle_t>(ipc_handle.bytes),
                                hipIpcMemLazyEnablePeerAccess),
            "map another rank's GPU memory");
      mapping.address = address;
    }
    ++mapping.users;
    const auto* address = static_cast<const std::byte*>(mapping.address);
    lock.unlock();
    const std::shared_ptr<const std::byte> area(
        address, [self = shared_from_this(), stamp = ipc_handle.stamp](const std::byte* /*area*/) {
          self->unmap(stamp);
        });
    if (static_cast<IpcWorkspace&>(own).stamp_of(address) != ipc_handle.stamp)
      throw DeviceError("the mapping of another rank's GPU memory shows other memory");
    return area;
  }

 private:
  struct EventMark final : StreamMark {
    bool has_passed() override { return !(is_pending = !has_completed(event)); }

    GpuEvent event = make_event();
    bool is_pending = false;
  };

  // A mark that its call has abandoned is not reused: its event shows whether the stream is stuck.
  static bool is_reusable(const EventMark& mark) { return !mark.is_pending; }
  static bool is_reusable(const Workspace& /*workspace*/) { return true; }

  // Objects of one kind. Splicing an object from list to list cannot fail.
  template <class T>
  struct FreeList {
    std::list<T> free;
    std::list<T> leased;
    std::list<T> abandoned;
    std::size_t count = 0;  // Includes objects that are still being constructed.
  };

  struct Mapping {
    void* address = nullptr;
    int users = 0;
  };

  // Null if `limit` objects exist and none is free. Pinning memory is slow, so a new object is
  // constructed outside the lock.
  template <class T, class... Arguments>
  std::shared_ptr<T> lease(FreeList<T>& list, std::size_t limit, const Arguments&... arguments) {
    std::unique_lock lock(mutex_);
    if (list.free.empty()) {
      if (list.count >= limit) return nullptr;
      ++list.count;
      lock.unlock();
      std::list<T> made;
      try {
        const CurrentDevice current(device_);
        made.emplace_back(arguments...);
      } catch (const std::exception&) {
        lock.lock();
        --list.count;
        throw;
      }
      lock.lock();
      list.free.splice(list.free.begin(), made);
    }
    const auto item = list.free.begin();
    list.leased.splice(list.leased.begin(), list.free, item);
    lock.unlock();
    return {&*item, [self = shared_from_this(), &list, item](T* /*item*/) {
              const std::lock_guard relock(self->mutex_);
              std::list<T>& place = is_reusable(*item) ? list.free : list.abandoned;
              place.splice(place.begin(), list.leased, item);
            }};
  }

  FreeList<StagingWorkspace>& staging_for(std::size_t round_bytes) {
    const std::lock_guard lock(mutex_);
    return staging_[round_bytes];
  }

  const std::byte* own_area_with(std::uint64_t stamp) {
    const std::lock_guard lock(mutex_);
    for (const auto* list : {&ipc_.leased, &ipc_.free}) {
      for (const IpcWorkspace& workspace : *list) {
        if (workspace.ipc_handle().stamp == stamp) return workspace.area();
      }
    }
    return nullptr;
  }

  void unmap(std::uint64_t stamp) noexcept try {
    const std::lock_guard lock(mappings_mutex_);
    const auto mapping = mappings_.find(stamp);
    if (--mapping->second.users > 0 || is_stuck()) return;
    void* address = mapping->second.address;
    mappings_.erase(mapping);
    const CurrentDevice current(device_);
    check(hipIpcCloseMemHandle(address), "unmap another rank's GPU memory");
  } catch (const DeviceError&) {
    return;  // The runtime is shutting down, or the GPU is lost.
  }

  // Freeing and unmapping wait for the whole GPU. If a caller's work is stuck, that wait would keep
  // the timeout's exception from ever being caught, so the pool leaks the memory instead.
  bool is_stuck() {
    const std::lock_guard lock(mutex_);
    const bool is_any_pending = std::ranges::any_of(marks_.abandoned, [](const EventMark& mark) {
      return hipEventQuery(mark.event.get()) == hipErrorNotReady;
    });
    if (is_any_pending) forget_not_ready();
    return is_any_pending;
  }

  const int device_;
  std::mutex mutex_;
  FreeList<EventMark> marks_;
  std::map<std::size_t, FreeList<StagingWorkspace>> staging_;  // By the bytes of a round.
  FreeList<IpcWorkspace> ipc_;

  // By stamp. Mappings are shared, because a runtime may not let a process open a handle twice.
  std::mutex mappings_mutex_;
  std::map<std::uint64_t, Mapping> mappings_;
};

class HipBackend final : public DeviceBackend {
 public:
  tools::GpuBuild build() const override {
    int version = 0;
    if (hipRuntimeGetVersion(&version) != hipSuccess) forget_last_error();
    const auto* code = reinterpret_cast<const void*>(&hipGetDeviceCount);
    return {GLOO_ROCM_PLATFORM, GLOO_ROCM_TARGETS, HIP_VERSION, version, code};
  }

  int device_count() const override {
    int count = 0;
    check(hipGetDeviceCount(&count), "find a GPU");
    if (count == 0) throw DeviceError("cannot find a GPU");
    return count;
  }

  std::string describe(int device) const override {
    const auto [name, architecture] = identify(device);
    return concat(name, " (", architecture, ")");
  }

  int device_of(const ConstBuffer& buffer) const override {
    device_count();
    const auto* first = static_cast<const std::byte*>(buffer.data());
    const std::optional<int> device = device_holding(first);
    if (!device)
      throw InvalidArgument("a buffer is declared to be on a GPU, but is not GPU memory");
    if (!device_holding(first + buffer.count() * size_of(buffer.type()) - 1)) {
      throw InvalidArgument(concat("a buffer of ", name_of(buffer.type()), " x ", buffer.count(),
                                   " runs past the end of its GPU memory"));
    }
    return *device;
  }

  void require_kernels(int device) const override {
    require_code_for(device, "");
    for (int other = 0; needs_code_for_every_gpu() && other < device_count(); ++other) {
      require_code_for(other,
                       ", which this HIP needs code for unless HIP_VISIBLE_DEVICES hides it,");
    }
  }

  std::shared_ptr<Device> open(int device) const override {
    const std::lock_guard lock(mutex_);
    if (std::shared_ptr<Device> pool = pools_[device].lock()) return pool;
    require_kernels(device);
    register_kernels();
    const auto pool = std::make_shared<DevicePool>(device);
    pools_[device] = pool;
    return pool;
  }

  std::shared_ptr<void> allocate(int device, std::size_t bytes) const override {
    const CurrentDevice current(device);
    return allocate_on_device(bytes);
  }

  void copy(int device, void* to, const void* from, std::size_t bytes) const override {
    const CurrentDevice current(device);
    check(hipMemcpyAsync(to, from, bytes, hipMemcpyDefault, nullptr), "copy GPU memory");
    check(hipStreamSynchronize(nullptr), "copy GPU memory");
  }

 private:
  static void require_code_for(int device, std::string_view remark) {
    const auto [name, architecture] = identify(device);
    require_architecture(GLOO_ROCM_TARGETS, architecture,
                         concat("GPU ", device, " (", name, ")", remark));
  }

  mutable std::mutex mutex_;
  mutable std::map<int, std::weak_ptr<Device>> pools_;
};

}  // namespace
}  // namespace gloo_rocm

const gloo_rocm::DeviceBackend* gloo_rocm_device_backend(const char* core_build_id) {
  // Never destroyed, since a communicator may be a static object too.
  static const auto* const kBackend = new gloo_rocm::HipBackend;
  return gloo_rocm::build_id(GLOO_ROCM_HEADER_HASH) == core_build_id ? kBackend : nullptr;
}
