// The workspace for ranks on one host, whose payloads never leave the GPUs.
//
// A rank copies what it sends into an area of its own, and its messages only say where. Readers
// have that area mapped, and one kernel combines from all of them. Only the library's areas are
// ever mapped, so the caller may free its buffers at will, and after a failure no peer can touch
// them.
#pragma once

#include <array>
#include <cstdint>
#include <vector>

#include "gloo_rocm/hip/lanes.h"
#include "gloo_rocm/plan/selection.h"

namespace gloo_rocm {

class SharingWorkspace final : public MappedWorkspace {
 public:
  /// `device` must be the current one.
  explicit SharingWorkspace(int device);

  const std::byte* area() const { return area_.get(); }

  /// Reads what any rank's area starts with, which is the stamp of its ticket.
  std::uint64_t stamp_of(const std::byte* area);

  /// Gives up its memory without freeing it.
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

  // A lane's part of the area has its scratch at the bottom, and what it sends at the top.
  struct Part {
    Offset lowest_sent = 0;
    std::vector<Offset> sent;  // By the index of the transfer in its round, as is the next.
    std::vector<Offset> received;
    bool has_staged = false;
  };

  Extent locate(const Step& step, const Operand& operand) const;
  void stage(const Step& step);
  std::size_t message_bytes(const Step& step, const Operand& operand) const;
  const std::byte* find_payload(const Step& step, std::size_t index) const;

  Lanes lanes_;
  DeviceMemory area_;
  PinnedMemory stamp_;
  IpcHandle ipc_handle_;
  std::array<Part, kMaxLanes> parts_;

  std::vector<const std::byte*> areas_;  // By rank.
  const ScheduledTask* task_ = nullptr;
  std::size_t phase_ = 0;
  std::vector<const std::byte*> sources_;
};

}  // namespace gloo_rocm
