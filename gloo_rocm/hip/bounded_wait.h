// The only loop in which a kernel waits. It ends when the host says so, or has fallen silent.
#pragma once

#include <cstdint>

#include "gloo_rocm/core/queue_memory.h"
#include "gloo_rocm/hip/block_kernels.h"

namespace gloo_rocm {

/// Polls until `has_come`. A wait that lasts calls `on_check` with the host's heartbeat now and
/// then, and fails if that returns false. The bound counts polls, so it needs no clock, and time in
/// which the GPU ran another process does not count.
template <class Block, class HasCome, class OnCheck>
GLOO_ROCM_DEVICE KernelFailure bounded_wait(const FailureArguments& failure, HasCome has_come,
                                            OnCheck on_check) {
  // The blocks' reads of the heartbeat cross the bus one after the other, and delay their polls. So
  // all but the first block read it seldom, and at different times.
  constexpr unsigned kPollsWithoutPause = Block::kPollsPerCheck / 4;
  const std::uint32_t polls_per_check = Block::kPollsPerCheck * (Block::channel() == 0 ? 1 : 16);
  std::uint32_t polls_left = polls_per_check + Block::kPollsPerCheck / 8 * Block::channel();
  std::uint32_t last_heartbeat = 0;
  std::uint32_t silent_polls = 0;
  GLOO_ROCM_KEEP_LOOP
  for (unsigned eager_polls = kPollsWithoutPause; !has_come();) {
    if (failure.yields) [[unlikely]] {
      if (silent_polls++ == failure.patience) return KernelFailure::yielded;
      continue;
    }
    if (eager_polls > 0) [[likely]] {
      --eager_polls;
      continue;
    }
    Block::pause();
    if (--polls_left > 0) continue;
    polls_left = polls_per_check;
    const std::uint32_t heartbeat = Block::poll(&failure.control->heartbeat);
    if (heartbeat == QueueControl::kAbort) return KernelFailure::aborted;
    silent_polls = heartbeat == last_heartbeat ? silent_polls + polls_per_check : 0;
    last_heartbeat = heartbeat;
    if (silent_polls > failure.patience) return KernelFailure::host_is_silent;
    // The host may conclude that what a rank wrote before this heartbeat has not been enough.
    if (has_come()) break;
    if (!on_check(heartbeat)) return KernelFailure::aborted;
  }
  Block::after_poll();
  return KernelFailure::none;
}

/// Makes all later kernels fail. Returns whether this is the first failure, which alone is
/// reported.
template <class Block>
GLOO_ROCM_DEVICE bool mark_failed(QueueState& state) {
  return Block::read(&state.has_failed) == 0 && Block::add(&state.has_failed, 1) == 0;
}

template <class Block>
GLOO_ROCM_DEVICE void report(const FailureArguments& failure, KernelFailure cause) {
  Block::signal(&failure.control->failure, static_cast<std::uint32_t>(cause));
}

}  // namespace gloo_rocm
