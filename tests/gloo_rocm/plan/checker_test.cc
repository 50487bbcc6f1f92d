// The checker must reject plans that are broken on purpose, each for the right reason.

#include <algorithm>
#include <functional>
#include <utility>

#include <gmock/gmock.h>
#include <gtest/gtest.h>

#include "tests/gloo_rocm/plan/trial.h"

namespace gloo_rocm {
namespace {

using testing::HasSubstr;

class Checker : public testing::Test {
 protected:
  using enum Algorithm;
  using enum Collective;
  using Damage = std::function<void(std::vector<Round>&)>;

  // Four ranks on two hosts, and rank 1 is the root.
  Goal goal_of(Collective collective, Algorithm algorithm,
               Hierarchy hierarchy = {all_pairs}) const {
    return {*find_algorithm(collective, algorithm), 4, 1, &hosts_, hierarchy};
  }

  // What the checker says after `damage` has been done to one rank's plan.
  static std::string fault_after(const Goal& goal, int rank, const Damage& damage) {
    Plans plans = plans_of(goal);
    EXPECT_EQ(find_fault(plans, goal), "");
    damage(plans[rank].rounds);
    return find_fault(plans, goal);
  }
  std::string fault_after(Collective collective, Algorithm algorithm, const Damage& damage) const {
    return fault_after(goal_of(collective, algorithm), 1, damage);
  }

  // What it says of sound plans that are taken for something else.
  static std::string fault_as(Goal goal, const std::function<void(Goal&)>& change) {
    const Plans plans = plans_of(goal);
    change(goal);
    return find_fault(plans, goal);
  }

  static void swap_sources(std::vector<Round>& rounds) {
    std::swap(rounds[0].combines[0].sources[0], rounds[0].combines[0].sources[1]);
  }

  const Hosts hosts_{{0, 0, 1, 1}};
};

TEST_F(Checker, RejectsUnmatchedTransfers) {
  EXPECT_EQ(fault_after(allreduce, direct, [](auto& r) { r[0].sends.pop_back(); }),
            "rank 0 receives what nobody sends in round 0");
  EXPECT_EQ(fault_after(allreduce, direct, [](auto& r) { r[1].receives.pop_back(); }),
            "rank 0 sends what nobody receives in round 1");
  EXPECT_THAT(fault_after(allreduce, direct, [](auto& r) { ++r[1].number; }),
              HasSubstr("receives what nobody sends"));
  EXPECT_THAT(fault_after(allreduce, direct, [](auto& r) { r[0].sends[0].source = input({0}); }),
              HasSubstr("mixes up blocks"));
  EXPECT_THAT(fault_after(allgather, bruck, [](auto& r) { r[1].sends[0].source = bundle(0); }),
              HasSubstr("another width than is sent"));
  EXPECT_THAT(fault_after(allgather, direct, [](auto& r) { r[0].sends[0].peers.push_back(0); }),
              HasSubstr("two transfers one way"));
  EXPECT_THAT(fault_after(allgather, direct, [](auto& r) { r[0].sends[0].peers.push_back(1); }),
              HasSubstr("names no other rank"));
}

TEST_F(Checker, RejectsAnInputThatIsLostOrCountedTwice) {
  const auto lose = [](auto& r) { r.back().combines[0].sources.pop_back(); };
  const auto repeat = [](auto& r) {
    auto& sources = r.back().combines[0].sources;
    sources.push_back(sources[0]);
  };
  for (const Damage& damage : {Damage(lose), Damage(repeat)}) {
    EXPECT_THAT(fault_after(allreduce, all_pairs, damage), HasSubstr("exactly once"));
    EXPECT_THAT(fault_after(reduce, tree, damage), HasSubstr("exactly once"));
    EXPECT_THAT(fault_after(reduce_scatter, ring, damage), HasSubstr("exactly once"));
  }
}

TEST_F(Checker, RejectsSharesThatEndUpInTheWrongPlace) {
  const auto swap_targets = [](auto& r) {
    auto& copies = r.back().combines;
    std::swap(copies.back().target, copies[copies.size() - 2].target);
  };
  EXPECT_THAT(fault_after(allgather, bruck, swap_targets), HasSubstr("the wrong block"));
  EXPECT_THAT(fault_after(gather, tree, swap_targets), HasSubstr("the wrong block"));
  EXPECT_THAT(fault_after(all_to_all, bruck, swap_targets), HasSubstr("the wrong rank's input"));
  EXPECT_THAT(fault_after(scatter, direct, [](auto& r) { r.back().combines.clear(); }),
              HasSubstr("leaves an output unwritten"));
}

TEST_F(Checker, RejectsTheWrongRoot) {
  for (const Collective collective : {broadcast, reduce, gather, scatter}) {
    EXPECT_THAT(fault_as(goal_of(collective, direct), [](Goal& goal) { goal.root = 2; }),
                HasSubstr("that it does not have"));
  }
}

TEST_F(Checker, RejectsRanksOrBlocksThatRoundDifferently) {
  EXPECT_THAT(fault_after(allreduce, recursive_doubling, swap_sources),
              HasSubstr("another result"));
  const Goal goal = goal_of(allreduce, ring);
  Plans plans = plans_of(goal);
  for (auto& [rank, plan] : plans) plan.shape.is_order_per_block = false;
  EXPECT_THAT(find_fault(plans, goal), HasSubstr("rounds blocks differently"));
}

TEST_F(Checker, RejectsAnotherOrderThanTheEntryClaims) {
  EXPECT_THAT(fault_after(allreduce, direct, swap_sources), HasSubstr("ordered result"));
  EXPECT_THAT(fault_after(reduce_scatter, direct, swap_sources), HasSubstr("ordered result"));
  EXPECT_THAT(fault_after(reduce, hierarchical, swap_sources), HasSubstr("each host's inputs"));
  EXPECT_THAT(fault_as(goal_of(allreduce, hierarchical),
                       [](Goal& goal) { goal.entry.order = Order::by_rank; }),
              HasSubstr("ordered result"));
  EXPECT_THAT(fault_as(goal_of(allreduce, direct),
                       [](Goal& goal) { goal.entry = *find_algorithm(allreduce, hierarchical); }),
              HasSubstr("each host's inputs"));
  const Hosts dealt({0, 1, 0, 1});
  EXPECT_THAT(
      fault_as(goal_of(reduce_scatter, hierarchical), [&](Goal& goal) { goal.hosts = &dealt; }),
      HasSubstr("each host's inputs"));
}

TEST_F(Checker, RejectsAnInputThatIsNotScaledExactlyOnce) {
  const auto forget = [](auto& r) { r.back().combines[0].is_last = false; };
  EXPECT_THAT(fault_after(reduce, star, forget), HasSubstr("unscaled"));
  EXPECT_THAT(fault_after(reduce, hierarchical, forget), HasSubstr("unscaled"));
  EXPECT_THAT(fault_after(reduce, hierarchical, [](auto& r) { r[0].combines[0].is_last = true; }),
              HasSubstr("scales a partial result"));
  EXPECT_THAT(fault_after(gather, direct, [](auto& r) { r[0].combines[0].is_last = true; }),
              HasSubstr("without an operator"));
}

TEST_F(Checker, RejectsPartialResultsThatAreCountedWrongly) {
  const Goal goal = goal_of(reduce, hierarchical, {star, 1});
  EXPECT_THAT(fault_after(goal, 1, [](auto& r) { ++r[1].combines[0].inputs[0]; }),
              HasSubstr("miscounts"));
  EXPECT_THAT(fault_after(goal, 1, [](auto& r) { r[0].combines[0].inputs.clear(); }),
              HasSubstr("only in some combines"));
  EXPECT_THAT(fault_after(goal, 1, [](auto& r) { r[1].combines[0].inputs.clear(); }),
              HasSubstr("does not count inputs"));
}

TEST_F(Checker, CountsTheRoundingsOfAnInput) {
  for (const auto& [algorithm, roundings] :
       {std::pair{direct, 1}, {halving_doubling, 2}, {ring, 3}}) {
    Goal goal = goal_of(allreduce, algorithm);
    goal.most_roundings = roundings;
    EXPECT_EQ(check_goal(goal), "");
    --goal.most_roundings;
    EXPECT_THAT(check_goal(goal), HasSubstr("rounds an input too often"));
  }
}

TEST_F(Checker, RejectsABarrierThatLetsARankLeaveEarly) {
  const Goal goal = goal_of(barrier, all_pairs);
  Plans plans = plans_of(goal);
  std::erase(plans[3].rounds[0].sends[0].peers, 0);
  std::erase_if(plans[0].rounds[0].receives, [](const Receive& from) { return from.peer == 3; });
  plans[0].rounds[0].combines[0].sources.pop_back();
  EXPECT_EQ(find_fault(plans, goal), "rank 0 leaves before all have entered");
}

TEST_F(Checker, RejectsReadingUnwrittenScratchAndMisusedLoans) {
  EXPECT_THAT(fault_after(allreduce, bruck, [](auto& r) { r[0].combines.clear(); }),
              HasSubstr("never written"));
  EXPECT_THAT(fault_after(allreduce, bruck, [](auto& r) { r[0].receives[0].borrows = true; }),
              HasSubstr("never written"));
  EXPECT_THAT(fault_after(allgather, bruck, [](auto& r) { r[1].receives[0].borrows = true; }),
              HasSubstr("part of a loan"));
  EXPECT_THAT(fault_after(allgather, ring, [](auto& r) { r[0].receives[0].borrows = true; }),
              HasSubstr("borrows outside scratch"));
  EXPECT_THAT(fault_after(reduce, star, [](auto& r) { r[0].combines[0].target = scratch(0); }),
              HasSubstr("writes a loan"));
  EXPECT_THAT(
      fault_after(reduce_scatter, bruck, [](auto& r) { r[1].combines[0].target = bundle(1, 2); }),
      HasSubstr("overwrites part of a source"));
}

TEST_F(Checker, RejectsWritingTheInput) {
  EXPECT_THAT(fault_after(allreduce, all_pairs, [](auto& r) { r[0].combines[0].target = input(); }),
              HasSubstr("writes its input"));
  EXPECT_THAT(
      fault_after(all_to_all, direct, [](auto& r) { r[0].receives[0].target.area = Area::input; }),
      HasSubstr("writes its input"));
}

TEST_F(Checker, RejectsTouchingWhatARankDoesNotHave) {
  const auto use_output = [](auto& r) { r[0].combines[0].target = output({2}); };
  EXPECT_THAT(fault_after(goal_of(reduce, direct), 2, use_output),
              HasSubstr("touches output that it does not have"));
  EXPECT_THAT(fault_after(reduce_scatter, direct, use_output),
              HasSubstr("touches output that it does not have"));
  EXPECT_THAT(fault_after(allgather, ring, [](auto& r) { r[1].sends[0].source = input({0}); }),
              HasSubstr("touches input that it does not have"));
  EXPECT_THAT(fault_after(allreduce, ring, [](auto& r) { r[0].sends[0].source = input({4}); }),
              HasSubstr("names a missing block"));
}

TEST_F(Checker, RejectsWhatOnlyWorksWithEqualOrAdjacentShares) {
  EXPECT_THAT(fault_as(goal_of(allgather, bruck),
                       [](Goal& goal) { goal.entry.needs_equal_shares = false; }),
              HasSubstr("bundles blocks that may differ in size"));
  EXPECT_THAT(fault_after(allreduce, direct, [](auto& r) { r[0].receives[0].target = bundle(0); }),
              HasSubstr("bundles blocks that may differ in size"));
  EXPECT_THAT(fault_after(scatter, direct, [](auto& r) { r[0].sends[0].source = input({0, 2}); }),
              HasSubstr("takes shares to be adjacent"));
  EXPECT_THAT(
      fault_after(reduce_scatter, ring, [](auto& r) { r[0].receives[0].target.blocks = {0}; }),
      HasSubstr("another's size"));
}

// Scratch has the size of an input share, and this rank has no such input.
TEST_F(Checker, RejectsPassingAnUnevenShareThroughScratchThatCannotKnowItsSize) {
  EXPECT_THAT(fault_after(gather, direct,
                          [](auto& r) {
                            Operand& target = r[1].receives[0].target;
                            r[1].combines.push_back({target, {scratch(0, target.blocks)}});
                            target = scratch(0, target.blocks);
                          }),
              HasSubstr("another's size"));
}

TEST_F(Checker, RejectsAnAllToAllPlanForTheOtherAliasing) {
  Goal goal = goal_of(all_to_all, direct);
  EXPECT_EQ(fault_as(goal, [](Goal& mixed) { mixed.aliasing = Aliasing::mixed; }),
            "rank 1 receives into what another transfer uses in round 0");
  goal.aliasing = Aliasing::in_place;
  EXPECT_THAT(fault_as(goal, [](Goal& apart) { apart.aliasing = Aliasing::apart; }),
              HasSubstr("another's size"));
}

TEST_F(Checker, RejectsAPlanThatReadsItsInputAfterWritingItsOutputInPlace) {
  const auto reuse_input = [](auto& r) { r[0].combines.push_back(r[0].combines[0]); };
  Goal goal = goal_of(reduce_scatter, direct);
  EXPECT_EQ(fault_after(goal, 1, reuse_input), "");
  goal.aliasing = Aliasing::in_place;
  EXPECT_THAT(fault_after(goal, 1, reuse_input), HasSubstr("exactly once"));
}

TEST_F(Checker, RejectsAnUnderstatedWidth) {
  const auto fault_of = [this](Collective collective, Algorithm algorithm) {
    const Goal goal = goal_of(collective, algorithm);
    Plans plans = plans_of(goal);
    for (auto& [rank, plan] : plans) --plan.shape.width;
    return find_fault(plans, goal);
  };
  EXPECT_THAT(fault_of(scatter, direct), HasSubstr("sends more than the plan's width"));
  EXPECT_THAT(fault_of(gather, direct), HasSubstr("receives more than the plan's width"));
  EXPECT_THAT(fault_of(gather, tree), HasSubstr("more scratch than the plan's width"));
}

TEST_F(Checker, RejectsAPlanThatIsEmptyOrOutOfStep) {
  EXPECT_THAT(fault_after(broadcast, tree, [](auto& r) { r.clear(); }), HasSubstr("has no round"));
  EXPECT_THAT(fault_after(allgather, ring, [](auto& r) { std::swap(r[0], r[1]); }),
              HasSubstr("out of order"));
  const Goal goal = goal_of(allgather, ring);
  Plans plans = plans_of(goal);
  ++plans[2].shape.width;
  EXPECT_EQ(find_fault(plans, goal), "rank 2 has another shape than the first rank");
}

TEST_F(Checker, RejectsBrokenLocalPlans) {
  Goal goal{{reduce_scatter, direct, nullptr, Order::by_rank, true}};
  goal.is_local = true;
  Plans plans{{0, fold_shares(3, /*fetches=*/false)}};
  swap_sources(plans[0].rounds);
  EXPECT_THAT(find_fault(plans, goal), HasSubstr("ordered result"));

  goal.entry = {all_to_all, direct, nullptr};
  plans = {{0, copy_shares(3)}};
  plans[0].rounds[0].combines.pop_back();
  EXPECT_THAT(find_fault(plans, goal), HasSubstr("leaves an output unwritten"));
}

TEST_F(Checker, FindsFaultsAmongSomeOfTheRanks) {
  const auto fault_of = [this](Collective collective, const Damage& damage) {
    const Goal goal = goal_of(collective, direct);
    Plans plans = plans_of(goal, {0, 1});
    EXPECT_EQ(find_fault(plans, goal), "");
    damage(plans[1].rounds);
    return find_fault(plans, goal);
  };
  EXPECT_THAT(fault_of(reduce_scatter, swap_sources), HasSubstr("ordered result"));
  EXPECT_THAT(fault_of(allgather, [](auto& r) { r[0].sends.clear(); }), HasSubstr("nobody sends"));
  EXPECT_THAT(fault_of(allgather,
                       [](auto& r) {
                         std::erase_if(r[0].receives, [](auto& from) { return from.peer == 3; });
                       }),
              HasSubstr("leaves an output unwritten"));
}

TEST_F(Checker, FindsFaultsInSomeOfTheBlocks) {
  Goal goal = goal_of(allreduce, halving_doubling);
  EXPECT_EQ(check_some_blocks(goal), "");
  goal.entry.build = [](const PlanArgs& args) {
    Plan plan = halving_doubling_allreduce(args);
    if (args.group.rank == 3) plan.rounds[1].combines[0].sources.pop_back();
    return plan;
  };
  EXPECT_THAT(check_some_blocks(goal), testing::ContainsRegex("exactly once.*block 3"));
}

}  // namespace
}  // namespace gloo_rocm
