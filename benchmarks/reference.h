// The result that a call should give, worked out serially. It shares no arithmetic with the
// library's kernels.
#pragma once

#include <cstddef>

#include "benchmarks/group.h"
#include "benchmarks/operands.h"
#include "benchmarks/pattern.h"
#include "benchmarks/workload.h"

namespace gloo_rocm::bench {

/// What `piece` holds after the checked call.
Pattern expected_output(const Workload& work, Promise promise, const Piece& piece);

/// The user's function of `--op custom`. It works on bytes, so it suits every type, and any order
/// but that of the ranks gives another result.
void triple_and_add(void* total, const void* next, std::size_t bytes);

}  // namespace gloo_rocm::bench
