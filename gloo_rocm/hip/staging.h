// The workspace for device buffers: payloads pass through pinned host memory, and kernels combine.
//
// Each lane has a stream, so one lane's copies and kernels overlap the others' and the network's.
// Nothing that is queued on a stream waits for anything but the work queued before it. All other
// waiting happens on the host, so the scheme holds on a GPU with a single hardware queue.
#pragma once

#include <vector>

#include "gloo_rocm/engine/workspace.h"
#include "gloo_rocm/hip/resources.h"

namespace gloo_rocm {

class StagingWorkspace final : public DeviceWorkspace {
 public:
  /// Allocates all that it will ever need but the bucket. `device` must be the current one.
  StagingWorkspace(int device, int lanes, std::size_t round_bytes);

  /// Gives up its memory without freeing it.
  void leak();

  std::byte* bucket() override;
  std::byte* pinned() override { return lanes_[0].outbox.get(); }
  void start_copy(void* to, const void* from, std::size_t bytes) override;

  void begin(const Job& job) override;
  bool prepare(const Step& step) override;
  Outgoing outgoing(const Step& step, const Schedule::Send& send) override;
  Incoming incoming(const Step& step, const Schedule::Receive& receive) override;
  void combine(const Step& step, std::span<const Incoming> received) override;
  bool is_finished() override;
  void abandon() noexcept override;

 private:
  struct Lane {
    explicit Lane(std::size_t round_bytes);

    std::size_t table_bytes;
    Stream stream;
    Event queued;  // Follows all that is on the stream.
    PinnedMemory outbox;
    PinnedMemory inbox;
    DeviceMemory scratch;
    PinnedMemory host_table;  // The sources of a combine that has too many for a kernel argument.
    DeviceMemory device_table;

    bool has_staged = false;  // The current step's sends are on their way to the outbox.
    bool is_busy = false;     // `queued` has not been seen to happen.

    void copy(void* to, const void* from, std::size_t bytes) const;
    void mark();
    bool is_idle();
  };

  Extent locate(const Step& step, const Operand& operand) const;
  void run(const Step& step, const Schedule::Combine& combine, std::size_t& tabled);

  int device_;
  std::vector<Lane> lanes_;
  DeviceMemory bucket_;
  const Job* job_ = nullptr;
  std::size_t phase_ = 0;
  std::vector<const std::byte*> sources_;
};

}  // namespace gloo_rocm
