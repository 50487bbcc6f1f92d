// The data that ranks start with, and the result that a call should give. The result is computed
// serially, and shares no arithmetic with the library's kernels.
#pragma once

#include <cstddef>
#include <cstdint>
#include <vector>

#include "benchmarks/workload/backend.h"
#include "benchmarks/workload/operands.h"
#include "benchmarks/workload/workload.h"

namespace gloo_rocm::bench {

/// Buffers repeat after this many elements, so that filling and checking run at the speed of
/// memory. The period is prime, so a tile that lands in the wrong place does not match.
inline constexpr std::size_t kPeriod = 4093;

/// The bytes of one period, or of the whole buffer if that is shorter.
using Pattern = std::vector<std::byte>;

inline Pattern inverted(Pattern pattern) {
  for (std::byte& byte : pattern) byte = ~byte;
  return pattern;
}

/// Non-zero input for the timed calls.
Pattern timed_input(const Workload& work, int rank);

/// How many calls in a row leave timed_input() non-zero, finite and normal. A sum in place
/// multiplies the data by the number of sources in each call, and a scaled sum by its factor as
/// well.
std::uint64_t calls_per_fill(const Workload& work);

/// The data of a segment's source in the checked call, for which `guarantee` allows just one
/// result.
Pattern checked_input(const Workload& work, Guarantee guarantee, const Segment& segment);

/// What `segment` holds after the checked call.
Pattern expected_output(const Workload& work, Guarantee guarantee, const Segment& segment);

/// The operator of `--op custom`. It works on bytes, so it suits every type, and any order but rank
/// order gives another result. It is inline so that it is optimized with the timed code.
inline void triple_and_add(void* total, const void* next, std::size_t bytes) {
  auto* left = static_cast<std::uint8_t*>(total);
  const auto* right = static_cast<const std::uint8_t*>(next);
  for (std::size_t i = 0; i < bytes; ++i)
    left[i] = static_cast<std::uint8_t>((3 * left[i]) + right[i]);
}

}  // namespace gloo_rocm::bench
