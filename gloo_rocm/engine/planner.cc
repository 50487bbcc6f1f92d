#include "gloo_rocm/engine/planner.h"

#include <algorithm>

namespace gloo_rocm {
namespace {

// A program that goes through every root of a large group must not keep a plan for each.
constexpr std::size_t kMostCachedPlans = 256;

}  // namespace

void Planner::resolve(const PlanKey& key, std::chrono::milliseconds timeout) {
  const CallTraits& traits = key.traits;
  const Topology& topology = connections_.topology();
  algorithm_ = key.algorithm;
  int rails = 1;
  if (key.kind == PlanKey::Kind::collective) {
    if (algorithm_ == Algorithm::automatic)
      algorithm_ = connections_.settings().tuning.choose(traits, topology);
    rails = std::min(key.most_rails, choose_rails(traits, topology, algorithm_));
  }
  const PlanArgs args{connections_.group(), key.root, &topology.hosts,
                      choose_hierarchy(traits, topology, algorithm_), key.is_in_place};
  const bool fetches = key.kind == PlanKey::Kind::fold && traits.is_on_device;

  cached_ = nullptr;
  const CacheKey cache_key{key.kind,  traits.collective,           algorithm_, args.hierarchy,
                           args.root, args.is_in_place || fetches, rails};
  auto found = cache_.find(cache_key);
  if (found == cache_.end()) {
    if (cache_.size() == kMostCachedPlans) cache_.clear();
    found =
        cache_.try_emplace(cache_key, connections_, traffic_, plan_for(key, args), rails, timeout)
            .first;
  }
  cached_ = &found->second;
  tiling_ = choose_tiling(traits, topology, cached_->shape(), key.gpu_path, rails);
  rails_ = std::min<std::size_t>(rails, tiling_.slice_count());
  key_ = key;
}

Plan Planner::plan_for(const PlanKey& key, const PlanArgs& args) const {
  if (key.kind == PlanKey::Kind::copy) return copy_shares(key.root);
  if (key.kind == PlanKey::Kind::fold) return fold_shares(key.root, key.traits.is_on_device);
  return make_plan(*find_algorithm(key.traits.collective, algorithm_), args);
}

}  // namespace gloo_rocm
