// Multilevel reductions, which round an input only a few times however large the group is.
//
// The group is a tree of nested teams. The members of a team on level 0 are ranks, and the members
// of a higher team are teams of the level below. The top level has one team. A team combines its
// members' results in one pass, so an input is rounded once per level. Each combine says how many
// inputs its sources stand for, so that an average's partial results stay in range.

#include <algorithm>
#include <map>
#include <span>
#include <utility>

#include "gloo_rocm/plan/algorithms.h"
#include "gloo_rocm/plan/patterns.h"

namespace gloo_rocm {
namespace {

int power(int base, int exponent) {
  return exponent == 0 ? 1 : base * power(base, exponent - 1);
}

// How many teams to form of `members`, with `levels` levels left including this level.
int count_teams(int members, int levels) {
  if (levels == 1) return 1;
  int fan_in = 1;
  while (power(fan_in, levels) < members) ++fan_in;
  const int teams = (members + fan_in - 1) / fan_in;
  // Equal teams share the work equally, which is worth a few more teams.
  for (int more = teams; 2 * more <= 3 * teams; ++more) {
    if (members % more == 0 && more < members && more <= power(kLargestTeam, levels - 1))
      return more;
  }
  return teams;
}

// The arithmetic of the tree of teams. A member's "place" is its index within its team.
class Levels {
 public:
  // The teams of level 0 are the hosts, unless there are none or each has one rank. Above them come
  // Hierarchy::levels more levels, whose teams are runs of about equally many members.
  explicit Levels(const PlanArgs& args)
      : hosts_(args.hosts != nullptr && args.hosts->most() > 1 ? args.hosts : nullptr),
        members_{args.group.size} {
    if (hosts_ != nullptr) members_.push_back(hosts_->count());
    for (int left = args.hierarchy.levels; members_.back() > 1; --left)
      members_.push_back(count_teams(members_.back(), left));
  }

  int count() const { return static_cast<int>(members_.size()) - 1; }
  bool is_of_hosts(int level) const { return level == 0 && hosts_ != nullptr; }

  // The size of the smallest team of a level, and of the largest team.
  int fewest(int level) const {
    return is_of_hosts(level) ? hosts_->fewest() : members_[level] / members_[level + 1];
  }
  int most(int level) const {
    return is_of_hosts(level) ? hosts_->most() : (members_[level] - 1) / members_[level + 1] + 1;
  }

  // The team of a level that contains `rank`. On level -1, each rank is its own team.
  int team_of(int level, int rank) const {
    if (level < 0) return rank;
    if (is_of_hosts(level)) return hosts_->host_of(rank);
    return ((team_of(level - 1, rank) + 1) * members_[level + 1] - 1) / members_[level];
  }

  int size_of(int level, int team) const {
    return first_member(level, team + 1) - first_member(level, team);
  }

  // A team's members are in ascending order.
  int member(int level, int team, int place) const {
    return is_of_hosts(level) ? hosts_->ranks_on(team)[place] : first_member(level, team) + place;
  }

  // The place of the member that contains `rank`.
  int place_of(int level, int rank) const {
    if (!is_of_hosts(level))
      return team_of(level - 1, rank) - first_member(level, team_of(level, rank));
    const std::vector<int>& ranks = hosts_->local_ranks(rank);
    return static_cast<int>(std::ranges::lower_bound(ranks, rank) - ranks.begin());
  }

  // How many ranks each member of a team contains.
  std::vector<int> ranks_per_member(int level, int team) const {
    std::vector<int> counts;
    for (int each = first_member(level, team); each < first_member(level, team + 1); ++each)
      counts.push_back(ranks_before(level - 1, each + 1) - ranks_before(level - 1, each));
    return counts;
  }

 private:
  // For a host, this counts as if the host's ranks were consecutive.
  int first_member(int level, int team) const {
    if (is_of_hosts(level)) return hosts_->ranks_before(team);
    return team * members_[level] / members_[level + 1];
  }

  int ranks_before(int level, int team) const {
    return level < 0 ? team : ranks_before(level - 1, first_member(level, team));
  }

  const Hosts* hosts_;
  std::vector<int> members_;  // The total of members on each level, and then 1.
};

// One rank's part in reducing a whole buffer. A team cuts the blocks that its members have into
// parts. Each part has a leader among the members, who reduces the part and takes it to the next
// level.
class LevelReduce {
 public:
  explicit LevelReduce(const PlanArgs& args) : args_(args), levels_(args) {
    for (int level = 0; level < levels_.count(); ++level) blocks_ *= parts_on(level);
    Blocks held{0, blocks_};
    for (int level = 0; level < levels_.count(); ++level) {
      const Team& team = teams_.emplace_back(team_on(level, held));
      if (!team.leads()) break;
      held = team.part(team.own);
    }
  }

  // The leaders hand the results back down, each to the team that it got the operands from.
  Plan allreduce() const {
    PlanBuilder plan(shape(/*own_slots=*/0));
    const auto storage = [](Blocks blocks) { return output(blocks); };
    reduce_upwards(plan, storage);
    for (int level = static_cast<int>(teams_.size()) - 1; level >= 0; --level) {
      if (is_all_pairs(level)) continue;
      const Team& team = teams_[level];
      plan.go_to_round(round_down(level));
      if (team.leads()) plan.send(team.others(), output(team.part(team.own)));
      receive_parts(plan, team, storage);
    }
    return plan.finish();
  }

  // The results go down only towards the root, which leads the first part in each of its teams.
  Plan reduce() const {
    const int slots = blocks_ / parts_on(0);
    const int first = teams_[0].leads() ? teams_[0].part(teams_[0].own).first : 0;
    const auto storage = [&](Blocks blocks) {
      return args_.group.rank == args_.root ? output(blocks)
                                            : scratch(blocks.first - first, blocks);
    };
    PlanBuilder plan(shape(slots), slots);
    reduce_upwards(plan, storage);
    for (int level = static_cast<int>(teams_.size()) - 1; level >= 0; --level) {
      const Team& team = teams_[level];
      if (!has_root(level, levels_.team_of(level, args_.group.rank))) break;
      plan.go_to_round(round_down(level));
      if (team.own == 0) receive_parts(plan, team, storage);
      if (team.own > 0 && team.leads()) plan.send({team.leader(0)}, storage(team.part(team.own)));
    }
    return plan.finish();
  }

 private:
  // On one level, the ranks that hold the same blocks as this rank: one from each team member.
  struct Team {
    std::vector<int> ranks;
    int first = 0;  // The place of the leader of part 0. The leaders of later parts follow.
    int own = 0;    // The part that this rank leads, if that is less than `parts`.
    int parts = 1;
    Blocks blocks;

    bool leads() const { return own < parts; }
    int leader(int index) const { return ranks[(first + index) % ranks.size()]; }
    Blocks part(int index) const {
      return {blocks.first + index * (blocks.count / parts), blocks.count / parts};
    }
    std::vector<int> others() const {
      std::vector<int> peers;
      for (const int index : Group{own, static_cast<int>(ranks.size())}.others())
        peers.push_back(leader(index));
      return peers;
    }
  };

  int parts_on(int level) const {
    if (levels_.is_of_hosts(level)) return args_.hierarchy.shards;
    return args_.hierarchy.algorithm == Algorithm::direct ? levels_.fewest(level) : 1;
  }

  bool is_top(int level) const { return level + 1 == levels_.count(); }
  bool is_all_pairs(int level) const {
    return args_.hierarchy.algorithm == Algorithm::all_pairs && is_top(level) &&
           !levels_.is_of_hosts(level);
  }
  int round_down(int level) const { return 2 * levels_.count() - 1 - level; }

  bool has_root(int level, int team) const { return levels_.team_of(level, args_.root) == team; }
  int first_leader(int level, int team) const {
    return has_root(level, team) ? levels_.place_of(level, args_.root) : 0;
  }

  // The rank of a team that leads the same parts as this rank does, up to that team's level.
  int counterpart(int level, int team) const {
    if (level < 0) return team;
    const int place = first_leader(level, team) + teams_[level].own;
    return counterpart(level - 1,
                       levels_.member(level, team, place % levels_.size_of(level, team)));
  }

  Team team_on(int level, Blocks blocks) const {
    const int number = levels_.team_of(level, args_.group.rank);
    const int size = levels_.size_of(level, number);
    Team team{{}, first_leader(level, number), 0, parts_on(level), blocks};
    team.own = (levels_.place_of(level, args_.group.rank) - team.first + size) % size;
    for (int place = 0; place < size; ++place)
      team.ranks.push_back(counterpart(level - 1, levels_.member(level, number, place)));
    return team;
  }

  Shape shape(int own_slots) const {
    Shape shape{.blocks = blocks_};
    for (int level = 0, part = blocks_; level < levels_.count(); ++level) {
      part /= parts_on(level);
      shape.width = std::max(shape.width, own_slots + (levels_.most(level) - 1) * part);
    }
    return shape;
  }

  // `storage` says where this rank keeps its partial results.
  template <class Storage>
  void reduce_upwards(PlanBuilder& plan, Storage storage) const {
    for (int level = 0; level < std::ssize(teams_); ++level) {
      const Team& team = teams_[level];
      const auto own = [&](Blocks blocks) { return level == 0 ? input(blocks) : storage(blocks); };
      const auto reduce = [&](Blocks blocks) {
        plan.combine(storage(blocks), borrow_from(plan, team.ranks, args_.group.rank, own(blocks)),
                     is_top(level),
                     levels_.ranks_per_member(level, levels_.team_of(level, args_.group.rank)));
      };
      plan.go_to_round(level);
      if (is_all_pairs(level)) {
        plan.send(team.others(), own(team.blocks));
        return reduce(team.blocks);
      }
      for (int step = 1; step <= team.parts; ++step) {
        const int index = (team.own + step) % team.parts;
        if (index != team.own) plan.send({team.leader(index)}, own(team.part(index)));
      }
      if (team.leads()) reduce(team.part(team.own));
    }
  }

  template <class Storage>
  static void receive_parts(PlanBuilder& plan, const Team& team, Storage storage) {
    for (int index = 0; index < team.parts; ++index) {
      if (index != team.own) plan.receive(team.leader(index), storage(team.part(index)));
    }
  }

  const PlanArgs& args_;
  const Levels levels_;
  int blocks_ = 1;
  std::vector<Team> teams_;  // By level, up to the first in which this rank leads no part.
};

// One rank's part in reducing each share to its owner. Every team has one forwarder for a share:
// the owner if the team contains the owner, and otherwise the rank whose places match the owner's.
// In one round of a team, each rank reduces one share, and keeps the result for the next level's
// round.
class LevelReduceScatter {
 public:
  explicit LevelReduceScatter(const PlanArgs& args) : group_(args.group), levels_(args) {
    for (int level = 0; level < levels_.count(); ++level) {
      first_slots_.push_back(first_slots_.back() + (level == 0 ? 0 : levels_.fewest(level)));
      loans_ = std::max(loans_, levels_.most(level) - 1);
    }
  }

  // The small teams of a level lack the last places of the large teams, so places wrap around at
  // the smallest size. The shares go in passes, such that no two owners of a pass wrap to one
  // place.
  Plan reduce_scatter() const {
    std::map<std::vector<int>, std::vector<int>> passes;
    std::vector<int> key(levels_.count());
    for (int owner = 0; owner < group_.size; ++owner) {
      for (int level = 0; level < levels_.count(); ++level)
        key[level] = levels_.place_of(level, owner) / levels_.fewest(level);
      passes[key].push_back(owner);
    }
    PlanBuilder plan({.blocks = group_.size, .width = first_slots_.back() + loans_},
                     first_slots_.back());
    for (auto& [pass, owners] : passes) {
      std::ranges::sort(owners, {},
                        [&](int owner) { return std::pair(levels_.team_of(0, owner), owner); });
      reduce(plan, levels_.count() - 1, owners);
    }
    return plan.finish();
  }

 private:
  int forwarder(int level, int team, int owner) const {
    if (level < 0) return team;
    if (levels_.team_of(level, owner) == team) return owner;
    return forwarder(level - 1, levels_.member(level, team, wrapped_place(level, owner)), owner);
  }

  int wrapped_place(int level, int owner) const {
    return levels_.place_of(level, owner) % levels_.fewest(level);
  }

  // Where a forwarder holds its partial result for `owner` before the round of `level`.
  Operand operand_for(int level, int owner) const {
    if (level == 0) return input({owner});
    if (level == levels_.count()) return output({owner});
    return scratch(first_slots_[level] + wrapped_place(level, owner), {owner});
  }

  // Reduces the shares of `owners`, who are all in one team of `level`, within each team of
  // `level`.
  void reduce(PlanBuilder& plan, int level, std::span<const int> owners) const {
    for (auto from = owners.begin(); level > 0 && from != owners.end();) {
      const auto to = std::find_if(from, owners.end(), [&](int owner) {
        return levels_.team_of(level - 1, owner) != levels_.team_of(level - 1, *from);
      });
      reduce(plan, level - 1, {std::exchange(from, to), to});
    }
    const int team = levels_.team_of(level, group_.rank);
    for (const int owner : owners) {
      if (forwarder(level - 1, levels_.team_of(level - 1, group_.rank), owner) != group_.rank)
        continue;
      if (const int next = forwarder(level, team, owner); next != group_.rank) {
        plan.send({next}, operand_for(level, owner));
        continue;
      }
      std::vector<int> ranks(levels_.size_of(level, team));
      for (int place = 0; place < std::ssize(ranks); ++place)
        ranks[place] = forwarder(level - 1, levels_.member(level, team, place), owner);
      plan.combine(operand_for(level + 1, owner),
                   borrow_from(plan, ranks, group_.rank, operand_for(level, owner)),
                   level + 1 == levels_.count(), levels_.ranks_per_member(level, team));
    }
    plan.next_round();
  }

  const Group group_;
  const Levels levels_;
  std::vector<int> first_slots_{0};  // By level, and then the end of all slots.
  int loans_ = 1;
};

}  // namespace

Plan multilevel_allreduce(const PlanArgs& args) {
  return LevelReduce(args).allreduce();
}

Plan multilevel_reduce(const PlanArgs& args) {
  return LevelReduce(args).reduce();
}

Plan multilevel_reduce_scatter(const PlanArgs& args) {
  return LevelReduceScatter(args).reduce_scatter();
}

}  // namespace gloo_rocm
