// A GPU's events and workspaces, which calls lease from the process rather than from a
// communicator.
#pragma once

#include <list>
#include <map>
#include <memory>
#include <mutex>

#include "gloo_rocm/core/device.h"
#include "gloo_rocm/hip/sharing.h"
#include "gloo_rocm/hip/staging.h"

namespace gloo_rocm {

class DevicePool final : public Device, public std::enable_shared_from_this<DevicePool> {
 public:
  explicit DevicePool(int device) : device_(device) {}
  DevicePool(const DevicePool&) = delete;
  DevicePool& operator=(const DevicePool&) = delete;
  ~DevicePool();

  std::shared_ptr<StreamMark> mark(void* stream) override;
  std::shared_ptr<PinnedWorkspace> lease_large_pinned(int rails) override;
  std::shared_ptr<PinnedWorkspace> lease_small_pinned(std::size_t round_bytes) override;
  std::shared_ptr<MappedWorkspace> lease_ipc(int ranks) override;
  std::shared_ptr<const std::byte> map(const IpcHandle& ipc_handle, MappedWorkspace& own) override;

 private:
  struct Mark final : StreamMark {
    bool has_passed() override { return !(is_pending = !has_happened(event)); }

    Event event = make_event();
    bool is_pending = false;
  };

  // A mark whose call has given up on it is kept, to show whether its stream is stuck.
  static bool is_reusable(const Mark& mark) { return !mark.is_pending; }
  static bool is_reusable(const Workspace& /*workspace*/) { return true; }

  // Things of one kind. Moving one from list to list cannot fail.
  template <class T>
  struct Shelf {
    std::list<T> spare;
    std::list<T> leased;
    std::list<T> given_up;
    std::size_t count = 0;  // With those that are being made.
  };

  template <class T, class... Arguments>
  std::shared_ptr<T> lease(Shelf<T>& shelf, std::size_t most, const Arguments&... arguments);

  Shelf<StagingWorkspace>& shelf_for(std::size_t round_bytes);
  const std::byte* own_area_with(std::uint64_t stamp);
  void unmap(std::uint64_t stamp) noexcept;
  bool is_stuck();

  const int device_;
  std::mutex mutex_;
  Shelf<Mark> marks_;
  std::map<std::size_t, Shelf<StagingWorkspace>> workspaces_;  // By the bytes of a round.
  Shelf<SharingWorkspace> shared_;

  // A runtime may not let a process open a handle twice.
  struct Mapping {
    void* address = nullptr;
    int users = 0;
  };
  std::mutex mappings_mutex_;
  std::map<std::uint64_t, Mapping> mappings_;  // By stamp.
};

}  // namespace gloo_rocm
