// Reductions that go up the levels of levels.h, and so round an input once per level. Each combine
// says how many inputs its sources stand for, so that an average's partial results stay in range.

#include <algorithm>
#include <map>
#include <span>
#include <utility>

#include "gloo_rocm/plan/algorithms.h"
#include "gloo_rocm/plan/levels.h"
#include "gloo_rocm/plan/patterns.h"

namespace gloo_rocm {
namespace {

// One rank's part in reducing a whole buffer. A team cuts the blocks that its members have into
// parts. Each part has a leader among the members, who reduces it and takes it to the next level.
class Ascent {
 public:
  Ascent(const PlanArgs& args, const Hosts* hosts)
      : args_(args), levels_(args.group.size, hosts, args.hierarchy.levels) {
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
    const auto place = [](Blocks blocks) { return output(blocks); };
    ascend(plan, place);
    for (int level = static_cast<int>(teams_.size()) - 1; level >= 0; --level) {
      if (is_all_pairs(level)) continue;
      const Team& team = teams_[level];
      plan.go_to_round(round_down(level));
      if (team.leads()) plan.send(team.others(), output(team.part(team.own)));
      receive_parts(plan, team, place);
    }
    return plan.finish();
  }

  // The results go down only towards the root, which leads the first part in each of its teams.
  Plan reduce() const {
    const int slots = blocks_ / parts_on(0);
    const int first = teams_[0].leads() ? teams_[0].part(teams_[0].own).first : 0;
    const auto place = [&](Blocks blocks) {
      return args_.group.rank == args_.root ? output(blocks)
                                            : scratch(blocks.first - first, blocks);
    };
    PlanBuilder plan(shape(slots), slots);
    ascend(plan, place);
    for (int level = static_cast<int>(teams_.size()) - 1; level >= 0; --level) {
      const Team& team = teams_[level];
      if (!has_root(level, levels_.team_of(level, args_.group.rank))) break;
      plan.go_to_round(round_down(level));
      if (team.own == 0) receive_parts(plan, team, place);
      if (team.own > 0 && team.leads()) plan.send({team.leader(0)}, place(team.part(team.own)));
    }
    return plan.finish();
  }

 private:
  // The ranks that have the same blocks as this one on one level, one from each member of its team.
  struct Team {
    std::vector<int> ranks;
    int first = 0;  // The place of the leader of part 0. Those of the other parts follow.
    int own = 0;    // The part that this rank leads, if there are so many.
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

  // `place` says where this rank keeps its partial results.
  template <class Place>
  void ascend(PlanBuilder& plan, Place place) const {
    for (int level = 0; level < std::ssize(teams_); ++level) {
      const Team& team = teams_[level];
      const auto own = [&](Blocks blocks) { return level == 0 ? input(blocks) : place(blocks); };
      const auto reduce = [&](Blocks blocks) {
        plan.combine(place(blocks), borrow_from(plan, team.ranks, args_.group.rank, own(blocks)),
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

  template <class Place>
  static void receive_parts(PlanBuilder& plan, const Team& team, Place place) {
    for (int index = 0; index < team.parts; ++index) {
      if (index != team.own) plan.receive(team.leader(index), place(team.part(index)));
    }
  }

  const PlanArgs& args_;
  const Levels levels_;
  int blocks_ = 1;
  std::vector<Team> teams_;  // By level, up to the first in which this rank leads no part.
};

// One rank's part in reducing each share to its owner. In every team one rank carries a share: the
// owner if it is in the team, and otherwise the rank that has the owner's places. A round of a team
// takes one share to each of its ranks, and a carrier keeps the result until the next level's
// round.
class Scatter {
 public:
  Scatter(const PlanArgs& args, const Hosts* hosts)
      : group_(args.group), levels_(args.group.size, hosts, args.hierarchy.levels) {
    for (int level = 0; level < levels_.count(); ++level) {
      first_slots_.push_back(first_slots_.back() + (level == 0 ? 0 : levels_.fewest(level)));
      loans_ = std::max(loans_, levels_.most(level) - 1);
    }
  }

  // The small teams of a level have no rank for the last places of the large ones. So the shares go
  // in passes, in each of which the owners have different places modulo the smallest size.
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
  int carrier(int level, int team, int owner) const {
    if (level < 0) return team;
    if (levels_.team_of(level, owner) == team) return owner;
    return carrier(level - 1, levels_.member(level, team, wrapped_place(level, owner)), owner);
  }

  int wrapped_place(int level, int owner) const {
    return levels_.place_of(level, owner) % levels_.fewest(level);
  }

  // What a carrier brings to the round of a level.
  Operand operand_for(int level, int owner) const {
    if (level == 0) return input({owner});
    if (level == levels_.count()) return output({owner});
    return scratch(first_slots_[level] + wrapped_place(level, owner), {owner});
  }

  // Reduces the shares of `owners`, who are in one team of the level, within each team of it.
  void reduce(PlanBuilder& plan, int level, std::span<const int> owners) const {
    for (auto from = owners.begin(); level > 0 && from != owners.end();) {
      const auto to = std::find_if(from, owners.end(), [&](int owner) {
        return levels_.team_of(level - 1, owner) != levels_.team_of(level - 1, *from);
      });
      reduce(plan, level - 1, {std::exchange(from, to), to});
    }
    const int team = levels_.team_of(level, group_.rank);
    for (const int owner : owners) {
      if (carrier(level - 1, levels_.team_of(level - 1, group_.rank), owner) != group_.rank)
        continue;
      if (const int next = carrier(level, team, owner); next != group_.rank) {
        plan.send({next}, operand_for(level, owner));
        continue;
      }
      std::vector<int> ranks(levels_.size_of(level, team));
      for (int place = 0; place < std::ssize(ranks); ++place)
        ranks[place] = carrier(level - 1, levels_.member(level, team, place), owner);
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

Plan allreduce_by_levels(const PlanArgs& args, const Hosts* hosts) {
  return Ascent(args, hosts).allreduce();
}

Plan reduce_by_levels(const PlanArgs& args, const Hosts* hosts) {
  return Ascent(args, hosts).reduce();
}

Plan reduce_scatter_by_levels(const PlanArgs& args, const Hosts* hosts) {
  return Scatter(args, hosts).reduce_scatter();
}

}  // namespace gloo_rocm
