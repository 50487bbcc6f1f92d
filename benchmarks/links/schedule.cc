#include "benchmarks/links/schedule.h"

#include <algorithm>

namespace gloo_rocm::bench {

// An odd number of nodes stand in a circle. In each round, one node is the axis, and every other
// node meets its mirror image. The axis meets the node outside the circle, if there is one.
std::vector<Round> schedule_all(int nodes) {
  if (nodes < 2) return {};
  const int circle = nodes % 2 == 0 ? nodes - 1 : nodes;
  std::vector<Round> rounds(circle);
  for (int axis = 0; axis < circle; ++axis) {
    if (circle < nodes) rounds[axis].emplace_back(axis, circle);
    for (int step = 1; step <= circle / 2; ++step) {
      rounds[axis].emplace_back(
          std::minmax({(axis + step) % circle, (axis + circle - step) % circle}));
    }
  }
  return rounds;
}

std::vector<Round> schedule_only(int nodes, const std::set<NodePair>& wanted) {
  std::vector<Round> rounds = schedule_all(nodes);
  for (Round& round : rounds) {
    std::erase_if(round, [&wanted](const NodePair& pair) { return !wanted.contains(pair); });
  }
  std::erase(rounds, Round{});
  return rounds;
}

}  // namespace gloo_rocm::bench
