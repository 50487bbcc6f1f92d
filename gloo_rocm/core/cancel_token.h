// What a kernel needs in order to ask whether it is cancelled. hip/cancellation.h says why it asks.
#pragma once

#include <cstdint>

namespace gloo_rocm {

/// What the host and one stream's kernels share, in pinned memory. Launches count from 1.
///
/// Each side stores its own word and then loads the other's. So either a kernel sees that it is
/// cancelled, or the host sees that the kernel has started.
struct CancelState {
  std::uint64_t last_cancelled = 0;
  std::uint64_t last_started = 0;
};

/// A part of every kernel's argument.
struct CancelToken {
  std::uint64_t launch;
  CancelState* state;

  /// In device memory: twice the number of the last launch that has asked the host, plus 1 if that
  /// launch is cancelled. It starts as zero.
  std::uint64_t* verdict;
};

}  // namespace gloo_rocm
