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
  std::uint64_t bytes = 0;                 ///< Of the buffer, or of one share.
  Algorithm usual = Algorithm::automatic;  ///< The library's own choice.
  std::map<Algorithm, double> microseconds{};

  Algorithm fastest() const;

  /// The fastest, if it beats the usual one by more than noise would. Otherwise `automatic`.
  Algorithm winner() const;
};

/// Whether an algorithm is far behind and still losing ground, so that larger sizes can do without.
bool is_beaten(Algorithm algorithm, const Trial& smaller, const Trial& larger);

struct SwitchPoint {
  std::uint64_t from = 0;
  Algorithm algorithm = Algorithm::automatic;

  bool operator==(const SwitchPoint&) const = default;
};

/// Each of the trials, which ascend in size, stands for the sizes that are nearer to it than to
/// another, by ratio. Far from all of them, the choice stays the library's.
std::vector<SwitchPoint> switch_points_of(std::span<const Trial> trials);

}  // namespace gloo_rocm::bench
