#include "gloo_rocm/hip/pool.h"

#include <algorithm>
#include <bit>
#include <cstdint>

#include "gloo_rocm/plan/selection.h"

namespace gloo_rocm {
namespace {

// Enough for one communicator's call to overlap another's, as in sharded training.
constexpr std::size_t kOverlappingCalls = 2;

}  // namespace

DevicePool::~DevicePool() {
  if (!is_stuck()) return;
  for (auto& [round_bytes, shelf] : workspaces_) {
    for (StagingWorkspace& workspace : shelf.spare) workspace.leak();
  }
  for (SharingWorkspace& workspace : shared_.spare) workspace.leak();
}

// Freeing and unmapping wait for the whole GPU. If a caller's work is stuck, that would keep the
// timeout's exception from ever being caught, so the memory is given up instead.
bool DevicePool::is_stuck() {
  const std::lock_guard lock(mutex_);
  const bool is_any_pending = std::ranges::any_of(marks_.given_up, [](const Mark& mark) {
    return hipEventQuery(mark.event.get()) == hipErrorNotReady;
  });
  if (is_any_pending) forget_not_ready();
  return is_any_pending;
}

// Pinning memory is slow, so it happens outside the lock.
template <class T, class... Arguments>
std::shared_ptr<T> DevicePool::lease(Shelf<T>& shelf, std::size_t most,
                                     const Arguments&... arguments) {
  std::unique_lock lock(mutex_);
  if (shelf.spare.empty()) {
    if (shelf.count >= most) return nullptr;
    ++shelf.count;
    lock.unlock();
    std::list<T> made;
    try {
      const CurrentDevice current(device_);
      made.emplace_back(arguments...);
    } catch (const std::exception&) {
      lock.lock();
      --shelf.count;
      throw;
    }
    lock.lock();
    shelf.spare.splice(shelf.spare.begin(), made);
  }
  const auto item = shelf.spare.begin();
  shelf.leased.splice(shelf.leased.begin(), shelf.spare, item);
  lock.unlock();
  return {&*item, [self = shared_from_this(), &shelf, item](T* /*item*/) {
            const std::lock_guard relock(self->mutex_);
            std::list<T>& place = is_reusable(*item) ? shelf.spare : shelf.given_up;
            place.splice(place.begin(), shelf.leased, item);
          }};
}

std::shared_ptr<StreamMark> DevicePool::mark(void* stream) {
  const std::shared_ptr<Mark> mark = lease(marks_, SIZE_MAX);
  const CurrentDevice current(device_);
  // The call would run now, on data that the graph has yet to compute, and never on a replay.
  hipStreamCaptureStatus capture = hipStreamCaptureStatusNone;
  if (stream != nullptr)
    check(hipStreamIsCapturing(static_cast<hipStream_t>(stream), &capture),
          "query the buffer's stream");
  if (capture != hipStreamCaptureStatusNone)
    throw InvalidArgument(
        "the buffer's stream is being captured, and a call cannot be part of a graph");
  check(hipEventRecord(mark->event.get(), static_cast<hipStream_t>(stream)),
        "record an event on the buffer's stream");
  mark->is_pending = true;
  return mark;
}

std::shared_ptr<PinnedWorkspace> DevicePool::lease_large_pinned(int rails) {
  try {
    return lease(shelf_for(kLargePinnedRoundBytes), kOverlappingCalls * rails, device_, kMaxLanes,
                 kLargePinnedRoundBytes);
  } catch (const DeviceError&) {
    return nullptr;  // A narrow one may still fit, or will say what is wrong.
  }
}

std::shared_ptr<PinnedWorkspace> DevicePool::lease_small_pinned(std::size_t round_bytes) {
  return lease(shelf_for(round_bytes), SIZE_MAX, device_, 1, round_bytes);
}

std::shared_ptr<MappedWorkspace> DevicePool::lease_ipc(int ranks) {
  return lease(shared_, kOverlappingCalls * ranks, device_);
}

std::shared_ptr<const std::byte> DevicePool::map(const IpcHandle& ipc_handle,
                                                 MappedWorkspace& own) {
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
  if (static_cast<SharingWorkspace&>(own).stamp_of(address) != ipc_handle.stamp)
    throw DeviceError("the mapping of another rank's GPU memory shows other memory");
  return area;
}

const std::byte* DevicePool::own_area_with(std::uint64_t stamp) {
  const std::lock_guard lock(mutex_);
  for (const auto* list : {&shared_.leased, &shared_.spare}) {
    for (const SharingWorkspace& workspace : *list) {
      if (workspace.ipc_handle().stamp == stamp) return workspace.area();
    }
  }
  return nullptr;
}

void DevicePool::unmap(std::uint64_t stamp) noexcept try {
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

DevicePool::Shelf<StagingWorkspace>& DevicePool::shelf_for(std::size_t round_bytes) {
  const std::lock_guard lock(mutex_);
  return workspaces_[round_bytes];
}

}  // namespace gloo_rocm
