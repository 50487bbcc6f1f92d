// Where one call's arguments lie in a rank's buffers, and whose data belongs in each segment of
// those buffers before and after the call.
#pragma once

#include <cstddef>
#include <cstdint>
#include <span>
#include <vector>

#include "benchmarks/workload/workload.h"
#include "gloo_rocm/buffer.h"

namespace gloo_rocm::bench {

/// As a source: the reduction of all sources.
inline constexpr int kReduced = -1;

/// A range of a buffer that holds the data of one source.
struct Segment {
  Buffer buffer;

  /// A rank, or in a reduction of replicas `rank * replicas + replica`.
  int source = 0;

  /// Where the segment starts in the source's data. The phase differs between shares, calls in
  /// flight and groups, so that data which goes astray does not match.
  std::size_t phase = 0;
};

struct Operands {
  Buffer input;
  Buffer output;

  /// The elements in each rank's share. An all-to-all receives as many from a rank as it sends it.
  std::vector<std::uint64_t> counts;

  /// The tensors or the replicas.
  std::vector<Buffer> list;

  std::vector<Segment> inputs;    ///< Before the call.
  std::vector<Segment> expected;  ///< After the call.
};

/// The operands of each call in flight. `memory` holds work.buffers() of work.count() elements.
std::vector<Operands> lay_out(const Workload& work, int job_rank, std::span<const Buffer> memory);

}  // namespace gloo_rocm::bench
