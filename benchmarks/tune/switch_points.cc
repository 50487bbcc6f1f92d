#include "benchmarks/tune/switch_points.h"

#include <algorithm>
#include <cmath>

namespace gloo_rocm::bench {

namespace {

// Below this, a call's time hardly depends on its size.
constexpr std::uint64_t kTiny = 64;

double slowdown_of(Algorithm algorithm, const Trial& trial) {
  return trial.microseconds.at(algorithm) / trial.microseconds.at(trial.fastest());
}

std::uint64_t halfway(std::uint64_t smaller, std::uint64_t larger) {
  const double mean = std::sqrt(static_cast<double>(smaller) * static_cast<double>(larger));
  return std::clamp(static_cast<std::uint64_t>(mean), smaller + 1, larger);
}

}  // namespace

Algorithm Trial::fastest() const {
  return std::ranges::min_element(microseconds, {}, [](const auto& time) { return time.second; })
      ->first;
}

Algorithm Trial::winner() const {
  return slowdown_of(default_algorithm, *this) > 1.1 ? fastest() : Algorithm::automatic;
}

bool can_be_dropped(Algorithm algorithm, const Trial& smaller, const Trial& larger) {
  return larger.bytes >= 64 << 10 && smaller.microseconds.contains(algorithm) &&
         slowdown_of(algorithm, larger) > std::max(4.0, 1.2 * slowdown_of(algorithm, smaller));
}

std::vector<SwitchPoint> switch_points_of(std::span<const Trial> trials) {
  std::vector<SwitchPoint> points;
  const auto add = [&points](std::uint64_t from, Algorithm algorithm) {
    if (algorithm != (points.empty() ? Algorithm::automatic : points.back().algorithm))
      points.push_back({from, algorithm});
  };
  for (std::size_t i = 0; i < trials.size(); ++i) {
    const std::uint64_t bytes = trials[i].bytes;
    const std::uint64_t least = bytes <= kTiny ? 0 : bytes / 2;
    add(i == 0 ? least : halfway(trials[i - 1].bytes, bytes), trials[i].winner());
  }
  if (!trials.empty()) add(2 * trials.back().bytes + 1, Algorithm::automatic);
  return points;
}

}  // namespace gloo_rocm::bench
