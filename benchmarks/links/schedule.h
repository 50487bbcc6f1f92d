// Which pairs are measured at the same time. A node is a rank that takes part, numbered from 0.
#pragma once

#include <set>
#include <utility>
#include <vector>

namespace gloo_rocm::bench {

/// The lower node comes first.
using NodePair = std::pair<int, int>;

/// Pairs that have no node in common.
using Round = std::vector<NodePair>;

/// A round-robin tournament: every pair once, in `nodes` - 1 rounds, or one more if that is even.
std::vector<Round> schedule_all(int nodes);

/// The same without the pairs that are not `wanted`, and without empty rounds.
std::vector<Round> schedule_only(int nodes, const std::set<NodePair>& wanted);

}  // namespace gloo_rocm::bench
