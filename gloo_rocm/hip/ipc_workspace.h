// The workspace for ranks on one host, whose payloads never leave the GPUs.
//
// A rank copies what it sends into its own area of GPU memory, and its messages carry only offsets.
// The peers map that area through IPC, and one kernel combines from all the areas. The caller's
// buffers are never mapped, so the caller may free them, and no peer touches them after a failure.
#pragma once

#include <array>
#include <cstdint>
#include <utility>
#include <vector>

#include "gloo_rocm/hip/peer_memory.h"
#include "gloo_rocm/hip/stream_workspace.h"
#include "gloo_rocm/plan/selection.h"

namespace gloo_rocm {

class IpcWorkspace final : public StreamWorkspace<MappedWorkspace> {
 public:
  /// `device` must be the thread's current GPU. The area gets its stamp by is_finished().
  explicit IpcWorkspace(int device)
      : StreamWorkspace(device, kMaxLanes, kMaxSources, /*upload_bytes=*/0),
        stamps_(own(allocate_pinned(kLargestIpcGroup * sizeof(Stamp)))) {
    auto [area, ipc_handle] = export_area(device, kAreaBytes);
    area_ = own(std::move(area));
    ipc_handle_ = ipc_handle;
    // The address of a borrowed operand may lie beyond the lane's scratch, but is never used.
    for (int lane = 0; lane < kMaxLanes; ++lane) scratch_[lane] = area_ + lane_start(lane);
    store(stamps_, ipc_handle_.stamp);
    lanes_[0].copy_to_own_memory({area_, stamps_, sizeof(Stamp)});
  }

  const std::byte* area() const { return area_; }
  const IpcHandle& ipc_handle() const override { return ipc_handle_; }

  void set_peer_areas(std::vector<const std::byte*> areas) override { areas_ = std::move(areas); }

  void start_reading_stamp(int rank, const std::byte* area) override {
    const DeviceScope scope(device_);
    lanes_[0].copy_to_own_memory({stamps_ + rank * sizeof(Stamp), area, sizeof(Stamp)});
  }
  Stamp stamp_of(int rank) const override { return load<Stamp>(stamps_ + rank * sizeof(Stamp)); }

  void begin(const ScheduledTask& task) override {
    StreamWorkspace::begin(task);
    for (LaneArea& lane_area : lane_areas_) {
      lane_area.sent.resize(task.schedule->most_transfers);
      lane_area.received.resize(task.schedule->most_transfers);
    }
  }

  Outgoing outgoing(const Step& step, const Schedule::Send& send) override {
    const Offset& offset = lane_areas_[step.lane].sent[&send - step.round->sends.data()];
    return {reinterpret_cast<const std::byte*>(&offset), message_bytes(step, send.source)};
  }

  Incoming incoming(const Step& step, const Schedule::Receive& receive) override {
    Offset& offset = lane_areas_[step.lane].received[&receive - step.round->receives.data()];
    return {reinterpret_cast<std::byte*>(&offset), message_bytes(step, receive.target)};
  }

  void combine(const Step& step, std::span<const Incoming> received) override {
    has_staged_[step.lane] = false;
    if (step.round->is_ack || (received.empty() && step.round->combines.empty())) return;

    const DeviceScope scope(device_);
    copies_.clear();
    for (std::size_t i = 0; i < received.size(); ++i) {
      const Schedule::Receive& receive = step.round->receives[i];
      const auto [target, bytes] = locate(step, receive.target);
      if (!receive.borrows && bytes > 0) copies_.push_back({target, find_payload(step, i), bytes});
    }
    lanes_[step.lane].copy(copies_);
    for (const Schedule::Combine& each : step.round->combines) {
      sources_.clear();
      for (const auto& [operand, lender] : each.sources)
        sources_.push_back(lender >= 0 ? find_payload(step, lender) : locate(step, operand).data);
      queue_combine(step, each);
    }
  }

 private:
  using Offset = std::uint64_t;  // Within an area.

  // A lane's part of the area has scratch at the bottom, and outgoing payloads at the top.
  struct LaneArea {
    Offset lowest_sent = 0;
    std::vector<Offset> sent;      // By the index of the send in its round.
    std::vector<Offset> received;  // By the index of the receive.
  };

  // Each lane's part of the area has slack, so that a payload can keep the misalignment of its
  // source. The stamp lies in the slack before the first lane.
  static constexpr std::size_t kSlack = 64 << 10;
  static constexpr std::size_t kLaneBytes = kIpcSliceBytes + kSlack;
  static constexpr std::size_t kAreaBytes = kSlack + kMaxLanes * kLaneBytes;

  static constexpr std::size_t lane_start(int lane) { return kSlack + lane * kLaneBytes; }

  // No call has more than 64 replicas, and a group that uses IPC has fewer ranks.
  static constexpr std::size_t kMaxSources = 64;

  void stage(const Step& step) override {
    LaneArea& lane_area = lane_areas_[step.lane];
    if (step.round == task_->schedule->rounds.data())
      lane_area.lowest_sent = lane_start(step.lane + 1);
    const std::vector<Schedule::Send>& sends = step.round->sends;
    if (sends.empty() || step.round->is_ack) return;

    const DeviceScope scope(device_);
    for (std::size_t i = 0; i < sends.size(); ++i) {
      if (i > 0 && sends[i].place == sends[i - 1].place) {
        lane_area.sent[i] = lane_area.sent[i - 1];
        continue;
      }
      const auto [data, bytes] = locate(step, sends[i].source);
      lane_area.lowest_sent = (lane_area.lowest_sent - bytes - misalignment_of(data)) /
                              kBlockAlignment * kBlockAlignment;
      lane_area.sent[i] = lane_area.lowest_sent + misalignment_of(data);
      lanes_[step.lane].copy_to_own_memory({area_ + lane_area.sent[i], data, bytes});
    }
  }

  // Empty messages are left out of later slices. Unless all ranks have the same slices, an ack must
  // be left out with the transfer that it acknowledges.
  std::size_t message_bytes(const Step& step, const Operand& operand) const {
    const bool is_always_due = step.round->is_ack && !task_->is_pairwise;
    return is_always_due || locate(step, operand).bytes > 0 ? sizeof(Offset) : 0;
  }

  const std::byte* find_payload(const Step& step, std::size_t index) const {
    const Schedule::Receive& receive = step.round->receives[index];
    const std::size_t bytes = locate(step, receive.target).bytes;
    if (bytes == 0) return nullptr;
    const Offset offset = lane_areas_[step.lane].received[index];
    if (areas_[receive.peer] == nullptr || offset > kAreaBytes || bytes > kAreaBytes - offset)
      throw LinkError(receive.peer, "has pointed beyond the GPU memory that it shares");
    return areas_[receive.peer] + offset;
  }

  std::byte* stamps_;  // By rank, in pinned memory.
  std::byte* area_ = nullptr;
  IpcHandle ipc_handle_;
  std::array<LaneArea, kMaxLanes> lane_areas_;
  std::vector<const std::byte*> areas_;  // By rank.
};

}  // namespace gloo_rocm
