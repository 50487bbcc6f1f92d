// The set-up before a communicator's first run of the plan kernel. The ranks exchange their
// windows, map them, and try them out. If any of that fails on any rank, all go through the proxy.
#pragma once

#include <cstddef>
#include <cstdint>
#include <memory>
#include <optional>
#include <span>
#include <string>
#include <vector>

#include "gloo_rocm/group/connections.h"
#include "gloo_rocm/stream/message_pairs.h"
#include "gloo_rocm/stream/window_trial.h"

namespace gloo_rocm {

/// Never blocks. Each stage ends with an allgather on the host: call prepare() until it is true,
/// allgather exchange() in place, and call next(). Repeat that until is_done().
class QueueSetup {
 public:
  /// The arguments must outlive this object.
  QueueSetup(const Connections& connections, QueueDevice& device, PinnedArena& arena);

  bool is_done() const { return stage_ == Stage::done; }
  bool prepare();
  std::span<std::byte> exchange();
  void next();

  /// After a failure: stops a trial that is under way.
  void abandon() noexcept { trial_.reset(); }

  MessagePairs& pairs() { return pairs_; }

  // The rest is valid once it is done.

  /// Empty unless some rank has had no memory for its kernels, which can then not run.
  const std::string& obstacle() const { return obstacle_; }

  const Neighbourhood& neighbourhood() const { return *near_; }
  const KernelMemory& memory() const { return memory_; }

  /// Holds the proxy's buffers. Null if no proxy is needed.
  const StagingRing* proxy_ring() const { return proxy_ring_; }
  QueuePlanner& planner() { return *planner_; }

 private:
  enum class Stage : std::uint8_t {
    offering,
    exporting,
    mapping,
    trying,
    allocating,
    pairing,
    done
  };

  struct Offer {
    GpuOffer gpu;
    std::uint64_t may_share = 0;
  };

  void begin_stage();
  bool has_stage_ended();
  void allocate_state();
  void map_windows();
  void allocate();
  void lay_out(bool has_windows);
  void fail_stage(const DeviceError& error);

  const Connections& connections_;
  const Group group_ = connections_.group();
  QueueDevice& device_;
  PinnedArena& arena_;

  Stage stage_ = Stage::offering;
  bool has_begun_ = false;
  std::vector<Offer> offers_;
  std::vector<WindowOffer> windows_;
  std::vector<std::byte> failures_;  // By rank, for the current stage.
  std::shared_ptr<std::byte> uploaded_;
  std::optional<WindowTrial> trial_;

  std::string obstacle_;
  std::optional<Neighbourhood> near_;
  std::optional<QueuePlanner> planner_;
  KernelMemory memory_;
  const StagingRing* proxy_ring_ = nullptr;
  MessagePairs pairs_;
};

}  // namespace gloo_rocm
