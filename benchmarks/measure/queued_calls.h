// Runs a workload whose calls are queued on a stream, directly or as the replays of a graph.
//
// Ranks that are threads may share a GPU, where one rank's kernel waits for another's. Making or
// destroying a graph, like allocating memory, may wait for every stream of the process. If a rank
// did that before it had queued its own call, the ranks would deadlock. So those steps come between
// two barriers on the host, while all streams are idle.
#pragma once

#include <functional>
#include <span>
#include <vector>

#include "benchmarks/check/memory.h"
#include "benchmarks/workload/backend.h"
#include "benchmarks/workload/operands.h"
#include "benchmarks/workload/workload.h"

namespace gloo_rocm::bench {

/// All ranks construct it and call each method together. They must meet at a barrier before they
/// destroy it.
class QueuedCalls {
 public:
  /// Runs one call outside any graph, so that the library's set-up is neither timed nor captured.
  /// The `operands` lie in `memory`, which is on a GPU.
  QueuedCalls(Backend& backend, const Memory& memory, const Workload& work,
              std::span<const Operands> operands);

  /// Describes that first call, since the library does not see a replay.
  const AlgorithmInfo& algorithm() const { return algorithm_; }

  /// Both return once the calls have ended on the GPU.
  void run_one() const;
  void run_batch() const;

  /// The microseconds that the host took to queue each of some calls while its stream was busy.
  /// Empty except on rank 0 of a group that has other ranks.
  std::vector<float> time_queueing() const;

 private:
  void finish() const;

  Backend& backend_;
  Gpu gpu_;
  Workload work_;
  AlgorithmInfo algorithm_;
  std::function<void()> queue_barrier_;
  std::function<void()> queue_one_;
  std::function<void()> queue_batch_;
};

}  // namespace gloo_rocm::bench
