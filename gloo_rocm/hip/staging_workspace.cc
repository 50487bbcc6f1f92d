#include "gloo_rocm/hip/staging_workspace.h"

#include <tuple>
#include <utility>

namespace gloo_rocm {
namespace {

// The CPU combines this many bytes sooner than a kernel can start, above all on a GPU that
// processes time-slice: a kernel waits for a time slice, and a copy does not.
constexpr std::size_t kMaxHostCombineBytes = 32 << 10;

}  // namespace

StagingWorkspace::StagingBuffers::StagingBuffers(std::size_t round_bytes)
    : send_buffer(allocate_pinned(round_bytes)),
      receive_buffer(allocate_pinned(round_bytes)),
      combine_buffer(allocate_pinned(kMaxHostCombineBytes)),
      scratch(allocate_on_device(round_bytes + kBlockAlignment)) {}

// A round has room for two cache lines per rank, and a combine has at most one source per rank.
StagingWorkspace::StagingWorkspace(int device, int lanes, std::size_t round_bytes)
    : lanes_(device, lanes, round_bytes / (2 * kBlockAlignment)) {
  while (std::ssize(buffers_) < lanes) buffers_.emplace_back(round_bytes);
}

void StagingWorkspace::leak() {
  lanes_.leak();
  for (StagingBuffers& buffers : buffers_) {
    for (PinnedMemory* memory :
         {&buffers.send_buffer, &buffers.receive_buffer, &buffers.combine_buffer})
      std::ignore = memory->release();
    std::ignore = buffers.scratch.release();
  }
}

void StagingWorkspace::start_copy(void* to, const void* from, std::size_t bytes) {
  const CurrentDevice current(lanes_.device());
  lanes_[0].copy(to, from, bytes);
  lanes_[0].record();
}

void StagingWorkspace::begin(const ScheduledTask& task) {
  task_ = &task;
  misalignment_ = misalignment_of(*task.layout);
}

Extent StagingWorkspace::locate(const Step& step, const Operand& operand) const {
  return task_->layout->locate(operand, step.slice,
                               buffers_[step.lane].scratch.get() + misalignment_);
}

// An idle lane has also copied the previous step's data out of the receive buffer.
bool StagingWorkspace::prepare(const Step& step) {
  if (!std::exchange(buffers_[step.lane].has_staged, true)) stage(step);
  return lanes_[step.lane].is_idle();
}

void StagingWorkspace::stage(const Step& step) {
  StagingBuffers& buffers = buffers_[step.lane];
  const Extent input = input_to_combine_on_host(step);
  buffers.input_on_host = nullptr;
  if (step.round->sends.empty() && input.bytes == 0) return;

  const CurrentDevice current(lanes_.device());
  LaneStream& lane = lanes_[step.lane];
  int last_place = -1;
  for (const Schedule::Send& send : step.round->sends) {
    if (std::exchange(last_place, send.place) == send.place) continue;
    const Extent source = locate(step, send.source);
    std::byte* place = buffers.send_buffer.get() + send.place * step.slice.block_bytes;
    lane.copy(place, source.data, source.bytes);
    if (input.bytes > 0 && source == input) buffers.input_on_host = place;
  }
  if (input.bytes > 0 && buffers.input_on_host == nullptr) {
    lane.copy(buffers.combine_buffer.get(), input.data, input.bytes);
    buffers.input_on_host = buffers.combine_buffer.get();
  }
  lane.record();
}

// Empty unless the step has one small combine, of this rank's input and borrowed payloads.
Extent StagingWorkspace::input_to_combine_on_host(const Step& step) const {
  if (step.round->combines.size() != 1) return {};
  const Schedule::Combine& combine = step.round->combines.front();
  Extent input;
  for (const auto& [operand, lender] : combine.sources) {
    if (lender >= 0) continue;
    if (operand.area != Area::input || input.data != nullptr) return {};
    input = locate(step, operand);
  }
  const bool is_needless =
      task_->arithmetic.is_copy(combine) && input == locate(step, combine.target);
  return is_needless || input.bytes > kMaxHostCombineBytes ? Extent{} : input;
}

Outgoing StagingWorkspace::outgoing(const Step& step, const Schedule::Send& send) {
  return {buffers_[step.lane].send_buffer.get() + send.place * step.slice.block_bytes,
          locate(step, send.source).bytes};
}

Incoming StagingWorkspace::incoming(const Step& step, const Schedule::Receive& receive) {
  return {buffers_[step.lane].receive_buffer.get() + receive.place * step.slice.block_bytes,
          locate(step, receive.target).bytes};
}

void StagingWorkspace::combine(const Step& step, std::span<const Incoming> received) {
  StagingBuffers& buffers = buffers_[step.lane];
  buffers.has_staged = false;
  if (received.empty() && step.round->combines.empty()) return;

  const CurrentDevice current(lanes_.device());
  LaneStream& lane = lanes_[step.lane];
  const bool is_on_host = buffers.input_on_host != nullptr;
  for (std::size_t i = 0; i < received.size(); ++i) {
    const Schedule::Receive& receive = step.round->receives[i];
    if (is_on_host && receive.borrows) continue;
    lane.copy(locate(step, receive.target).data, received[i].data, received[i].size);
  }
  if (is_on_host) {
    combine_on_host(step, received);
  } else {
    for (const Schedule::Combine& each : step.round->combines) {
      sources_.clear();
      for (const Schedule::Source& source : each.sources)
        sources_.push_back(locate(step, source.operand).data);
      lane.combine(locate(step, each.target), sources_, task_->arithmetic, each);
    }
  }
  lane.record();
}

void StagingWorkspace::combine_on_host(const Step& step, std::span<const Incoming> received) {
  const StagingBuffers& buffers = buffers_[step.lane];
  const Schedule::Combine& combine = step.round->combines.front();
  const Arithmetic& arithmetic = task_->arithmetic;
  const auto [target, bytes] = locate(step, combine.target);
  const std::byte* result = buffers.input_on_host;
  if (!arithmetic.is_copy(combine)) {
    sources_.clear();
    for (const auto& [operand, lender] : combine.sources)
      sources_.push_back(lender >= 0 ? received[lender].data : buffers.input_on_host);
    const auto [op, scaling] = arithmetic.kernel_for(combine);
    task_->find_kernel(arithmetic.type, op)(buffers.combine_buffer.get(), sources_.data(),
                                            static_cast<int>(sources_.size()), bytes, scaling);
    result = buffers.combine_buffer.get();
  }
  lanes_[step.lane].copy(target, result, bytes);
}

void StagingWorkspace::abandon() noexcept {
  lanes_.synchronize();
  for (StagingBuffers& buffers : buffers_) buffers.has_staged = false;
}

}  // namespace gloo_rocm
