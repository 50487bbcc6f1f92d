// Times and checks one workload, and computes the figures of its row. This code measures gloo_rocm
// and the libraries that it is compared with.
#pragma once

#include <chrono>
#include <cstdint>
#include <functional>
#include <optional>
#include <span>
#include <string>
#include <vector>

#include "benchmarks/check/memory.h"
#include "benchmarks/workload/backend.h"
#include "benchmarks/workload/workload.h"

namespace gloo_rocm::bench {

/// Microseconds per call.
struct Times {
  double median = 0;
  double p99 = 0;  ///< The least time that 99% of the calls did not exceed.
  double mean = 0;
};

/// Gigabytes (10^9) per second.
struct Bandwidth {
  double algorithm = 0;  ///< The buffer's size over the time.
  double bus = 0;        ///< What the busiest link must carry at least, over the time.
};

/// Sorts `microseconds`, which must not be empty.
Times summarize(std::span<float> microseconds);

Bandwidth bandwidth(const Workload& work, double microseconds);

/// The result of one workload. Each figure is the worst of all ranks.
struct Row {
  Workload work;
  std::string algorithm;
  std::uint64_t iterations = 0;
  Times times;
  Bandwidth bandwidth;

  /// Unset if the result was not checked.
  std::optional<std::uint64_t> wrong;

  /// The host's median microseconds to queue a call on a busy stream. Unset if not measured.
  std::optional<double> queue_time{};

  /// The first of the ranks with the greatest mean.
  int slowest_rank = 0;

  /// Each rank's own times. Only rank 0 keeps them, since they count as the library's memory.
  std::vector<Times> rank_times{};
};

class Runner {
 public:
  Runner(Backend& backend, const RunLength& length, Memory memory);

  /// All ranks call this together.
  Row measure(Workload work);

  /// The algorithm of the calls that were timed last.
  const AlgorithmInfo& algorithm() const { return algorithm_; }

 private:
  using Call = std::function<void()>;

  std::uint64_t time_calls(const Workload& work, std::span<const Operands> operands,
                           const Call& call, std::optional<std::uint64_t> iterations);

  Backend& backend_;
  RunLength length_;
  Memory memory_;
  std::vector<float> microseconds_;
  AlgorithmInfo algorithm_;
};

}  // namespace gloo_rocm::bench
