// The algorithms, each a pure function from a rank's place in its group to that rank's plan.
#pragma once

#include <cstdint>
#include <span>
#include <string_view>

#include "gloo_rocm/options.h"
#include "gloo_rocm/plan/plan.h"

namespace gloo_rocm {

enum class Collective : std::uint8_t { allreduce, broadcast };

std::string_view name_of(Collective collective);

/// One way to run one collective.
struct Recipe {
  Collective collective;
  Algorithm algorithm;

  /// Whether each result comes from one combine of all inputs in rank order, if from any.
  bool is_ordered;

  Plan (*build)(Group group, int root);
};

/// All that there are.
std::span<const Recipe> recipes();

/// Null if `algorithm` is not one for `collective`.
const Recipe* find_recipe(Collective collective, Algorithm algorithm);

// ordered_allreduce.cc
Plan all_pairs_allreduce(Group group);
Plan star_allreduce(Group group);
Plan bruck_allreduce(Group group);
Plan direct_allreduce(Group group);

// pairwise_allreduce.cc
Plan recursive_doubling_allreduce(Group group);
Plan halving_doubling_allreduce(Group group);
Plan ring_allreduce(Group group);

// broadcast.cc
Plan direct_broadcast(Group group, int root);
Plan tree_broadcast(Group group, int root);
Plan ring_broadcast(Group group, int root);

}  // namespace gloo_rocm
