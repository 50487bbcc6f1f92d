// Broadcasts. A rank passes on each slice while the next arrives, so all of them are pipelines.

#include <utility>

#include "gloo_rocm/plan/algorithms.h"
#include "gloo_rocm/plan/patterns.h"

namespace gloo_rocm {
namespace {

Plan pass_down(Node node) {
  PlanBuilder plan({});
  if (node.depth == 0) {
    plan.send(std::move(node.children), input());
    plan.copy(output(), input());
  } else {
    plan.go_to_round(node.depth - 1);
    plan.receive(node.parent, output());
    plan.next_round();
    plan.send(std::move(node.children), output());
  }
  return plan.finish();
}

}  // namespace

// One round. The root sends P-1 buffers, which in shared memory is one copy.
Plan direct_broadcast(const Role& role) {
  const bool is_root = role.group.rank == role.root;
  return pass_down(is_root ? Node{0, role.root, role.group.others()} : Node{1, role.root, {}});
}

// log P rounds down a binary tree. No rank sends more than two buffers.
Plan tree_broadcast(const Role& role) {
  return pass_down(binary_tree(role.group, role.root));
}

// P-1 rounds along a chain. No rank sends more than one buffer.
Plan ring_broadcast(const Role& role) {
  return pass_down(chain(role.group, role.root));
}

// A tree or a chain of one rank per host, each of which also serves its neighbours.
Plan hierarchical_broadcast(const Role& role) {
  const Hosts& hosts = *role.hosts;
  const int rank = role.group.rank;
  Node node = among_leaders(hosts, rank, role.root,
                            role.across.algorithm == Algorithm::ring ? chain : binary_tree);
  const int leader = leader_of(hosts, hosts.around(rank).rank, role.root);
  if (rank != leader) return pass_down({node.depth + 1, leader, {}});
  for (const int neighbour : hosts.neighbours(rank)) node.children.push_back(neighbour);
  return pass_down(std::move(node));
}

}  // namespace gloo_rocm
