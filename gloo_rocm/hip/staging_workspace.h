// The workspace for device buffers whose payloads pass through pinned host memory.
#pragma once

#include <array>
#include <utility>

#include "gloo_rocm/hip/stream_workspace.h"

namespace gloo_rocm {

class StagingWorkspace final : public StreamWorkspace<PinnedWorkspace> {
 public:
  /// Allocates all its memory except the bucket. `device` must be the thread's current GPU.
  /// A round has room for two cache lines per rank, and a combine has at most one source per rank.
  StagingWorkspace(int device, int lanes, std::size_t round_bytes)
      : StreamWorkspace(device, lanes, round_bytes / (2 * kBlockAlignment)) {
    for (int lane = 0; lane < lanes; ++lane) {
      buffers_[lane].send_buffer = own(allocate_pinned(round_bytes));
      buffers_[lane].receive_buffer = own(allocate_pinned(round_bytes));
      buffers_[lane].combine_buffer = own(allocate_pinned(kMaxHostCombineBytes));
      scratch_[lane] = own(allocate_on_device(round_bytes + kBlockAlignment));
    }
  }

  std::byte* pinned() override { return buffers_[0].send_buffer; }

  void start_copy(void* to, const void* from, std::size_t bytes) override {
    const CurrentDevice current(device_);
    lanes_[0].copy(to, from, bytes);
    lanes_[0].record();
  }

  Outgoing outgoing(const Step& step, const Schedule::Send& send) override {
    return {buffers_[step.lane].send_buffer + send.place * step.slice.block_bytes,
            locate(step, send.source).bytes};
  }

  Incoming incoming(const Step& step, const Schedule::Receive& receive) override {
    return {buffers_[step.lane].receive_buffer + receive.place * step.slice.block_bytes,
            locate(step, receive.target).bytes};
  }

  void combine(const Step& step, std::span<const Incoming> received) override {
    has_staged_[step.lane] = false;
    if (received.empty() && step.round->combines.empty()) return;

    const CurrentDevice current(device_);
    LaneStream& lane = lanes_[step.lane];
    const bool is_on_host = buffers_[step.lane].input_on_host != nullptr;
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

 private:
  // The CPU combines this many bytes sooner than a kernel can start, above all on a GPU that
  // processes time-slice: a kernel waits for a time slice, and a copy does not.
  static constexpr std::size_t kMaxHostCombineBytes = 32 << 10;

  // A lane's pinned memory.
  struct StagingBuffers {
    std::byte* send_buffer = nullptr;
    std::byte* receive_buffer = nullptr;
    std::byte* combine_buffer = nullptr;  // The input and the result of a combine on the host.

    // Where this rank's input is if the step combines on the host; else null.
    const std::byte* input_on_host = nullptr;
  };

  void stage(const Step& step) override {
    StagingBuffers& buffers = buffers_[step.lane];
    const Extent input = input_to_combine_on_host(step);
    buffers.input_on_host = nullptr;
    if (step.round->sends.empty() && input.bytes == 0) return;

    const CurrentDevice current(device_);
    LaneStream& lane = lanes_[step.lane];
    int last_place = -1;
    for (const Schedule::Send& send : step.round->sends) {
      if (std::exchange(last_place, send.place) == send.place) continue;
      const Extent source = locate(step, send.source);
      std::byte* place = buffers.send_buffer + send.place * step.slice.block_bytes;
      lane.copy(place, source.data, source.bytes);
      if (input.bytes > 0 && source == input) buffers.input_on_host = place;
    }
    if (input.bytes > 0 && buffers.input_on_host == nullptr) {
      lane.copy(buffers.combine_buffer, input.data, input.bytes);
      buffers.input_on_host = buffers.combine_buffer;
    }
    lane.record();
  }

  // Empty unless the step has one small combine, of this rank's input and borrowed payloads.
  Extent input_to_combine_on_host(const Step& step) const {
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

  void combine_on_host(const Step& step, std::span<const Incoming> received) {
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
      task_->find_kernel(arithmetic.type, op)(buffers.combine_buffer, sources_.data(),
                                              static_cast<int>(sources_.size()), bytes, scaling);
      result = buffers.combine_buffer;
    }
    lanes_[step.lane].copy(target, result, bytes);
  }

  std::array<StagingBuffers, kMaxLanes> buffers_;
};

}  // namespace gloo_rocm
