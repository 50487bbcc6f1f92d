// What the status says of a rank that enqueues its calls late. All ranks call these together, as
// threads or as processes, and the last rank is the late one.
#pragma once

#include "tests/gloo_rocm/hip/gpu_rank.h"

namespace gloo_rocm {

/// The late rank enqueues its call only once a finding names it.
void expect_absent_rank_named(GpuRank& gpu);

/// The late rank is 20 ms late at every step, until it is the one straggler.
void expect_straggler_named(GpuRank& gpu);

}  // namespace gloo_rocm
