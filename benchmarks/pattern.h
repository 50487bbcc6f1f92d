// The data that ranks start with.
#pragma once

#include <cstddef>
#include <cstdint>
#include <vector>

#include "benchmarks/group.h"
#include "benchmarks/operands.h"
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
/// multiplies it by the number of sources each time, and a scaled sum by its factor as well.
std::uint64_t calls_per_fill(const Workload& work);

/// The data of a piece's source in the checked call, for which `promise` allows just one result.
Pattern checked_input(const Workload& work, Promise promise, const Piece& piece);

}  // namespace gloo_rocm::bench
