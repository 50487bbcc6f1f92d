#include "tests/gloo_rocm/plan/trial.h"

#include <array>
#include <set>
#include <utility>

#include "support/text.h"

namespace gloo_rocm {
namespace {

std::string named_fault(const Plans& plans, const Goal& goal) {
  constexpr std::array kAliasings{"out of place", "in place", "some in place"};
  const std::string fault = find_fault(plans, goal);
  if (fault.empty()) return "";
  return concat(fault, " (", goal.size, " ranks, root ", goal.root, ", across ",
                name_of(goal.hierarchy.algorithm), " in ", goal.hierarchy.levels, " levels and ",
                goal.hierarchy.shards, " shards, ", kAliasings[static_cast<int>(goal.aliasing)],
                ")");
}

std::string fault_either_way(const Plans& plans, Goal goal) {
  goal.aliasing = Aliasing::apart;
  const std::string fault = named_fault(plans, goal);
  goal.aliasing = Aliasing::in_place;
  return fault.empty() ? named_fault(plans, goal) : fault;
}

// What `plan` does with one block, as a plan of one block with as few slots as that takes.
Plan only_block(const Plan& plan, int block) {
  const auto has_it = [block](const Operand& operand) {
    return block >= operand.blocks.first && block < operand.blocks.first + operand.width();
  };
  std::map<int, int> slots;
  const auto cut = [&](const Operand& operand) {
    if (operand.area != Area::scratch) return Operand{operand.area, {}};
    const int slot = operand.slot + block - operand.blocks.first;
    return scratch(slots.try_emplace(slot, static_cast<int>(slots.size())).first->second);
  };
  PlanBuilder result({.blocks = 1, .width = plan.shape.width});
  for (const Round& round : plan.rounds) {
    Round part{round.number, {}, {}, {}};
    for (const auto& [peers, source] : round.sends) {
      if (has_it(source)) part.sends.push_back({peers, cut(source)});
    }
    for (const auto& [peer, target, borrows] : round.receives) {
      if (has_it(target)) part.receives.push_back({peer, cut(target), borrows});
    }
    for (const auto& [target, sources, is_last, inputs] : round.combines) {
      if (!has_it(target)) continue;
      part.combines.push_back({cut(target), {}, is_last, inputs});
      for (const Operand& source : sources) {
        if (has_it(source)) part.combines.back().sources.push_back(cut(source));
      }
    }
    result.add(std::move(part));
  }
  return result.finish();
}

}  // namespace

Plan plan_of(const Goal& goal, int rank) {
  const bool is_told = goal.entry.collective == Collective::all_to_all;
  return make_plan(goal.entry, {{rank, goal.size},
                                goal.root,
                                goal.hosts,
                                goal.hierarchy,
                                is_told && goal.is_in_place(rank)});
}

Plans plans_of(const Goal& goal, const std::vector<int>& ranks) {
  Plans plans;
  for (int rank = 0; rank < goal.size && ranks.empty(); ++rank) {
    plans.emplace_hint(plans.end(), rank, plan_of(goal, rank));
  }
  for (const int rank : ranks) {
    if (!plans.contains(rank)) plans.emplace(rank, plan_of(goal, rank));
  }
  return plans;
}

std::vector<int> sample_of(const Goal& goal) {
  constexpr int kAtEachEnd = 6;
  constexpr std::size_t kPeers = 8;
  std::vector<int> ranks{goal.root};
  for (int i = 0; i < kAtEachEnd; ++i) ranks.insert(ranks.end(), {i, goal.size - 1 - i});
  for (const int rank : {goal.root, goal.size - 1}) {
    const std::vector<int> peers = plan_of(goal, rank).peers();
    for (std::size_t i = 0; i < kPeers; ++i) ranks.push_back(peers[i * peers.size() / kPeers]);
  }
  return ranks;
}

std::string check_goal(Goal goal, const std::vector<int>& ranks) {
  if (goal.entry.collective != Collective::all_to_all) {
    return fault_either_way(plans_of(goal, ranks), goal);
  }
  for (const Aliasing aliasing : {Aliasing::apart, Aliasing::in_place, Aliasing::mixed}) {
    goal.aliasing = aliasing;
    if (std::string fault = named_fault(plans_of(goal, ranks), goal); !fault.empty()) return fault;
  }
  return "";
}

std::string check_some_blocks(const Goal& goal) {
  const Plans whole = plans_of(goal);
  const int blocks = whole.at(0).shape.blocks;
  for (const int block : std::set{0, blocks / 3, blocks * 5 / 7, blocks - 1}) {
    Plans plans;
    for (const auto& [rank, plan] : whole) plans.emplace(rank, only_block(plan, block));
    if (const std::string fault = fault_either_way(plans, goal); !fault.empty()) {
      return concat(fault, ", following block ", block);
    }
  }
  return "";
}

}  // namespace gloo_rocm
