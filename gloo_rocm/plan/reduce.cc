// Reductions to one rank. The other ranks have no output, so their partial results lie in scratch.

#include <algorithm>
#include <utility>

#include "gloo_rocm/plan/algorithms.h"
#include "gloo_rocm/plan/patterns.h"

namespace gloo_rocm {
namespace {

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
  if (args.hierarchy.levels > 0) return reduce_by_levels(args, args.hosts);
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
