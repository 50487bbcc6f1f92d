// From what a call asks for to a schedule and a tiling, and the links that they need.
#pragma once

#include <chrono>
#include <cstdint>
#include <map>
#include <span>
#include <tuple>
#include <vector>

#include "gloo_rocm/core/workspace.h"
#include "gloo_rocm/group/connections.h"

namespace gloo_rocm {

/// All that a job's schedule and tiling depend on.
struct PlanKey {
  enum class Kind : std::uint8_t { collective, copy, fold };

  CallTraits traits;
  Algorithm algorithm = Algorithm::automatic;
  Kind kind = Kind::collective;
  bool is_in_place = false;
  GpuPath staging = GpuPath::large_pinned;  ///< Of a device call.
  int root = 0;                             ///< For a copy or a fold, the number of shares.
  int most_rails = kMaxRails;

  bool operator==(const PlanKey&) const = default;
};

class Planner {
 public:
  Planner(Mesh& mesh, Traffic traffic) : mesh_(mesh), traffic_(traffic) {}

  /// Takes up a brief, and asks for the links that it lacks. The same one again costs nothing.
  void consider(const PlanKey& brief, std::chrono::milliseconds timeout) {
    if (route_ == nullptr || brief != brief_) choose(brief, timeout);
  }

  /// What it has chosen; `automatic` for a copy or a fold.
  Algorithm algorithm() const { return algorithm_; }
  bool is_in_place() const { return brief_.is_in_place; }
  const Tiling& tiling() const { return tiling_; }

  /// One for each rail that the job uses. None until all links are there.
  std::span<const Schedule> schedules() {
    if (route_->schedules.empty()) try_to_schedule();
    return std::span(route_->schedules).first(route_->schedules.empty() ? 0 : rails_);
  }
  const std::vector<int>& missing_peers() const { return route_->missing_peers; }

 private:
  struct Route {
    Plan plan;  // Gives way to the schedules.
    int rails;
    std::vector<int> missing_peers;
    std::vector<Schedule> schedules{};
  };

  // The algorithm, that across hosts, the root, whether it is in place or a fold fetches, whether
  // its staging is shared, and the rails.
  using Key = std::tuple<PlanKey::Kind, Collective, Algorithm, Hierarchy, int, bool, bool, int>;

  void choose(const PlanKey& brief, std::chrono::milliseconds timeout);
  Plan plan_for(const PlanKey& brief, const PlanArgs& args) const;
  Plan plan_to_share(const PlanKey& brief, PlanArgs args) const;
  void strike_off_linked_peers(Route& route) const;
  void try_to_schedule();

  Mesh& mesh_;
  const Traffic traffic_;
  std::map<Key, Route> routes_;
  PlanKey brief_;
  Route* route_ = nullptr;
  Algorithm algorithm_ = Algorithm::automatic;
  Tiling tiling_;
  std::size_t rails_ = 1;
};

}  // namespace gloo_rocm
