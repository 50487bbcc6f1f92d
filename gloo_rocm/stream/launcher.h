// Turns a planned task into a kernel's argument, and puts that kernel on a stream.
#pragma once

#include <array>
#include <chrono>
#include <cstdint>
#include <memory>
#include <vector>

#include "gloo_rocm/core/call_header.h"
#include "gloo_rocm/stream/pinned_arena.h"
#include "gloo_rocm/stream/queue_planner.h"

namespace gloo_rocm {

/// What bounds the waits of a call with this timeout, and what fills its output of this type.
FailureArguments failure_arguments(QueueControl* control, std::chrono::milliseconds timeout,
                                   DataType type);

std::uint32_t channels_for_message(std::size_t bytes);

/// For an uncaptured message that the host matches.
MessageArguments message_arguments(const FailureArguments& failure, Mailbox* mailbox, Extent data,
                                   bool is_send);

/// The device memory and the pinned memory that all of a communicator's launches use.
struct KernelMemory {
  QueueState* state = nullptr;
  std::byte* scratch = nullptr;
  std::byte* bucket = nullptr;  ///< For fused calls.
  std::byte* proxy_buffers = nullptr;
  std::byte** unstaged = nullptr;
};

/// For one thread at a time.
class Launcher {
 public:
  /// The arguments must outlive the launcher.
  Launcher(QueueDevice& device, PinnedArena& arena, const Neighbourhood& neighbourhood,
           const KernelMemory& memory)
      : device_(device), arena_(arena), near_(neighbourhood), memory_(memory) {}

  struct Prepared {
    PlanArguments arguments{};             ///< It still needs its `failure`, its `id` and its turn.
    std::shared_ptr<std::byte> far_table;  ///< Keep it for as long as the kernel may run.
  };

  /// `header` has the sequence number of a call that no other call has come before.
  Prepared prepare(const Task& task, const PlannedTask& planned, const CallHeader& header);

  /// One kernel, unless this process takes turns on its GPU. Then each wait for another rank is the
  /// stream's own, between two kernels.
  void launch(PlanArguments& arguments, const Program& program, void* stream);

  /// Fills the input of a task that has a `premultiplication`. Its turn must have come by then.
  void premultiply(const Task& task, void* stream);

  /// Makes `stream` wait until the turn of these arguments has come, with at most one block.
  /// A failure opens the gate at which a stream may wait. If `must_notice_failure`, the kernels
  /// that follow then find the queue failed.
  void await_turn(const PlanArguments& arguments, void* stream, bool must_notice_failure);

 private:
  struct AwaitedGate {
    Gate* gate;
    std::uint32_t count;
  };

  SideArguments add_side(const Side& side);
  void add_gates(const PlanArguments& arguments, const Program& program, StepCursor cursor,
                 std::uint32_t step, bool puts);

  QueueDevice& device_;
  PinnedArena& arena_;
  const Neighbourhood& near_;
  const KernelMemory& memory_;

  // By neighbour: how many of its slots may be full, as far as the launches so far show.
  std::array<std::uint32_t, kMaxNeighbours> full_slots_{};

  // Kept from call to call, for their capacity.
  std::vector<std::uint64_t> words_;
  std::vector<AwaitedGate> gates_;
};

}  // namespace gloo_rocm
