// What a process holds on one GPU: marks, workspaces and mappings. Calls lease them from the
// process, not from a communicator.
#pragma once

#include <atomic>
#include <cstddef>
#include <map>
#include <memory>
#include <mutex>

#include "gloo_rocm/core/device.h"
#include "gloo_rocm/hip/free_list.h"
#include "gloo_rocm/hip/ipc_workspace.h"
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
  std::shared_ptr<StreamMark> mark(void* stream) override;
  std::unique_ptr<QueueDevice> make_queue() override;
  std::shared_ptr<PinnedWorkspace> lease_large_pinned(int rails) override;
  std::shared_ptr<PinnedWorkspace> lease_small_pinned(std::size_t round_bytes) override;
  std::shared_ptr<MappedWorkspace> lease_ipc(int ranks) override;
  std::shared_ptr<const std::byte> map(const IpcHandle& ipc_handle) override;

 private:
  using StagingLists = std::map<std::size_t, FreeList<StagingWorkspace>>;  // By a round's bytes.
  using Mappings = std::map<Stamp, std::shared_ptr<const std::byte>>;

  std::shared_ptr<PinnedWorkspace> lease_pinned(std::size_t limit, int lanes,
                                                std::size_t round_bytes);
  void remove_user();
  bool is_stuck();

  const int device_;

  // The exporter of an area cannot tell when the last peer has unmapped it, and freeing it earlier
  // is undefined. So these workspaces last as long as the process.
  FreeList<IpcWorkspace> ipc_;
  WindowPool windows_;

  std::mutex mutex_;
  int users_ = 0;
  std::unique_ptr<StreamMarks> marks_;  // Null only if the pool holds nothing and has no user.
  StagingLists staging_;
  Mappings mappings_;  // Shared, because a runtime may not let a process open a handle twice.
  std::atomic<int> closing_ = 0;  // The calls of remove_user() that are unmapping.
};

}  // namespace gloo_rocm
