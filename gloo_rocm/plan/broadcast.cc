// Broadcasts. A rank passes on each slice while the next arrives, so all three are pipelines.

#include <bit>
#include <utility>

#include "gloo_rocm/plan/algorithms.h"

namespace gloo_rocm {
namespace {

// The plan of a rank `depth` hops from the root, in any tree.
Plan relay(int depth, int parent, std::vector<int> children) {
  PlanBuilder plan({});
  if (depth == 0) {
    plan.send(std::move(children), input());
    plan.combine(output(), {input()});
  } else {
    plan.next_round(depth - 1);
    plan.receive(parent, output());
    plan.next_round();
    plan.send(std::move(children), output());
  }
  return plan.finish();
}

}  // namespace

// One round. The root sends P-1 buffers, which in shared memory is one copy.
Plan direct_broadcast(Group group, int root) {
  return group.rank == root ? relay(0, root, group.others()) : relay(1, root, {});
}

// log P rounds down a binary tree. No rank sends more than two buffers.
Plan tree_broadcast(Group group, int root) {
  // The root is node 1, and node n has the children 2n and 2n + 1.
  const auto node = static_cast<unsigned>(group.at(-root) + 1);
  const auto rank_of = [&](unsigned other) { return group.at(static_cast<int>(other - node)); };
  std::vector<int> children;
  for (const unsigned child : {2 * node, 2 * node + 1}) {
    if (child <= static_cast<unsigned>(group.size)) children.push_back(rank_of(child));
  }
  const int depth = std::countr_zero(std::bit_floor(node));
  return relay(depth, rank_of(node / 2), std::move(children));
}

// P-1 rounds along a chain. No rank sends more than one buffer.
Plan ring_broadcast(Group group, int root) {
  const int next = group.at(1);
  return relay(group.at(-root), group.at(-1),
               next == root ? std::vector<int>{} : std::vector{next});
}

}  // namespace gloo_rocm
