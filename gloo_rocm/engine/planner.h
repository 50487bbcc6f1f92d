// From what a call asks for to a schedule and a tiling, and the links that they need.
#pragma once

#include <chrono>
#include <cstdint>
#include <map>
#include <optional>
#include <tuple>
#include <vector>

#include "gloo_rocm/engine/workspace.h"
#include "gloo_rocm/mesh/mesh.h"

namespace gloo_rocm {

/// All that a job's schedule and tiling depend on.
struct Brief {
  enum class Kind : std::uint8_t { collective, copy, fold };

  Request request;
  Algorithm algorithm = Algorithm::automatic;
  Kind kind = Kind::collective;
  bool is_in_place = false;
  Staging staging = Staging::wide;  ///< Of a device call.
  int root = 0;                     ///< For a copy or a fold, the number of shares.

  bool operator==(const Brief&) const = default;
};

class Planner {
 public:
  explicit Planner(Mesh& mesh) : mesh_(mesh) {}

  /// Takes up a brief, and asks for the links that it lacks. The same one again costs nothing.
  void consider(const Brief& brief, std::chrono::milliseconds timeout) {
    if (route_ == nullptr || brief != brief_) choose(brief, timeout);
  }

  /// What it has chosen; `automatic` for a copy or a fold.
  Algorithm algorithm() const { return algorithm_; }
  bool is_in_place() const { return brief_.is_in_place; }
  const Tiling& tiling() const { return tiling_; }

  /// Null until all links are there.
  const Schedule* schedule() { return route_->schedule ? &*route_->schedule : try_to_schedule(); }
  const std::vector<int>& missing_peers() const { return route_->missing_peers; }

 private:
  struct Route {
    Plan plan;  // Gives way to the schedule.
    std::vector<int> missing_peers;
    std::optional<Schedule> schedule{};
  };

  // The algorithm, that across hosts, the root, whether it is in place or a fold fetches, and
  // whether its staging is shared.
  using Key = std::tuple<Brief::Kind, Collective, Algorithm, Algorithm, int, bool, bool>;

  void choose(const Brief& brief, std::chrono::milliseconds timeout);
  Plan plan_for(const Brief& brief, const Role& role) const;
  Plan plan_to_share(const Brief& brief, Role role) const;
  const Schedule* try_to_schedule();

  Mesh& mesh_;
  std::map<Key, Route> routes_;
  Brief brief_;
  Route* route_ = nullptr;
  Algorithm algorithm_ = Algorithm::automatic;
  Tiling tiling_;
};

}  // namespace gloo_rocm
