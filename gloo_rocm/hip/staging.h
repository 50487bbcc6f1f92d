// The workspace for device buffers whose payloads pass through pinned host memory.
#pragma once

#include <vector>

#include "gloo_rocm/hip/lanes.h"

namespace gloo_rocm {

class StagingWorkspace final : public PinnedWorkspace {
 public:
  /// Allocates all that it will ever need but the bucket. `device` must be the current one.
  StagingWorkspace(int device, int lanes, std::size_t round_bytes);

  /// Gives up its memory without freeing it.
  void leak();

  std::byte* bucket() override { return lanes_.bucket(); }
  std::byte* pinned() override { return trays_[0].outbox.get(); }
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
  struct Tray {
    explicit Tray(std::size_t round_bytes);

    PinnedMemory outbox;
    PinnedMemory inbox;
    PinnedMemory own;  // The input and the result of a combine on the host.
    DeviceMemory scratch;

    bool has_staged = false;  // What the current step needs on the host is on its way there.

    // Where this rank's input is if the step combines on the host; else null.
    const std::byte* input_on_host = nullptr;
  };

  Extent locate(const Step& step, const Operand& operand) const;
  void stage(const Step& step);
  Extent input_to_combine_on_host(const Step& step) const;
  void combine_on_host(const Step& step, std::span<const Incoming> received);

  Lanes lanes_;
  std::vector<Tray> trays_;
  const ScheduledTask* task_ = nullptr;
  std::size_t phase_ = 0;
  std::vector<const std::byte*> sources_;
};

}  // namespace gloo_rocm
