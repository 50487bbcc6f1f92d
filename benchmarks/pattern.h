// The data that ranks start with, and a serial reference for the result. It shares no arithmetic
// with the library's kernels.
#pragma once

#include <cstddef>
#include <cstdint>
#include <vector>

#include "benchmarks/group.h"
#include "benchmarks/workload.h"

namespace gloo_rocm::bench {

/// Buffers repeat after this many elements, so that filling and checking run at the speed of
/// memory. It is prime: a tile that lands in another's place does not match.
inline constexpr std::size_t kPeriod = 4093;

/// The bytes of one period, or of the whole buffer if that is shorter.
using Pattern = std::vector<std::byte>;

/// Non-zero input for the timed calls.
Pattern timed_input(const Workload& work, int rank);

/// How many calls in a row leave timed_input() non-zero, finite and normal. A sum in place
/// multiplies it by the number of ranks each time.
std::uint64_t calls_per_fill(const Workload& work, int ranks);

/// Input for the checked call, for which `promise` allows just one result.
Pattern checked_input(const Workload& work, Promise promise, int rank, int ranks);

/// That result.
Pattern expected_output(const Workload& work, Promise promise, int ranks);

}  // namespace gloo_rocm::bench
