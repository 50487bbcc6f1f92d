// The workspace for device buffers whose payloads pass through pinned host memory.
#pragma once

#include <array>
#include <utility>

#include "gloo_rocm/hip/stream_workspace.h"

namespace gloo_rocm {

class StagingWorkspace final : public StreamWorkspace {
 public:
  /// Allocates all its memory except the bucket. `device` must be the thread's current GPU.
  /// A round has room for two cache lines per rank, and a combine has at most one source per rank.
  StagingWorkspace(int device, int lanes, std::size_t round_bytes)
      : StreamWorkspace(device, lanes, round_bytes / (2 * kBlockAlignment),
                        /*upload_bytes=*/lanes > 1 ? round_bytes : 0),
        ring_(own_ring(2 * round_bytes * lanes)) {
    for (int lane = 0; lane < lanes; ++lane) {
      buffers_[lane].send_buffer = ring_.data + 2 * round_bytes * lane;
      buffers_[lane].receive_buffer = buffers_[lane].send_buffer + round_bytes;
      buffers_[lane].combine_buffer = own(allocate_pinned(kMaxHostCombineBytes));
      scratch_[lane] = own(allocate_on_device(round_bytes + kBlockAlignment));
    }
  }

  const StagingRing& pinned() override { return ring_; }

  void start_download(const std::byte* from, std::size_t bytes) override {
    const DeviceScope scope(device_);
    lanes_[0].copy_to_own_memory({ring_.data, from, bytes});
  }

  void start_upload(std::byte* to, std::size_t bytes) override {
    const DeviceScope scope(device_);
    copies_.assign(1, {to, ring_.data, bytes});
    upload_copies(lanes_[0]);
  }

  Outgoing outgoing(const Step& step, const Schedule::Send& send) override {
    return {buffers_[step.lane].send_buffer + send.place * step.slice.block_bytes,
            locate(step, send.source).bytes, &ring_};
  }

  Incoming incoming(const Step& step, const Schedule::Receive& receive) override {
    return {buffers_[step.lane].receive_buffer + receive.place * step.slice.block_bytes,
            locate(step, receive.target).bytes, /*may_borrow=*/false, &ring_};
  }

  void combine(const Step& step, std::span<const Incoming> received) override {
    has_staged_[step.lane] = false;
    if (received.empty() && step.round->combines.empty()) return;

    const DeviceScope scope(device_);
    LaneStream& lane = lanes_[step.lane];
    const bool is_on_host = buffers_[step.lane].input_on_host != nullptr;
    copies_.clear();
    for (std::size_t i = 0; i < received.size(); ++i) {
      const Schedule::Receive& receive = step.round->receives[i];
      if (is_on_host && receive.borrows) continue;
      const Copy copy{locate(step, receive.target).data, received[i].data, received[i].size};
      receive.target.area == Area::scratch ? lane.copy_to_own_memory(copy)
                                           : copies_.push_back(copy);
    }
    if (is_on_host) copies_.push_back(combine_on_host(step, received));
    upload_copies(lane);
    if (is_on_host) return;
    for (const Schedule::Combine& each : step.round->combines) {
      sources_.clear();
      for (const Schedule::Source& source : each.sources)
        sources_.push_back(locate(step, source.operand).data);
      queue_combine(step, each);
    }
  }

 private:
  // The CPU combines this many bytes sooner than each peer's payload can be uploaded.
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

    const DeviceScope scope(device_);
    LaneStream& lane = lanes_[step.lane];
    int last_place = -1;
    for (const Schedule::Send& send : step.round->sends) {
      if (std::exchange(last_place, send.place) == send.place) continue;
      const Extent source = locate(step, send.source);
      std::byte* place = buffers.send_buffer + send.place * step.slice.block_bytes;
      lane.copy_to_own_memory({place, source.data, source.bytes});
      if (input.bytes > 0 && source == input) buffers.input_on_host = place;
    }
    if (input.bytes > 0 && buffers.input_on_host == nullptr) {
      lane.copy_to_own_memory({buffers.combine_buffer, input.data, input.bytes});
      buffers.input_on_host = buffers.combine_buffer;
    }
  }

  // A workspace with one lane serves small calls, for which one command is faster than two. Its
  // kernel reads the pinned memory in place. Large calls leave the bus to the copy engine.
  void upload_copies(LaneStream& lane) {
    std::erase_if(copies_, [](const Copy& copy) { return copy.bytes == 0; });
    lanes_.size() == 1 ? lane.copy(copies_) : lane.upload(copies_);
  }

  // Empty unless the step receives and has one small combine, of this rank's input and borrowed
  // payloads.
  Extent input_to_combine_on_host(const Step& step) const {
    if (step.round->combines.size() != 1 || step.round->receives.empty()) return {};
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

  // Returns the upload of the result.
  Copy combine_on_host(const Step& step, std::span<const Incoming> received) {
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
    return {target, result, bytes};
  }

  const StagingRing& ring_;  // It holds the send and receive buffers.
  std::array<StagingBuffers, kMaxLanes> buffers_;
};

}  // namespace gloo_rocm
