// A group as nested teams, for reductions that round only a few times.
//
// The members of a team on level 0 are ranks, and those of any other team are teams of the level
// below. The top level has one team. A team combines its members' results in one pass, so an input
// is rounded once per level.
#pragma once

#include <vector>

#include "gloo_rocm/plan/hosts.h"

namespace gloo_rocm {

/// The most members of a team that is no host, given enough levels. Kernels can weigh that many
/// sources differently.
inline constexpr int kLargestTeam = 32;

class Levels {
 public:
  /// The teams of level 0 are the `hosts`, unless that is null or they have one rank each. Above
  /// them come `across` levels, whose teams are runs of about equally many members.
  Levels(int size, const Hosts* hosts, int across);

  int count() const { return static_cast<int>(members_.size()) - 1; }
  bool is_of_hosts(int level) const { return level == 0 && hosts_ != nullptr; }

  /// The members of the smallest team of a level, and of the largest.
  int fewest(int level) const;
  int most(int level) const;

  /// The team of a level that has `rank` in it. On level -1 that is the rank itself.
  int team_of(int level, int rank) const;

  /// A team's members are in ascending order.
  int size_of(int level, int team) const;
  int member(int level, int team, int place) const;

  /// Which member of its team of a level has `rank` in it.
  int place_of(int level, int rank) const;

  /// How many ranks each member of a team has in it.
  std::vector<int> ranks_per_member(int level, int team) const;

 private:
  int first_member(int level, int team) const;
  int ranks_before(int level, int team) const;

  const Hosts* hosts_;
  std::vector<int> members_;  // How many each level has in all, and then 1.
};

}  // namespace gloo_rocm
