// The workspace for device buffers whose payloads pass through pinned host memory.
#pragma once

#include <vector>

#include "gloo_rocm/hip/lane_streams.h"

namespace gloo_rocm {

class StagingWorkspace final : public PinnedWorkspace {
 public:
  /// Allocates all its memory except the bucket. `device` must be the thread's current GPU.
  StagingWorkspace(int device, int lanes, std::size_t round_bytes);

  /// Gives up the memory without freeing it.
  void leak();

  std::byte* bucket() override { return lanes_.bucket(); }
  std::byte* pinned() override { return buffers_[0].send_buffer.get(); }
  void start_copy(void* to, const void* from, std::size_t bytes) override;

  void begin(const ScheduledTask& task) override;
  bool prepare(const Step& step) override;
  Outgoing outgoing(const Step& step, const Schedule::Send& send) override;
  Incoming incoming(const Step& step, const Schedule::Receive& receive) override;
  void combine(const Step& step, std::span<const Incoming> received) override;
  bool is_finished() override { return lanes_.are_idle(); }
  void abandon() noexcept override;

 private:
  // A lane's memory.
  struct StagingBuffers {
    explicit StagingBuffers(std::size_t round_bytes);

    PinnedMemory send_buffer;
    PinnedMemory receive_buffer;
    PinnedMemory combine_buffer;  // The input and the result of a combine on the host.
    DeviceMemory scratch;

    bool has_staged = false;  // The current step's copies to the host have been queued.

    // Where this rank's input is if the step combines on the host; else null.
    const std::byte* input_on_host = nullptr;
  };

  Extent locate(const Step& step, const Operand& operand) const;
  void stage(const Step& step);
  Extent input_to_combine_on_host(const Step& step) const;
  void combine_on_host(const Step& step, std::span<const Incoming> received);

  LaneStreams lanes_;
  std::vector<StagingBuffers> buffers_;
  const ScheduledTask* task_ = nullptr;
  std::size_t misalignment_ = 0;
  std::vector<const std::byte*> sources_;
};

}  // namespace gloo_rocm
