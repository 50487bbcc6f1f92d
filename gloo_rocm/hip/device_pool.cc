#include "gloo_rocm/hip/device_pool.h"

#include <algorithm>
#include <cstdint>
#include <list>
#include <utility>

#include "gloo_rocm/hip/background_thread.h"
#include "gloo_rocm/hip/hip_queue.h"
#include "gloo_rocm/hip/peer_memory.h"

namespace gloo_rocm {
namespace {

// Enough for one communicator's call to overlap another's, as in sharded training.
constexpr std::size_t kOverlappingCalls = 2;

}  // namespace

bool DevicePool::open() {
  const DeviceScope scope(device_);
  const DeferredFrees frees(device_);
  const std::lock_guard lock(mutex_);
  if (!marks_) marks_ = std::make_unique<StreamMarks>(device_);
  if (users_ == 0 && marks_->has_been_reset()) return false;
  ++users_;
  return true;
}

// The GPU may never finish: another library's kernel may be waiting for a dead rank. The program
// must still get to handle its error, which destroys healthy communicators too.
void DevicePool::close() noexcept {
  run_in_background("gloo_rocm free", [this] { remove_user(); });
}

// Freeing waits for the whole GPU, so it happens outside the lock, and not at all
// while the GPU is known to be stuck.
void DevicePool::remove_user() {
  std::unique_lock lock(mutex_);
  --users_;
  const DeviceScope scope(device_);
  if (is_stuck()) return;

  const StagingLists staging = users_ == 0 ? std::exchange(staging_, {}) : StagingLists();
  const std::list<Window> unmapped = windows_.take_unmapped();
  const auto marks = users_ == 0 ? std::move(marks_) : nullptr;
  lock.unlock();
  rings_.free_unused();
}

bool DevicePool::is_stuck() {
  return marks_->is_stuck() ||
         std::ranges::any_of(staging_, [](auto& entry) { return entry.second.is_stuck(); });
}

std::string DevicePool::bus_id() const {
  return bus_id_of(device_).data();
}

std::shared_ptr<StreamMark> DevicePool::mark(void* stream) {
  const DeviceScope scope(device_);
  return marks_->mark(static_cast<hipStream_t>(stream));
}

std::unique_ptr<QueueDevice> DevicePool::make_queue() {
  return make_hip_queue(device_, marks_->kernels(), windows_, rings_);
}

std::shared_ptr<DeviceWorkspace> DevicePool::lease_large_pinned(int rails) try {
  return lease_pinned(kOverlappingCalls * rails, kMaxLanes, kLargePinnedRoundBytes);
} catch (const DeviceError&) {
  return nullptr;  // A small workspace may still fit, or its lease will report the fault.
}

std::shared_ptr<DeviceWorkspace> DevicePool::lease_small_pinned(std::size_t round_bytes) {
  return lease_pinned(SIZE_MAX, 1, round_bytes);
}

std::shared_ptr<DeviceWorkspace> DevicePool::lease_pinned(std::size_t limit, int lanes,
                                                          std::size_t round_bytes) {
  std::unique_lock lock(mutex_);
  FreeList<StagingWorkspace>& list = staging_[round_bytes];
  lock.unlock();
  return list.lease(limit, [&](std::list<StagingWorkspace>& made) {
    const DeviceScope scope(device_);
    const DeferredFrees frees(device_);
    made.emplace_back(device_, lanes, round_bytes);
  });
}

}  // namespace gloo_rocm
