// From the times of a collective's algorithms to the rules of a tuning file.
#pragma once

#include <cstdint>
#include <map>
#include <span>
#include <vector>

#include "gloo_rocm/options.h"

namespace gloo_rocm::bench {

/// The algorithms that were tried at one size.
struct Trial {
  std::uint64_t bytes = 0;                             ///< Of the buffer, or of one share.
  Algorithm default_algorithm = Algorithm::automatic;  ///< The library's own choice.
  std::map<Algorithm, double> microseconds{};

  Algorithm fastest() const;

  /// The fastest algorithm, if it beats the default by more than noise would. Otherwise
  /// `automatic`.
  Algorithm winner() const;
};

/// Whether an algorithm is much slower than the fastest and the gap is growing, so that larger
/// sizes need not try the algorithm.
bool can_be_dropped(Algorithm algorithm, const Trial& smaller, const Trial& larger);

struct SwitchPoint {
  std::uint64_t from = 0;
  Algorithm algorithm = Algorithm::automatic;

  bool operator==(const SwitchPoint&) const = default;
};

/// `trials` ascend in size. Each trial stands for the sizes that are nearer to it than to any other
/// trial, by ratio. For sizes far from every trial, the choice stays the library's.
std::vector<SwitchPoint> switch_points_of(std::span<const Trial> trials);

}  // namespace gloo_rocm::bench
