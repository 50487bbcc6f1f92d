// Kernels whose waves and blocks depend on each other, for the tests of the interpreter's
// scheduler.
#pragma once

#include <cstdint>

#include "gloo_rocm/hip/runtime.h"

namespace gloo_rocm::amd_isa {

/// A block has four or eight waves, depending on the target.
constexpr unsigned kSignallingThreads = 256;

/// Each block reverses its part of `values` and sums it, both through LDS.
struct Reversal {
  std::uint32_t* values;   ///< One for each thread.
  std::uint64_t* total;    ///< Each block adds its sum to this word.
  std::uint32_t* counter;  ///< Each block adds 1 to this word, and the last block clears it.
  std::uint32_t* tickets;  ///< For each block, the value that the block found in `counter`.
};

hipError_t launch_reversal(const Reversal& arguments, unsigned blocks, hipStream_t stream);

/// The blocks of one or more launches form a chain. Each block waits for the flag of the next
/// block, adds that block's row to its own row, and raises its own flag.
struct Chain {
  static constexpr std::uint32_t kDone = 1;
  static constexpr std::uint32_t kTimedOut = 2;

  std::uint32_t* rows;   ///< For each block of the chain, a value for each thread.
  std::uint32_t* flags;  ///< For each block of the chain, 0 and later kDone or kTimedOut.
  unsigned first;        ///< The place in the chain of this launch's first block.
  unsigned max_polls;
};

hipError_t launch_chain(const Chain& arguments, unsigned blocks, hipStream_t stream);

}  // namespace gloo_rocm::amd_isa
