// Runs all ranks' plans on symbols instead of numbers, and says what is wrong with them.
#pragma once

#include <string>
#include <vector>

#include "gloo_rocm/plan/algorithms.h"

namespace gloo_rocm {

struct Goal {
  Collective collective = Collective::allreduce;
  int root = 0;
  bool is_ordered = false;
};

/// The first fault of `plans`, one per rank, out of place and then in place; empty if there is
/// none.
std::string find_fault(const std::vector<Plan>& plans, Goal goal);

}  // namespace gloo_rocm
