#include "gloo_rocm/plan/algorithms.h"

#include <array>

namespace gloo_rocm {
namespace {

template <Plan (*build)(Group)>
constexpr Recipe allreduce(Algorithm algorithm, bool is_ordered) {
  return {Collective::allreduce, algorithm, is_ordered, [](Group group, int /*root*/) {
            // Alone, every algorithm comes down to the copy that all_pairs makes.
            return group.size == 1 ? all_pairs_allreduce(group) : build(group);
          }};
}

constexpr std::array kRecipes{
    allreduce<all_pairs_allreduce>(Algorithm::all_pairs, true),
    allreduce<star_allreduce>(Algorithm::star, true),
    allreduce<bruck_allreduce>(Algorithm::bruck, true),
    allreduce<direct_allreduce>(Algorithm::direct, true),
    allreduce<recursive_doubling_allreduce>(Algorithm::recursive_doubling, false),
    allreduce<halving_doubling_allreduce>(Algorithm::halving_doubling, false),
    allreduce<ring_allreduce>(Algorithm::ring, false),
    Recipe{Collective::broadcast, Algorithm::direct, true, direct_broadcast},
    Recipe{Collective::broadcast, Algorithm::tree, true, tree_broadcast},
    Recipe{Collective::broadcast, Algorithm::ring, true, ring_broadcast},
};

}  // namespace

std::string_view name_of(Collective collective) {
  switch (collective) {
    case Collective::allreduce: return "allreduce";
    case Collective::broadcast: return "broadcast";
  }
  return "unknown";
}

std::span<const Recipe> recipes() {
  return kRecipes;
}

const Recipe* find_recipe(Collective collective, Algorithm algorithm) {
  for (const Recipe& recipe : kRecipes) {
    if (recipe.collective == collective && recipe.algorithm == algorithm) return &recipe;
  }
  return nullptr;
}

}  // namespace gloo_rocm
