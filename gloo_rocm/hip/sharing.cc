#include "gloo_rocm/hip/sharing.h"

#include <bit>
#include <cstring>
#include <random>
#include <tuple>
#include <utility>

namespace gloo_rocm {
namespace {

// Each part ends with room for its sends to keep the phase of their sources. The first starts after
// the stamp.
constexpr std::size_t kSlack = 64 << 10;
constexpr std::size_t kPartBytes = kIpcSliceBytes + kSlack;
constexpr std::size_t kAreaBytes = kSlack + kMaxLanes * kPartBytes;

constexpr std::size_t start_of_part(int lane) {
  return kSlack + lane * kPartBytes;
}

// No call has more than 64 replicas, and a group that shares has fewer ranks.
constexpr std::size_t kMostSources = 64;

// Never zero, which stands for no area.
std::uint64_t new_stamp() {
  std::random_device random;
  return std::uint64_t{random()} << 32 | random() | 1;
}

}  // namespace

SharingWorkspace::SharingWorkspace(int device)
    : lanes_(device, kMaxLanes, kMostSources),
      area_(allocate_for_peers(kAreaBytes)),
      stamp_(allocate_pinned(sizeof ipc_handle_.stamp)) {
  hipIpcMemHandle_t handle;
  check(hipIpcGetMemHandle(&handle, area_.get()), "export GPU memory");
  ipc_handle_ = {new_stamp(), std::bit_cast<IpcHandle::Bytes>(handle)};
  std::memcpy(stamp_.get(), &ipc_handle_.stamp, sizeof ipc_handle_.stamp);
  lanes_[0].copy(area_.get(), stamp_.get(), sizeof ipc_handle_.stamp);
  lanes_[0].settle();
}

std::uint64_t SharingWorkspace::stamp_of(const std::byte* area) {
  std::uint64_t stamp = 0;
  lanes_[0].copy(stamp_.get(), area, sizeof stamp);
  lanes_[0].settle();
  std::memcpy(&stamp, stamp_.get(), sizeof stamp);
  return stamp;
}

void SharingWorkspace::leak() {
  lanes_.leak();
  std::ignore = area_.release();
  std::ignore = stamp_.release();
}

void SharingWorkspace::begin(const ScheduledTask& task) {
  task_ = &task;
  phase_ = phase_of(*task.layout);
  for (Part& part : parts_) {
    part.sent.resize(task.schedule->most_transfers);
    part.received.resize(task.schedule->most_transfers);
  }
}

// A loan's address is not used, and may lie beyond the scratch that the tiles leave room for.
Extent SharingWorkspace::locate(const Step& step, const Operand& operand) const {
  return task_->layout->locate(operand, step.slice,
                               area_.get() + start_of_part(step.lane) + phase_);
}

// An idle lane has also finished reading, which is what its next signal says.
bool SharingWorkspace::prepare(const Step& step) {
  if (!std::exchange(parts_[step.lane].has_staged, true)) stage(step);
  return lanes_[step.lane].is_idle();
}

void SharingWorkspace::stage(const Step& step) {
  Part& part = parts_[step.lane];
  if (step.round == task_->schedule->rounds.data()) part.lowest_sent = start_of_part(step.lane + 1);
  const std::vector<Schedule::Send>& sends = step.round->sends;
  if (sends.empty() || step.round->is_ack) return;

  const CurrentDevice current(lanes_.device());
  for (std::size_t i = 0; i < sends.size(); ++i) {
    if (i > 0 && sends[i].place == sends[i - 1].place) {
      part.sent[i] = part.sent[i - 1];
      continue;
    }
    const auto [data, bytes] = locate(step, sends[i].source);
    part.lowest_sent =
        (part.lowest_sent - bytes - phase_of(data)) / kBlockAlignment * kBlockAlignment;
    part.sent[i] = part.lowest_sent + phase_of(data);
    lanes_[step.lane].copy(area_.get() + part.sent[i], data, bytes);
  }
  lanes_[step.lane].mark();
}

// Empty messages are left out of later slices. Unless all ranks have the same slices, signals must
// be left out with the transfers that they are about.
std::size_t SharingWorkspace::message_bytes(const Step& step, const Operand& operand) const {
  const bool is_always_due = step.round->is_ack && !task_->is_pairwise;
  return is_always_due || locate(step, operand).bytes > 0 ? sizeof(Offset) : 0;
}

Outgoing SharingWorkspace::outgoing(const Step& step, const Schedule::Send& send) {
  const Offset& offset = parts_[step.lane].sent[&send - step.round->sends.data()];
  return {reinterpret_cast<const std::byte*>(&offset), message_bytes(step, send.source)};
}

Incoming SharingWorkspace::incoming(const Step& step, const Schedule::Receive& receive) {
  Offset& offset = parts_[step.lane].received[&receive - step.round->receives.data()];
  return {reinterpret_cast<std::byte*>(&offset), message_bytes(step, receive.target)};
}

const std::byte* SharingWorkspace::find_payload(const Step& step, std::size_t index) const {
  const Schedule::Receive& receive = step.round->receives[index];
  const std::size_t bytes = locate(step, receive.target).bytes;
  if (bytes == 0) return nullptr;
  const Offset offset = parts_[step.lane].received[index];
  if (areas_[receive.peer] == nullptr || offset > kAreaBytes || bytes > kAreaBytes - offset)
    throw LinkError(receive.peer, "has pointed beyond the GPU memory that it shares");
  return areas_[receive.peer] + offset;
}

void SharingWorkspace::combine(const Step& step, std::span<const Incoming> received) {
  parts_[step.lane].has_staged = false;
  if (step.round->is_ack || (received.empty() && step.round->combines.empty())) return;

  const CurrentDevice current(lanes_.device());
  Lane& lane = lanes_[step.lane];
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
  lane.mark();
}

void SharingWorkspace::abandon() noexcept {
  lanes_.settle();
  for (Part& part : parts_) part.has_staged = false;
}

}  // namespace gloo_rocm
