// Measures one direction between two ranks. The sender decides on each step, and the receiver
// follows.
#pragma once

#include <chrono>
#include <cstdint>

#include "benchmarks/check/memory.h"
#include "benchmarks/links/matrix.h"
#include "benchmarks/workload/backend.h"

namespace gloo_rocm::bench {

/// One rank's end. Messages come from the start of the first buffer of `memory`, and go to the
/// start of its second buffer.
struct PairEnd {
  Pairing& pairing;
  const Memory& memory;
  std::uint64_t largest_message = 0;

  /// How long to measure the bandwidth. All steps together take a small multiple of this.
  std::chrono::duration<double> time{};

  /// Whether this is the only pair that the host's TCP counters see.
  bool counts_loss = false;
};

/// The two buffers of `memory`, cut to `bytes`.
std::vector<Buffer> message_buffers(const Memory& memory, std::uint64_t bytes);

/// One measurement of the link to the partner, which calls serve_link(). It checks no data.
Link measure_link(const PairEnd& end);

/// Returns the size of the largest message that has arrived.
std::uint64_t serve_link(const PairEnd& end);

}  // namespace gloo_rocm::bench
