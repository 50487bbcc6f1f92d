// The figures in a row, from the times of its calls.
#pragma once

#include <span>

#include "benchmarks/workload.h"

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

}  // namespace gloo_rocm::bench
