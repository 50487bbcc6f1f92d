// Broadcasts and reduces, which go down and up the same trees.
//
// A rank passes on each slice while the next arrives, so every broadcast is a pipeline. In a reduce
// only the root has an output, so the other ranks' partial results lie in scratch.

#include <algorithm>
#include <bit>
#include <utility>

#include "gloo_rocm/plan/algorithms.h"
#include "gloo_rocm/plan/patterns.h"

namespace gloo_rocm {
namespace {

// A rank's position in a tree.
struct Node {
  int depth = 0;
  int parent = 0;  // Meaningless for the root.
  std::vector<int> children;
};

Node binary_tree(Group group, int root) {
  // The root is node 1, and node n has the children 2n and 2n + 1.
  const auto number = static_cast<unsigned>(group.at(-root) + 1);
  const auto rank_of = [&](unsigned other) { return group.at(static_cast<int>(other - number)); };
  Node node{std::countr_zero(std::bit_floor(number)), rank_of(number / 2), {}};
  for (const unsigned child : {2 * number, 2 * number + 1}) {
    if (child <= static_cast<unsigned>(group.size)) node.children.push_back(rank_of(child));
  }
  return node;
}

Node chain(Group group, int root) {
  Node node{group.at(-root), group.at(-1), {}};
  if (group.at(1) != root) node.children.push_back(group.at(1));
  return node;
}

// The rank that represents a host: the root, or else the host's first rank.
int leader_of(const Hosts& hosts, int host, int root) {
  return host == hosts.host_of(root) ? root : hosts.ranks_on(host).front();
}

// The node of the leader of `rank`'s host, in a `tree` of leaders.
Node among_leaders(const Hosts& hosts, int rank, int root, Node (*tree)(Group, int)) {
  Node node = tree(hosts.host_group(rank), hosts.host_of(root));
  node.parent = leader_of(hosts, node.parent, root);
  for (int& child : node.children) child = leader_of(hosts, child, root);
  return node;
}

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

// More levels than any binary tree has.
constexpr int kLevels = 32;

// Adds the children's partial results to `own`, and sends the total to the parent. The deepest
// ranks go first.
Plan reduce_up(PlanBuilder plan, const Node& node, Operand own) {
  plan.go_to_round(kLevels - node.depth);
  std::vector<Operand> sources{own};
  for (const int child : node.children) sources.push_back(plan.borrow(child));
  if (node.depth == 0) {
    plan.combine(output(), std::move(sources), /*is_last=*/true);
    return plan.finish();
  }
  if (!node.children.empty()) plan.combine(own = scratch(0), std::move(sources));
  plan.next_round();
  plan.send({node.parent}, own);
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

// One round, in rank order. The root receives P-1 buffers.
Plan star_reduce(const PlanArgs& args) {
  const Group group = args.group;
  PlanBuilder plan({.blocks = 1, .width = group.size - 1});
  if (group.rank == args.root) {
    reduce_from_all(plan, group, {}, output());
  } else {
    plan.send({args.root}, input());
  }
  return plan.finish();
}

// Two rounds: rank r reduces block r in rank order, and sends it to the root. No rank receives as
// much as two buffers.
Plan direct_reduce(const PlanArgs& args) {
  const Group group = args.group;
  const bool is_root = group.rank == args.root;
  const Operand own = is_root ? output({group.rank}) : scratch(0, {group.rank});
  PlanBuilder plan({.blocks = group.size, .width = group.size}, /*own_slots=*/1);
  reduce_own_block(plan, group, own);
  plan.next_round();
  if (is_root) {
    for (const int peer : group.others()) plan.receive(peer, output({peer}));
  } else {
    plan.send({args.root}, own);
  }
  return plan.finish();
}

// log P rounds up a binary tree. Each rank sends one buffer.
Plan tree_reduce(const PlanArgs& args) {
  return reduce_up(PlanBuilder({.blocks = 1, .width = 3}, /*own_slots=*/1),
                   binary_tree(args.group, args.root), input());
}

// One rank per host reduces that host's inputs, and those ranks form the tree.
Plan hierarchical_reduce(const PlanArgs& args) {
  if (args.hierarchy.levels > 0) return multilevel_reduce(args);
  const Hosts& hosts = *args.hosts;
  const int rank = args.group.rank;
  PlanBuilder plan({.blocks = 1, .width = std::max(hosts.most(), 3)}, /*own_slots=*/1);
  const int leader = leader_of(hosts, hosts.host_of(rank), args.root);
  if (rank != leader) {
    plan.send({leader}, input());
    return plan.finish();
  }
  plan.combine(scratch(0), borrow_from(plan, hosts.local_ranks(rank), rank, input()));
  return reduce_up(std::move(plan), among_leaders(hosts, rank, args.root, binary_tree), scratch(0));
}

}  // namespace gloo_rocm
