// Positions within a launch of the plan kernel. The host and the kernel walk the steps alike.
#pragma once

#include <cstdint>

#include "gloo_rocm/plan/tiling.h"
#include "gloo_rocm/reduce/arithmetic.h"

namespace gloo_rocm {

static_assert(kMaxLanes == 2);
GLOO_ROCM_KERNEL_INLINE std::uint32_t lane_of(std::uint32_t slice, std::uint32_t lanes) {
  return slice & (lanes - 1);
}

/// One round of one slice. Lanes take turns as in engine/executor.h, whose order the proxy follows.
struct StepCursor {
  std::uint32_t slice;  ///< Counts the slices of one rail.
  std::uint32_t round;  ///< The index of the round's first word.

  /// `next_round` is the index of the word after this round, and `end` that after the last round.
  GLOO_ROCM_KERNEL_INLINE void advance(unsigned lanes, std::uint32_t next_round,
                                       std::uint32_t end) {
    if (lane_of(++slice, lanes) != 0) return;
    round = next_round < end ? next_round : 0;
    if (round != 0) slice -= lanes;
  }
};

/// The part of a launch that one kernel runs. Action i finishes step i - lanes, and puts step i.
struct KernelSegment {
  std::uint32_t first_action;
  std::uint32_t end_action;
  StepCursor finishing;
  StepCursor putting;
};

/// What a channel has left to do.
struct ChannelPosition {
  KernelSegment rest;
  std::uint32_t is_half_done;  ///< Of the first of those actions.
};

}  // namespace gloo_rocm
