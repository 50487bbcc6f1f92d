// How the ranks agree on the GpuPath of a large device call. They must, since it decides the tiles.
//
// A process has only a few large workspaces. A call that waited for a workspace could deadlock with
// a call of another communicator, which holds the workspace on this rank and waits for one on
// another rank. So no rank waits: each tries to lease for the best path, and unless all ranks
// succeed, they try the next. The order is IPC, large pinned, small pinned.
#pragma once

#include <cstdint>
#include <map>
#include <memory>
#include <string_view>
#include <utility>
#include <vector>

#include "gloo_rocm/core/operation.h"
#include "gloo_rocm/core/workspace.h"
#include "gloo_rocm/group/connections.h"

namespace gloo_rocm {

class PathNegotiation {
 public:
  explicit PathNegotiation(Connections& connections);

  /// Both return the next task to run, a small collective on the host, or null once the path is
  /// decided. Call next() when that task is done.
  const Task* begin(const CollectiveCall& call);
  const Task* next();

  /// A task must not start before this returns true, since it may tell of work on the GPU.
  bool is_task_ready();

  GpuPath path() const { return path_; }
  int rails() const { return path_ == GpuPath::large_pinned ? answer_ : 1; }

  /// The leases for the path, one per rail. A rank that is on no GPU has none.
  std::vector<std::shared_ptr<DeviceWorkspace>> take_workspaces();

  void abandon() noexcept;

 private:
  // What the running task finds out about all ranks.
  enum class Question : std::uint8_t { is_small, ipc_offers, is_mapped, large_pinned_leases };

  // From worst to best. A rank that is on no GPU needs no workspace, and is always ready.
  enum class Readiness : std::uint64_t { never, not_now, ready };

  static std::uint8_t as_answer(Readiness readiness) {
    return static_cast<std::uint8_t>(readiness);
  }

  struct IpcOffer {
    Readiness readiness = Readiness::never;
    IpcHandle ipc_handle;
  };

  struct Mapping {
    std::shared_ptr<const std::byte> area;
    bool is_verified = false;
  };

  const Task* try_best() { return may_use_ipc_ ? try_ipc() : try_large_pinned(); }
  const Task* try_ipc();
  const Task* check_offers();
  const Task* try_large_pinned();
  const Task* ask(Question question, int own_answer);
  Readiness map_areas();
  Readiness check_stamps();
  void warn_of_fallback(std::string_view cause) const;

  Connections& connections_;
  bool may_use_ipc_;  // Equal on all ranks.
  std::map<std::pair<const Device*, Stamp>, Mapping> mappings_;

  Device* device_ = nullptr;
  std::shared_ptr<MappedWorkspace> ipc_lease_;
  int most_rails_ = 1;
  std::vector<std::shared_ptr<DeviceWorkspace>> pinned_leases_;
  GpuPath path_ = GpuPath::small_pinned;

  Question question_ = Question::large_pinned_leases;
  Task task_;
  std::vector<IpcOffer> offers_;
  std::vector<int> unverified_;  // The ranks whose stamps are being read.
  std::uint8_t answer_ = 0;      // This rank's answer, and then the minimum over all ranks.
};

}  // namespace gloo_rocm
