// What the executor needs from a kind of memory: bytes that links can reach, and arithmetic.
#pragma once

#include <cstddef>
#include <span>

#include "gloo_rocm/buffer.h"
#include "gloo_rocm/engine/schedule.h"
#include "gloo_rocm/plan/tiling.h"

namespace gloo_rocm {

/// One call, ready to run.
struct Job {
  const Schedule* schedule = nullptr;
  Tiling tiling;
  ReduceOp op = ReduceOp::sum;
  const ConstBuffer* input = nullptr;
  const Buffer* output = nullptr;

  /// The scratch that one lane needs, a whole number of cache lines.
  std::size_t scratch_bytes() const {
    const std::size_t bytes = schedule->scratch_slots * tiling.slice(0).block_bytes;
    return (bytes + kBlockAlignment - 1) / kBlockAlignment * kBlockAlignment;
  }
};

/// One round of one slice.
struct Step {
  int lane = 0;
  const Schedule::Round* round = nullptr;
  Slice slice;
};

/// Where one lane's operands lie.
struct Areas {
  const std::byte* input = nullptr;
  std::byte* output = nullptr;
  std::byte* scratch = nullptr;

  std::byte* target(const Slice& slice, const Operand& operand) const {
    return (operand.area == Area::scratch ? scratch : output) + slice.offset_of(operand);
  }
  const std::byte* source(const Slice& slice, const Operand& operand) const {
    return operand.area == Area::input ? input + slice.offset_of(operand) : target(slice, operand);
  }
};

/// Runs one job at a time, and never blocks except in abandon(). Each step goes through prepare(),
/// the transfers and combine(). A lane's steps follow each other; those of different lanes overlap.
class Workspace {
 public:
  Workspace() = default;
  Workspace(const Workspace&) = delete;
  Workspace& operator=(const Workspace&) = delete;
  virtual ~Workspace() = default;

  /// The job must stay where it is until is_finished() or abandon().
  virtual void begin(const Job& job) = 0;

  /// Called until it returns true: the step's transfers may then start.
  virtual bool prepare(const Step& step) = 0;

  /// The host memory that a link reads for a send or fills for a receive.
  virtual Outgoing outgoing(const Step& step, const Schedule::Send& send) = 0;
  virtual Incoming incoming(const Step& step, const Schedule::Receive& receive) = 0;

  /// Takes what the step has received and runs its combines. Loans end when this returns.
  virtual void combine(const Step& step, std::span<const Incoming> received) = 0;

  /// Called after the last step until it returns true: the output is then complete.
  virtual bool is_finished() = 0;

  /// After a failure: returns once nothing will touch the job's buffers any more.
  virtual void abandon() noexcept = 0;
};

}  // namespace gloo_rocm
