// Resolves the PlanKey of an enqueued task to a program and a geometry. Unlike engine/planner.h it
// needs no links, so the caller's thread can do it at once.
#pragma once

#include <cstddef>
#include <map>
#include <memory>
#include <tuple>

#include "gloo_rocm/stream/lowering.h"
#include "gloo_rocm/stream/neighbourhood.h"

namespace gloo_rocm {

struct PlannedTask {
  std::shared_ptr<const Program> program;
  Geometry geometry;
  Tiling tiling{};  ///< The same cut, for the proxy.
  Algorithm algorithm = Algorithm::automatic;
};

class QueuePlanner {
 public:
  /// The arguments must outlive the planner.
  QueuePlanner(Group group, const Topology& topology, const Neighbourhood& neighbourhood)
      : group_(group), topology_(topology), near_(neighbourhood) {}

  PlannedTask plan(const PlanKey& key);

  /// The most rails, and the most device memory for scratch, that any task uses.
  int most_rails() const;
  std::size_t scratch_bytes() const;

 private:
  // What limits the tile, in blocks. Each is the most that any rank has.
  struct Widths {
    int transfer = 1;
    int scratch = 0;
  };

  struct CachedPlan {
    Plan plan;
    Widths widths;
    std::shared_ptr<const Program> through_windows{};
    std::shared_ptr<const Program> through_proxy{};
  };

  using CacheKey = std::tuple<PlanKey::Kind, Collective, Algorithm, Hierarchy, int, bool>;

  CachedPlan& find_plan(const PlanKey& key, Algorithm algorithm);
  Widths widths_of(const AlgorithmEntry& entry, PlanArgs args, const Shape& shape) const;

  const Group group_;
  const Topology& topology_;
  const Neighbourhood& near_;
  std::map<CacheKey, CachedPlan> cache_;
};

}  // namespace gloo_rocm
