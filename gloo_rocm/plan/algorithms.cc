#include "gloo_rocm/plan/algorithms.h"

#include <algorithm>
#include <utility>

namespace gloo_rocm {
namespace {

using enum Algorithm;
constexpr bool kEqualShares = true;

constexpr auto kEntries = std::to_array<AlgorithmEntry>({
    {Collective::allreduce, all_pairs, all_pairs_allreduce},
    {Collective::allreduce, star, star_allreduce},
    {Collective::allreduce, bruck, bruck_allreduce},
    {Collective::allreduce, relay, relay_allreduce},
    {Collective::allreduce, direct, direct_allreduce},
    {Collective::allreduce, recursive_doubling, recursive_doubling_allreduce, Order::any},
    {Collective::allreduce, halving_doubling, halving_doubling_allreduce, Order::any},
    {Collective::allreduce, ring, ring_allreduce, Order::any},
    {Collective::allreduce, multilevel, multilevel_allreduce, Order::by_level},
    {Collective::allreduce, hierarchical, hierarchical_allreduce, Order::by_level},

    {Collective::broadcast, direct, direct_broadcast},
    {Collective::broadcast, tree, tree_broadcast},
    {Collective::broadcast, ring, ring_broadcast},
    {Collective::broadcast, hierarchical, hierarchical_broadcast},

    {Collective::reduce, star, star_reduce},
    {Collective::reduce, direct, direct_reduce},
    {Collective::reduce, tree, tree_reduce, Order::any},
    {Collective::reduce, multilevel, multilevel_reduce, Order::by_level},
    {Collective::reduce, hierarchical, hierarchical_reduce, Order::by_level},

    // A barrier is an allreduce of no bytes: no rank can finish before all ranks have sent.
    {Collective::barrier, all_pairs, all_pairs_allreduce},
    {Collective::barrier, star, star_allreduce},
    {Collective::barrier, bruck, bruck_allreduce},
    {Collective::barrier, recursive_doubling, recursive_doubling_allreduce, Order::any},
    {Collective::barrier, hierarchical, hierarchical_allreduce, Order::by_level},

    {Collective::allgather, direct, direct_allgather},
    {Collective::allgather, bruck, bruck_allgather, Order::by_rank, kEqualShares},
    {Collective::allgather, ring, ring_allgather},
    {Collective::allgather, hierarchical, hierarchical_allgather},

    {Collective::reduce_scatter, direct, direct_reduce_scatter},
    {Collective::reduce_scatter, relay, relay_reduce_scatter, Order::by_rank, kEqualShares},
    {Collective::reduce_scatter, bruck, bruck_reduce_scatter, Order::any, kEqualShares},
    {Collective::reduce_scatter, ring, ring_reduce_scatter, Order::any},
    {Collective::reduce_scatter, multilevel, multilevel_reduce_scatter, Order::by_level},
    {Collective::reduce_scatter, hierarchical, hierarchical_reduce_scatter, Order::by_level},

    {Collective::all_to_all, direct, direct_all_to_all},
    {Collective::all_to_all, bruck, bruck_all_to_all, Order::by_rank, kEqualShares},

    {Collective::gather, direct, direct_gather},
    {Collective::gather, tree, tree_gather, Order::by_rank, kEqualShares},
    {Collective::scatter, direct, direct_scatter},
    {Collective::scatter, tree, tree_scatter, Order::by_rank, kEqualShares},
});

}  // namespace

std::span<const AlgorithmEntry> algorithm_entries() {
  return kEntries;
}

const AlgorithmEntry* find_algorithm(Collective collective, Algorithm algorithm) {
  for (const AlgorithmEntry& entry : kEntries) {
    if (entry.collective == collective && entry.algorithm == algorithm) return &entry;
  }
  return nullptr;
}

Plan make_plan(const AlgorithmEntry& entry, PlanArgs args) {
  if (entry.algorithm != hierarchical) args.hosts = nullptr;
  if (args.group.size > 1) return entry.build(args);
  const bool reduces = has_operator(entry.collective) || entry.collective == Collective::barrier;
  return reduces ? fold_shares(1, /*fetches=*/false) : copy_shares(1);
}

Plan copy_shares(int count) {
  PlanBuilder plan({.blocks = count});
  for (int share = 0; share < count; ++share) plan.copy(output({share}), input({share}));
  return plan.finish();
}

Plan fold_shares(int count, bool fetches) {
  PlanBuilder plan({.blocks = count, .width = std::max(count - 1, 1)});
  std::vector<Operand> sources{input({0})};
  for (int share = 1; share < count; ++share) {
    if (fetches) plan.copy(bundle(share - 1), input({share}));
    sources.push_back(fetches ? bundle(share - 1) : input({share}));
  }
  plan.reduce(output({0}), std::move(sources));
  return plan.finish();
}

}  // namespace gloo_rocm
