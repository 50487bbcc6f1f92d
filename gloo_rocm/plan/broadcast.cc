// Broadcasts. A rank passes on each slice while the next arrives, so every broadcast is a pipeline.

#include <utility>

#include "gloo_rocm/plan/algorithms.h"
#include "gloo_rocm/plan/patterns.h"

namespace gloo_rocm {
namespace {

Plan broadcast_down(Node node) {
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
Plan direct_broadcast(const PlanArgs& args) {
  const bool is_root = args.group.rank == args.root;
  return broadcast_down(is_root ? Node{0, args.root, args.group.others()} : Node{1, args.root, {}});
}

// log P rounds down a binary tree. No rank sends more than two buffers.
Plan tree_broadcast(const PlanArgs& args) {
  return broadcast_down(binary_tree(args.group, args.root));
}

// P-1 rounds along a chain. No rank sends more than one buffer.
Plan ring_broadcast(const PlanArgs& args) {
  return broadcast_down(chain(args.group, args.root));
}

// A tree or a chain of one rank per host, each of which also sends to its local ranks.
Plan hierarchical_broadcast(const PlanArgs& args) {
  const Hosts& hosts = *args.hosts;
  const int rank = args.group.rank;
  Node node = among_leaders(hosts, rank, args.root,
                            args.hierarchy.algorithm == Algorithm::ring ? chain : binary_tree);
  const int leader = leader_of(hosts, hosts.host_of(rank), args.root);
  if (rank != leader) return broadcast_down({node.depth + 1, leader, {}});
  for (const int peer : hosts.local_peers(rank)) node.children.push_back(peer);
  return broadcast_down(std::move(node));
}

}  // namespace gloo_rocm
