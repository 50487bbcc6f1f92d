// A process's rank and the size of its group, from the variables that its launcher sets.
#pragma once

#include <optional>

namespace gloo_rocm {

struct Placement {
  int rank = 0;
  int size = 1;
};

/// Takes `rank` and `size` where they are given, and what is missing from one launcher's variables.
/// Throws InvalidArgument unless that yields 0 <= rank < size <= `max_size`.
Placement find_placement(std::optional<int> rank, std::optional<int> size, int max_size);

}  // namespace gloo_rocm
