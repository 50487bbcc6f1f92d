// What one row of the benchmark measures, and for how long.
#pragma once

#include <algorithm>
#include <chrono>
#include <cstdint>
#include <optional>

#include "benchmarks/workload/collective.h"
#include "gloo_rocm/types.h"

namespace gloo_rocm::bench {

struct Workload {
  Collective collective = Collective::allreduce;

  /// The longest buffer of a call: all shares or tensors together, but one replica.
  std::uint64_t bytes = 0;

  DataType type = DataType::float32;
  ReduceOp op = ReduceOp::sum;
  double factor = 0.5;  ///< Of a scaled sum.
  int root = 0;
  bool in_place = true;
  int tensors = 16;
  int replicas = 2;
  int messages = 1;  ///< How many times a one_way sends its buffer.

  /// How many asynchronous calls are started before any is waited for; 0 for blocking calls.
  int in_flight = 0;

  /// Whether calls are queued on the rank's stream, and whether they are captured in a graph too.
  bool is_enqueued = false;
  bool is_captured = false;

  /// How many calls are queued before the host waits for the stream; 0 unless they are enqueued.
  int batch = 0;

  /// Rank r of the job is rank r / groups of group r % groups. All groups run at the same time.
  int groups = 1;
  int ranks = 1;  ///< In each group.

  /// The algorithm that the tuner is trying, in place of the command line's.
  std::optional<Algorithm> algorithm{};

  /// Whether a timed barrier follows each call, so that no rank runs ahead.
  bool has_barrier_after = false;

  std::uint64_t count() const { return bytes / size_of(type); }
  bool reduces() const { return takes_op(collective); }

  /// The inputs that a rank gives to a reduction, and that all ranks give.
  int own_sources() const { return takes_replicas(collective) ? replicas : 1; }
  int sources() const { return ranks * own_sources(); }

  /// How many calls in a row each buffer takes part in during one timed iteration.
  int calls_in_turn() const { return std::max(batch, 1); }

  /// Calls in flight share no memory.
  int calls_at_once() const { return std::max(in_flight, 1); }
  int buffers_per_call() const { return in_place ? own_sources() : 2; }
  int buffers() const { return calls_at_once() * buffers_per_call(); }
};

/// How much to run of each workload.
struct RunLength {
  std::uint64_t warmup = 5;

  /// The number of timed calls. If unset, as many calls as fit in `time`.
  std::optional<std::uint64_t> iterations{};
  std::chrono::milliseconds time{200};

  bool check = true;
};

}  // namespace gloo_rocm::bench
