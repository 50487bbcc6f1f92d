#include "benchmarks/statistics.h"

#include <algorithm>
#include <numeric>

namespace gloo_rocm::bench {

namespace {

double bus_factor(Collective call, double ranks) {
  const double others = (ranks - 1) / ranks;
  if (plain_form(call) == Collective::allreduce) return 2 * others;
  return takes_shares(call) ? others : 1;
}

}  // namespace

Times summarize(std::span<float> microseconds) {
  std::ranges::sort(microseconds);
  const std::size_t count = microseconds.size();
  const double total = std::accumulate(microseconds.begin(), microseconds.end(), 0.0);
  return {.median = std::midpoint<double>(microseconds[(count - 1) / 2], microseconds[count / 2]),
          .p99 = microseconds[count - 1 - (count / 100)],
          .mean = total / static_cast<double>(count)};
}

Bandwidth bandwidth(const Workload& work, double microseconds) {
  if (microseconds <= 0) return {};
  const double algorithm = static_cast<double>(work.bytes) / microseconds / 1e3;
  return {.algorithm = algorithm, .bus = algorithm * bus_factor(work.collective, work.ranks)};
}

}  // namespace gloo_rocm::bench
