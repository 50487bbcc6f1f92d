// The algorithms, each a pure function from a rank's role in a call to that rank's plan.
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
  allgather,  // From here on, each rank has a share.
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

/// Whether the size of an uneven share is known only to the two ranks that it passes between.
constexpr bool is_pairwise(Collective collective) {
  return collective >= Collective::all_to_all;
}

/// How a hierarchical algorithm goes from host to host, and a multilevel one from rank to rank.
struct Across {
  Algorithm algorithm = Algorithm::automatic;

  /// If this is not 0, a reduction goes up so many levels of teams (levels.h). A team of an
  /// allreduce or a reduce then works as the `algorithm` does: star, direct, or for an allreduce
  /// all_pairs, which is star below the top.
  int levels = 0;

  /// How many ranks of each host lead a part of the buffer. No host may have fewer.
  int shards = 1;

  auto operator<=>(const Across&) const = default;
};

/// All that a plan depends on.
struct Role {
  Group group;
  int root = 0;
  const Hosts* hosts = nullptr;
  Across across{};

  /// Whether an all-to-all overwrites its input. Ranks may differ in this.
  bool is_in_place = false;
};

/// In which order a reduction takes its inputs, from the strictest to the loosest.
enum class Order : std::uint8_t {
  by_rank,   ///< One combine of all inputs, in rank order. Also for what combines nothing.
  by_level,  ///< It can go up a few levels, in combines that count their inputs.
  any,
};

/// One way to run one collective.
struct Recipe {
  Collective collective;
  Algorithm algorithm;
  Plan (*build)(const Role& role);
  Order order = Order::by_rank;
  bool needs_equal_shares = false;
};

/// All that there are.
std::span<const Recipe> recipes();

/// Null if `algorithm` is not one for `collective`.
const Recipe* find_recipe(Collective collective, Algorithm algorithm);

/// The recipe's plan. A rank that is alone has the same one in every algorithm.
Plan make_plan(const Recipe& recipe, const Role& role);

Plan all_pairs_allreduce(const Role& role);
Plan star_allreduce(const Role& role);
Plan bruck_allreduce(const Role& role);
Plan relay_allreduce(const Role& role);
Plan direct_allreduce(const Role& role);
Plan recursive_doubling_allreduce(const Role& role);
Plan halving_doubling_allreduce(const Role& role);
Plan ring_allreduce(const Role& role);
Plan hierarchical_allreduce(const Role& role);

Plan direct_broadcast(const Role& role);
Plan tree_broadcast(const Role& role);
Plan ring_broadcast(const Role& role);
Plan hierarchical_broadcast(const Role& role);

Plan star_reduce(const Role& role);
Plan direct_reduce(const Role& role);
Plan tree_reduce(const Role& role);
Plan hierarchical_reduce(const Role& role);

Plan direct_allgather(const Role& role);
Plan bruck_allgather(const Role& role);
Plan ring_allgather(const Role& role);
Plan hierarchical_allgather(const Role& role);

Plan direct_reduce_scatter(const Role& role);
Plan relay_reduce_scatter(const Role& role);
Plan bruck_reduce_scatter(const Role& role);
Plan ring_reduce_scatter(const Role& role);
Plan hierarchical_reduce_scatter(const Role& role);

Plan direct_all_to_all(const Role& role);
Plan bruck_all_to_all(const Role& role);

Plan direct_gather(const Role& role);
Plan tree_gather(const Role& role);
Plan direct_scatter(const Role& role);
Plan tree_scatter(const Role& role);

/// The multilevel algorithms, or with `hosts` the hierarchical ones whose Across has levels.
Plan allreduce_by_levels(const Role& role, const Hosts* hosts);
Plan reduce_by_levels(const Role& role, const Hosts* hosts);
Plan reduce_scatter_by_levels(const Role& role, const Hosts* hosts);

/// Within one rank: copies each of `count` shares of the input to the same share of the output.
Plan copy_shares(int count);

/// Within one rank: reduces `count` shares of the input, in order, into share 0 of the output. With
/// `fetches` it copies them to scratch first, since one GPU's kernel cannot read another's memory.
Plan fold_shares(int count, bool fetches);

}  // namespace gloo_rocm
