// Resolves a task's PlanKey to schedules and a tiling. The planner chooses the algorithm, requests
// the links that the plan needs, and caches the result.
#pragma once

#include <chrono>
#include <map>
#include <span>
#include <tuple>
#include <vector>

#include "gloo_rocm/engine/schedule.h"

namespace gloo_rocm {

class Planner {
 public:
  Planner(Connections& connections, Traffic traffic)
      : connections_(connections), traffic_(traffic) {}

  /// Makes `key` the current key, and requests any missing links. Repeating a key costs nothing.
  void select(const PlanKey& key, std::chrono::milliseconds timeout) {
    if (cached_ == nullptr || key != key_) resolve(key, timeout);
  }

  /// The chosen algorithm; `automatic` for a copy or a fold.
  Algorithm algorithm() const { return algorithm_; }
  bool is_in_place() const { return key_.is_in_place; }
  const Tiling& tiling() const { return tiling_; }

  /// A schedule for each rail that the task uses. Empty until all links exist.
  std::span<const Schedule> schedules() {
    const std::span all(cached_->get());
    return all.first(all.empty() ? 0 : rails_);
  }
  const std::vector<int>& missing_peers() const { return cached_->missing_peers(); }

 private:
  // What a plan depends on, which does not include the size. The last three are: the root; whether
  // the call is in place, or a fold fetches; the number of rails.
  using CacheKey = std::tuple<PlanKey::Kind, Collective, Algorithm, Hierarchy, int, bool, int>;

  void resolve(const PlanKey& key, std::chrono::milliseconds timeout);
  Plan plan_for(const PlanKey& key, const PlanArgs& args) const;

  Connections& connections_;
  const Traffic traffic_;
  std::map<CacheKey, PendingSchedules> cache_;
  PlanKey key_;
  PendingSchedules* cached_ = nullptr;
  Algorithm algorithm_ = Algorithm::automatic;
  Tiling tiling_;
  std::size_t rails_ = 1;
};

}  // namespace gloo_rocm
