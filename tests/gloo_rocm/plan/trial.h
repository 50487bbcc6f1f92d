// Builds an algorithm's plans for a goal, and runs the checker on them.
#pragma once

#include <string>
#include <vector>

#include "tests/gloo_rocm/plan/checker.h"

namespace gloo_rocm {

Plan plan_of(const Goal& goal, int rank);

/// The plans of `ranks`, or of all ranks if `ranks` is empty.
Plans plans_of(const Goal& goal, const std::vector<int>& ranks = {});

/// Some 30 ranks that have much to do with each other: the first and last 6, the root, and up to 8
/// peers each of the root and of the last rank.
std::vector<int> sample_of(const Goal& goal);

/// The first fault of those ranks' plans out of place, in place and, in an all-to-all, with some
/// ranks either way. It names the call.
std::string check_goal(Goal goal, const std::vector<int>& ranks = {});

/// The same for all ranks, but only for what they do with the first, the last and two other blocks.
/// It is for allreduces and reduces without bundles.
std::string check_some_blocks(const Goal& goal);

}  // namespace gloo_rocm
