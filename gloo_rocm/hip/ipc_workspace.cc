#include "gloo_rocm/hip/ipc_workspace.h"

#include <bit>
#include <cstring>
#include <random>
#include <tuple>
#include <utility>

namespace gloo_rocm {
namespace {

// Each lane's part of the area has slack, so that a payload can keep the misalignment of its
// source. The stamp lies in the slack before the first lane.
constexpr std::size_t kSlack = 64 << 10;
constexpr std::size_t kLaneBytes = kIpcSliceBytes + kSlack;
constexpr std::size_t kAreaBytes = kSlack + kMaxLanes * kLaneBytes;

constexpr std::size_t lane_start(int lane) {
  return kSlack + lane * kLaneBytes;
}

// No call has more than 64 replicas, and a group that uses IPC has fewer ranks.
constexpr std::size_t kMaxSources = 64;

// Never zero, which stands for no area.
std::uint64_t new_stamp() {
  std::random_device random;
  return std::uint64_t{random()} << 32 | random() | 1;
}

}  // namespace

IpcWorkspace::IpcWorkspace(int device)
    : lanes_(device, kMaxLanes, kMaxSources),
      area_(allocate_for_peers(kAreaBytes)),
      stamp_(allocate_pinned(sizeof ipc_handle_.stamp)) {
  hipIpcMemHandle_t handle;
  check(hipIpcGetMemHandle(&handle, area_.get()), "export GPU memory");
  ipc_handle_ = {new_stamp(), std::bit_cast<IpcHandle::Bytes>(handle)};
  std::memcpy(stamp_.get(), &ipc_handle_.stamp, sizeof ipc_handle_.stamp);
  lanes_[0].copy(area_.get(), stamp_.get(), sizeof ipc_handle_.stamp);
  lanes_[0].synchronize();
}

std::uint64_t IpcWorkspace::stamp_of(const std::byte* area) {
  std::uint64_t stamp = 0;
  lanes_[0].copy(stamp_.get(), area, sizeof stamp);
  lanes_[0].synchronize();
  std::memcpy(&stamp, stamp_.get(), sizeof stamp);
  return stamp;
}

void IpcWorkspace::leak() {
  lanes_.leak();
  std::ignore = area_.release();
  std::ignore = stamp_.release();
}

void IpcWorkspace::begin(const ScheduledTask& task) {
  task_ = &task;
  misalignment_ = misalignment_of(*task.layout);
  for (LaneArea& lane_area : lane_areas_) {
    lane_area.sent.resize(task.schedule->most_transfers);
    lane_area.received.resize(task.schedule->most_transfers);
  }
}

// The address of a borrowed operand may lie beyond the lane's scratch, but is never used.
Extent IpcWorkspace::locate(const Step& step, const Operand& operand) const {
  return task_->layout->locate(operand, step.slice,
                               area_.get() + lane_start(step.lane) + misalignment_);
}

// An idle lane has also finished reading the peers' areas, so its next ack may be sent.
bool IpcWorkspace::prepare(const Step& step) {
  if (!std::exchange(lane_areas_[step.lane].has_staged, true)) stage(step);
  return lanes_[step.lane].is_idle();
}

void IpcWorkspace::stage(const Step& step) {
  LaneArea& lane_area = lane_areas_[step.lane];
  if (step.round == task_->schedule->rounds.data())
    lane_area.lowest_sent = lane_start(step.lane + 1);
  const std::vector<Schedule::Send>& sends = step.round->sends;
  if (sends.empty() || step.round->is_ack) return;

  const CurrentDevice current(lanes_.device());
  for (std::size_t i = 0; i < sends.size(); ++i) {
    if (i > 0 && sends[i].place == sends[i - 1].place) {
      lane_area.sent[i] = lane_area.sent[i - 1];
      continue;
    }
    const auto [data, bytes] = locate(step, sends[i].source);
    lane_area.lowest_sent =
        (lane_area.lowest_sent - bytes - misalignment_of(data)) / kBlockAlignment * kBlockAlignment;
    lane_area.sent[i] = lane_area.lowest_sent + misalignment_of(data);
    lanes_[step.lane].copy(area_.get() + lane_area.sent[i], data, bytes);
  }
  lanes_[step.lane].record();
}

// Empty messages are left out of later slices. Unless all ranks have the same slices, an ack must
// be left out with the transfer that it acknowledges.
std::size_t IpcWorkspace::message_bytes(const Step& step, const Operand& operand) const {
  const bool is_always_due = step.round->is_ack && !task_->is_pairwise;
  return is_always_due || locate(step, operand).bytes > 0 ? sizeof(Offset) : 0;
}

Outgoing IpcWorkspace::outgoing(const Step& step, const Schedule::Send& send) {
  const Offset& offset = lane_areas_[step.lane].sent[&send - step.round->sends.data()];
  return {reinterpret_cast<const std::byte*>(&offset), message_bytes(step, send.source)};
}

Incoming IpcWorkspace::incoming(const Step& step, const Schedule::Receive& receive) {
  Offset& offset = lane_areas_[step.lane].received[&receive - step.round->receives.data()];
  return {reinterpret_cast<std::byte*>(&offset), message_bytes(step, receive.target)};
}

const std::byte* IpcWorkspace::find_payload(const Step& step, std::size_t index) const {
  const Schedule::Receive& receive = step.round->receives[index];
  const std::size_t bytes = locate(step, receive.target).bytes;
  if (bytes == 0) return nullptr;
  const Offset offset = lane_areas_[step.lane].received[index];
  if (areas_[receive.peer] == nullptr || offset > kAreaBytes || bytes > kAreaBytes - offset)
    throw LinkError(receive.peer, "has pointed beyond the GPU memory that it shares");
  return areas_[receive.peer] + offset;
}

void IpcWorkspace::combine(const Step& step, std::span<const Incoming> received) {
  lane_areas_[step.lane].has_staged = false;
  if (step.round->is_ack || (received.empty() && step.round->combines.empty())) return;

  const CurrentDevice current(lanes_.device());
  LaneStream& lane = lanes_[step.lane];
  for (std::size_t i = 0; i < received.size(); ++i) {
    const Schedule::Receive& receive = step.round->receives[i];
    if (receive.borrows) continue;
    const auto [target, bytes] = locate(step, receive.target);
    lane.copy(target, find_payload(step, i), bytes);
  }
  for (const Schedule::Combine& each : step.round->combines) {
    sources_.clear();
    for (const auto& [operand, lender] : each.sources)
      sources_.push_back(lender >= 0 ? find_payload(step, lender) : locate(step, operand).data);
    lane.combine(locate(step, each.target), sources_, task_->arithmetic, each);
  }
  lane.record();
}

void IpcWorkspace::abandon() noexcept {
  lanes_.synchronize();
  for (LaneArea& lane_area : lane_areas_) lane_area.has_staged = false;
}

}  // namespace gloo_rocm
