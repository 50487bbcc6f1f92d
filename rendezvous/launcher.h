// A process's rank, the size of its group and its job, from the options and from the variables of
// its launchers: torchrun, mpirun, srun, Flux and PALS.
#pragma once

#include <optional>
#include <string>

#include "rendezvous/job_id.h"

namespace gloo_rocm {

struct Placement {
  int rank = 0;
  int size = 1;
  JobId job{};

  /// The random key of the launcher that has named the job, if its size is the group's, or empty.
  std::string launcher_key{};

  /// If it is unclear which of two disagreeing launchers is the innermost: text for an error.
  std::string ambiguity{};
};

/// Takes `rank`, `size` and `job` where they are given, and what is missing from the launchers.
/// Throws InvalidArgument unless that yields 0 <= rank < size <= `max_size`.
Placement find_placement(std::optional<int> rank, std::optional<int> size,
                         const std::optional<std::string>& job, int max_size);

}  // namespace gloo_rocm
