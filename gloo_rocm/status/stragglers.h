// Finds the ranks that the others keep waiting for.
//
// In a ring or a tree, most ranks wait for a neighbour that is itself waiting. So a rank is to
// blame only for the time by which another rank's waiting for it exceeds its own waiting.
#pragma once

#include <map>
#include <vector>

#include "gloo_rocm/status.h"
#include "gloo_rocm/status/wait_times.h"

namespace gloo_rocm {

/// `waits` has the ranks that have answered.
std::vector<Straggler> find_stragglers(const std::map<int, RecentWaits>& waits);

}  // namespace gloo_rocm
