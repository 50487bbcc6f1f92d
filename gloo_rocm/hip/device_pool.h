// What a process holds on one GPU: marks, workspaces and windows. Calls lease them from the
// process, not from a communicator.
#pragma once

#include <cstddef>
#include <map>
#include <memory>
#include <mutex>

#include "gloo_rocm/core/device.h"
#include "gloo_rocm/hip/free_list.h"
#include "gloo_rocm/hip/staging_workspace.h"
#include "gloo_rocm/hip/stream_marks.h"
#include "gloo_rocm/hip/window.h"

namespace gloo_rocm {

/// It is never destroyed. The last close() frees what can be freed, and the rest serves the next
/// user.
class DevicePool final : public Device {
 public:
  explicit DevicePool(int device) : device_(device) {}

  /// Adds a user. Returns false, and is useless from then on, if the program has reset the GPU
  /// while the pool held anything.
  bool open();

  void close() noexcept override;
  int number() const override { return device_; }
  std::string bus_id() const override;
  std::shared_ptr<StreamMark> mark(void* stream) override;
  std::unique_ptr<QueueDevice> make_queue() override;
  int count_windows() const override { return windows_.count_in_use(); }
  std::shared_ptr<DeviceWorkspace> lease_large_pinned(int rails) override;
  std::shared_ptr<DeviceWorkspace> lease_small_pinned(std::size_t round_bytes) override;

 private:
  using StagingLists = std::map<std::size_t, FreeList<StagingWorkspace>>;  // By a round's bytes.

  std::shared_ptr<DeviceWorkspace> lease_pinned(std::size_t limit, int lanes,
                                                std::size_t round_bytes);
  void remove_user();
  bool is_stuck();

  const int device_;

  WindowPool windows_;
  RingPool rings_;

  std::mutex mutex_;
  int users_ = 0;
  std::unique_ptr<StreamMarks> marks_;  // Null only if the pool holds nothing and has no user.
  StagingLists staging_;
};

}  // namespace gloo_rocm
