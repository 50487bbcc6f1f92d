#include "gloo_rocm/plan/levels.h"

#include <algorithm>

namespace gloo_rocm {
namespace {

int power(int base, int exponent) {
  return exponent == 0 ? 1 : base * power(base, exponent - 1);
}

// How many teams `members` form, if this level and those above it are `levels`.
int count_teams(int members, int levels) {
  if (levels == 1) return 1;
  int fan_in = 1;
  while (power(fan_in, levels) < members) ++fan_in;
  const int teams = (members + fan_in - 1) / fan_in;
  // Equal teams share the work equally, which is worth having a few more of them.
  for (int more = teams; 2 * more <= 3 * teams; ++more) {
    if (members % more == 0 && more < members && more <= power(kLargestTeam, levels - 1))
      return more;
  }
  return teams;
}

}  // namespace

Levels::Levels(int size, const Hosts* hosts, int across)
    : hosts_(hosts != nullptr && hosts->most() > 1 ? hosts : nullptr), members_{size} {
  if (hosts_ != nullptr) members_.push_back(hosts_->count());
  while (members_.back() > 1) members_.push_back(count_teams(members_.back(), across--));
}

int Levels::fewest(int level) const {
  return is_of_hosts(level) ? hosts_->fewest() : members_[level] / members_[level + 1];
}

int Levels::most(int level) const {
  return is_of_hosts(level) ? hosts_->most() : (members_[level] - 1) / members_[level + 1] + 1;
}

int Levels::team_of(int level, int rank) const {
  if (level < 0) return rank;
  if (is_of_hosts(level)) return hosts_->host_of(rank);
  return ((team_of(level - 1, rank) + 1) * members_[level + 1] - 1) / members_[level];
}

int Levels::size_of(int level, int team) const {
  return first_member(level, team + 1) - first_member(level, team);
}

int Levels::member(int level, int team, int place) const {
  return is_of_hosts(level) ? hosts_->ranks_on(team)[place] : first_member(level, team) + place;
}

int Levels::place_of(int level, int rank) const {
  if (!is_of_hosts(level))
    return team_of(level - 1, rank) - first_member(level, team_of(level, rank));
  const std::vector<int>& ranks = hosts_->local_ranks(rank);
  return static_cast<int>(std::ranges::lower_bound(ranks, rank) - ranks.begin());
}

std::vector<int> Levels::ranks_per_member(int level, int team) const {
  std::vector<int> counts;
  for (int each = first_member(level, team); each < first_member(level, team + 1); ++each)
    counts.push_back(ranks_before(level - 1, each + 1) - ranks_before(level - 1, each));
  return counts;
}

// For a host, this counts as if its ranks were consecutive.
int Levels::first_member(int level, int team) const {
  if (is_of_hosts(level)) return hosts_->ranks_before(team);
  return team * members_[level] / members_[level + 1];
}

int Levels::ranks_before(int level, int team) const {
  return level < 0 ? team : ranks_before(level - 1, first_member(level, team));
}

}  // namespace gloo_rocm
