#include "gloo_rocm/hip/pool.h"

#include <algorithm>
#include <cstdint>

#include "gloo_rocm/plan/selection.h"

namespace gloo_rocm {
namespace {

// Enough for one communicator's call to overlap another's, as in sharded training.
constexpr std::size_t kWidePerRank = 2;

}  // namespace

// Freeing waits for the whole GPU. If a caller's work is stuck, that would keep the timeout's
// exception from ever being caught, so the memory is given up instead.
DevicePool::~DevicePool() {
  const auto is_stuck = [](const Mark& mark) {
    return mark.is_pending && hipEventQuery(mark.event.get()) == hipErrorNotReady;
  };
  if (std::ranges::none_of(marks_.leased, is_stuck)) return;
  forget_not_ready();
  for (auto& [round_bytes, shelf] : workspaces_) {
    for (StagingWorkspace& workspace : shelf.spare) workspace.leak();
  }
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
            if (is_reusable(*item)) shelf.spare.splice(shelf.spare.begin(), shelf.leased, item);
          }};
}

std::shared_ptr<StreamMark> DevicePool::mark(void* stream) {
  const std::shared_ptr<Mark> mark = lease(marks_, SIZE_MAX);
  const CurrentDevice current(device_);
  check(hipEventRecord(mark->event.get(), static_cast<hipStream_t>(stream)),
        "record an event on the buffer's stream");
  mark->is_pending = true;
  return mark;
}

std::shared_ptr<DeviceWorkspace> DevicePool::lease_wide(int ranks) {
  try {
    return lease(shelf_for(kDeviceRoundBytes), kWidePerRank * ranks, device_, kMaxLanes,
                 kDeviceRoundBytes);
  } catch (const DeviceError&) {
    return nullptr;  // A narrow one may still fit, or will say what is wrong.
  }
}

std::shared_ptr<DeviceWorkspace> DevicePool::lease_narrow(std::size_t round_bytes) {
  return lease(shelf_for(round_bytes), SIZE_MAX, device_, 1, round_bytes);
}

DevicePool::Shelf<StagingWorkspace>& DevicePool::shelf_for(std::size_t round_bytes) {
  const std::lock_guard lock(mutex_);
  return workspaces_[round_bytes];
}

}  // namespace gloo_rocm
