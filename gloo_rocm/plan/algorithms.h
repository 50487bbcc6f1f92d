// The algorithms. Each is a pure function that returns one rank's plan for a call.
#pragma once

#include <array>
#include <compare>
#include <cstdint>
#include <span>
#include <string_view>

#include "gloo_rocm/options.h"
#include "gloo_rocm/plan/hosts.h"
#include "gloo_rocm/plan/plan.h"
#include "support/names.h"

namespace gloo_rocm {

enum class Collective : std::uint8_t {
  allreduce,
  broadcast,
  reduce,
  barrier,
  allgather,  // This and the later collectives have a share for each rank.
  reduce_scatter,
  all_to_all,
  gather,
  scatter,
};

template <>
inline constexpr auto kNames<Collective> =
    std::to_array<std::string_view>({"allreduce", "broadcast", "reduce", "barrier", "allgather",
                                     "reduce_scatter", "all_to_all", "gather", "scatter"});

constexpr bool has_shares(Collective collective) {
  return collective >= Collective::allgather;
}
constexpr bool has_root(Collective collective) {
  return collective == Collective::broadcast || collective == Collective::reduce ||
         collective >= Collective::gather;
}
constexpr bool has_operator(Collective collective) {
  return collective == Collective::allreduce || collective == Collective::reduce ||
         collective == Collective::reduce_scatter;
}

/// Whether the size of an uneven share is known only to the two ranks that it passes between. Such
/// a collective with uneven shares is a "pairwise call".
constexpr bool is_pairwise(Collective collective) {
  return collective >= Collective::all_to_all;
}

/// The most members that a team has, unless the team is a host. A kernel can scale this many
/// sources individually.
inline constexpr int kLargestTeam = 32;

/// The parameters of a hierarchical or a multilevel algorithm.
struct Hierarchy {
  /// The algorithm among hosts. With `levels`, the algorithm within each team instead: star,
  /// direct, or for an allreduce all_pairs, which means star below the top level.
  Algorithm algorithm = Algorithm::automatic;

  /// If not 0, a reduction goes up this many levels of nested teams, not counting the hosts.
  int levels = 0;

  /// The buffer is cut into this many shards, each led by one rank of every host. No host may have
  /// fewer ranks.
  int shards = 1;

  auto operator<=>(const Hierarchy&) const = default;
};

/// Everything that a plan depends on.
struct PlanArgs {
  Group group;
  int root = 0;
  const Hosts* hosts = nullptr;  ///< make_plan() passes them to hierarchical algorithms only.
  Hierarchy hierarchy{};

  /// Whether an all-to-all overwrites its input. Ranks may differ in this.
  bool is_in_place = false;
};

/// In which order a reduction takes its inputs, from the strictest to the loosest.
enum class Order : std::uint8_t {
  by_rank,   ///< One combine of all inputs, in rank order; or no reduction at all.
  by_level,  ///< A few levels of combines, each of which counts its inputs.
  any,
};

/// A row of the table of algorithms: one way to run one collective.
struct AlgorithmEntry {
  Collective collective;
  Algorithm algorithm;
  Plan (*build)(const PlanArgs& args);
  Order order = Order::by_rank;
  bool needs_equal_shares = false;
};

std::span<const AlgorithmEntry> algorithm_entries();

/// Null if `collective` has no such algorithm.
const AlgorithmEntry* find_algorithm(Collective collective, Algorithm algorithm);

/// Calls `entry.build`, except in a group of one rank, whose plan is the same for all algorithms.
Plan make_plan(const AlgorithmEntry& entry, PlanArgs args);

Plan all_pairs_allreduce(const PlanArgs& args);
Plan star_allreduce(const PlanArgs& args);
Plan bruck_allreduce(const PlanArgs& args);
Plan relay_allreduce(const PlanArgs& args);
Plan direct_allreduce(const PlanArgs& args);
Plan recursive_doubling_allreduce(const PlanArgs& args);
Plan halving_doubling_allreduce(const PlanArgs& args);
Plan ring_allreduce(const PlanArgs& args);
Plan multilevel_allreduce(const PlanArgs& args);
Plan hierarchical_allreduce(const PlanArgs& args);

Plan direct_broadcast(const PlanArgs& args);
Plan tree_broadcast(const PlanArgs& args);
Plan ring_broadcast(const PlanArgs& args);
Plan hierarchical_broadcast(const PlanArgs& args);

Plan star_reduce(const PlanArgs& args);
Plan direct_reduce(const PlanArgs& args);
Plan tree_reduce(const PlanArgs& args);
Plan multilevel_reduce(const PlanArgs& args);
Plan hierarchical_reduce(const PlanArgs& args);

Plan direct_allgather(const PlanArgs& args);
Plan bruck_allgather(const PlanArgs& args);
Plan ring_allgather(const PlanArgs& args);
Plan hierarchical_allgather(const PlanArgs& args);

Plan direct_reduce_scatter(const PlanArgs& args);
Plan relay_reduce_scatter(const PlanArgs& args);
Plan bruck_reduce_scatter(const PlanArgs& args);
Plan ring_reduce_scatter(const PlanArgs& args);
Plan multilevel_reduce_scatter(const PlanArgs& args);
Plan hierarchical_reduce_scatter(const PlanArgs& args);

Plan direct_all_to_all(const PlanArgs& args);
Plan bruck_all_to_all(const PlanArgs& args);

Plan direct_gather(const PlanArgs& args);
Plan tree_gather(const PlanArgs& args);
Plan direct_scatter(const PlanArgs& args);
Plan tree_scatter(const PlanArgs& args);

/// Within one rank: copies each of `count` shares of the input to the same share of the output.
Plan copy_shares(int count);

/// Within one rank: reduces `count` shares of the input, in order, into share 0 of the output. With
/// `fetches` it copies them to scratch first, since one GPU's kernel cannot read another's memory.
Plan fold_shares(int count, bool fetches);

}  // namespace gloo_rocm
