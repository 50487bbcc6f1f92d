// What the program calls a job and its ranks, for traces, logs and errors. Nothing else depends on
// it, and it is not sent to other ranks.
#pragma once

#include <optional>
#include <string>
#include <vector>

namespace gloo_rocm {

struct GroupLabel {
  /// The global rank of a rank that has joined later, which only that rank knows.
  static constexpr int kUnknown = -1;

  std::optional<int> global_rank(int rank) const {
    if (rank >= std::ssize(global_ranks) || global_ranks[rank] == kUnknown) return std::nullopt;
    return global_ranks[rank];
  }

  std::string name;               ///< Empty if the program has given none.
  std::vector<int> global_ranks;  ///< By rank. It may end early.
};

}  // namespace gloo_rocm
