// The workspace for ranks on one host, whose payloads never leave the GPUs.
//
// A rank copies what it sends into its own area of GPU memory, and its messages carry only offsets.
// The peers map that area through IPC, and one kernel combines from all the areas. The caller's
// buffers are never mapped, so the caller may free them, and no peer touches them after a failure.
#pragma once

#include <array>
#include <cstdint>
#include <vector>

#include "gloo_rocm/hip/lane_streams.h"
#include "gloo_rocm/plan/selection.h"

namespace gloo_rocm {

class IpcWorkspace final : public MappedWorkspace {
 public:
  /// `device` must be the thread's current GPU.
  explicit IpcWorkspace(int device);

  const std::byte* area() const { return area_.get(); }

  /// Reads the stamp at the start of any rank's area, to compare with that rank's IpcHandle.
  std::uint64_t stamp_of(const std::byte* area);

  /// Gives up the memory without freeing it.
  void leak();

  const IpcHandle& ipc_handle() const override { return ipc_handle_; }
  void set_peer_areas(std::vector<const std::byte*> areas) override { areas_ = std::move(areas); }
  std::byte* bucket() override { return lanes_.bucket(); }

  void begin(const ScheduledTask& task) override;
  bool prepare(const Step& step) override;
  Outgoing outgoing(const Step& step, const Schedule::Send& send) override;
  Incoming incoming(const Step& step, const Schedule::Receive& receive) override;
  void combine(const Step& step, std::span<const Incoming> received) override;
  bool is_finished() override { return lanes_.are_idle(); }
  void abandon() noexcept override;

 private:
  using Offset = std::uint64_t;  // Within an area.

  // A lane's part of the area has scratch at the bottom, and outgoing payloads at the top.
  struct LaneArea {
    Offset lowest_sent = 0;
    std::vector<Offset> sent;      // By the index of the send in its round.
    std::vector<Offset> received;  // By the index of the receive.
    bool has_staged = false;
  };

  Extent locate(const Step& step, const Operand& operand) const;
  void stage(const Step& step);
  std::size_t message_bytes(const Step& step, const Operand& operand) const;
  const std::byte* find_payload(const Step& step, std::size_t index) const;

  LaneStreams lanes_;
  DeviceMemory area_;
  PinnedMemory stamp_;
  IpcHandle ipc_handle_;
  std::array<LaneArea, kMaxLanes> lane_areas_;

  std::vector<const std::byte*> areas_;  // By rank.
  const ScheduledTask* task_ = nullptr;
  std::size_t misalignment_ = 0;
  std::vector<const std::byte*> sources_;
};

}  // namespace gloo_rocm
