#include <functional>
#include <utility>

#include <gmock/gmock.h>
#include <gtest/gtest.h>

#include "gloo_rocm/plan/selection.h"
#include "gloo_rocm/settings.h"
#include "support/names.h"
#include "support/text.h"
#include "tests/plan/checker.h"

namespace gloo_rocm {
namespace {

using testing::HasSubstr;

std::vector<Plan> plans_of(const Recipe& recipe, int size, int root = 0) {
  std::vector<Plan> plans;
  for (int rank = 0; rank < size; ++rank) plans.push_back(recipe.build({rank, size}, root));
  return plans;
}

class EveryAlgorithm : public testing::TestWithParam<std::size_t> {
 protected:
  const Recipe& recipe_ = recipes()[GetParam()];
};

TEST_P(EveryAlgorithm, IsCorrectForEverySizeAndRoot) {
  for (int size = 1; size <= 64; ++size) {
    const int roots = recipe_.collective == Collective::broadcast ? size : 1;
    for (int root = 0; root < roots; ++root) {
      ASSERT_EQ(
          find_fault(plans_of(recipe_, size, root), {recipe_.collective, root, recipe_.is_ordered}),
          "")
          << size << " ranks, root " << root;
    }
  }
}

TEST_P(EveryAlgorithm, StaysWithinItsMemoryInAnyGroup) {
  for (const int size : {2, 3, 16, 17, 1000, kMaxRanks}) {
    const Shape shape = recipe_.build({size - 1, size}, 0).shape;
    const Request request{
        .collective = recipe_.collective, .bytes = std::size_t{1} << 40, .is_on_device = true};
    const Slice slice = choose_tiling(request, {.size = size}, shape).slice(0);
    EXPECT_LE(slice.block_bytes * shape.width, kDeviceRoundBytes) << size << " ranks";
  }
}

INSTANTIATE_TEST_SUITE_P(, EveryAlgorithm, testing::Range(std::size_t{0}, recipes().size()),
                         [](const auto& test) {
                           const Recipe& recipe = recipes()[test.param];
                           return concat(name_of(recipe.collective), "_",
                                         name_of(recipe.algorithm));
                         });

// What the checker says of four ranks' allreduce after `damage` has been done to rank 1's plan.
std::string fault_after(Algorithm algorithm,
                        const std::function<void(std::vector<Round>&)>& damage) {
  const Recipe& recipe = *find_recipe(Collective::allreduce, algorithm);
  std::vector<Plan> plans = plans_of(recipe, 4);
  damage(plans[1].rounds);
  return find_fault(plans, {.is_ordered = recipe.is_ordered});
}

TEST(Checker, RejectsUnmatchedTransfers) {
  EXPECT_THAT(fault_after(Algorithm::direct, [](auto& rounds) { rounds[0].sends.pop_back(); }),
              HasSubstr("receives what nobody sends"));
  EXPECT_THAT(fault_after(Algorithm::direct, [](auto& rounds) { rounds[1].receives.pop_back(); }),
              HasSubstr("sends what nobody receives"));
  EXPECT_THAT(fault_after(Algorithm::direct, [](auto& rounds) { ++rounds[1].number; }),
              HasSubstr("receives what nobody sends"));
  EXPECT_THAT(
      fault_after(Algorithm::direct, [](auto& rounds) { rounds[0].sends[0].source = input({0}); }),
      HasSubstr("mixes up blocks"));
}

TEST(Checker, RejectsAnInputThatIsLostOrCountedTwice) {
  EXPECT_THAT(fault_after(Algorithm::direct,
                          [](auto& rounds) { rounds[0].combines[0].sources.pop_back(); }),
              HasSubstr("exactly once"));
  EXPECT_THAT(
      fault_after(Algorithm::direct,
                  [](auto& rounds) { rounds[0].combines[0].sources.push_back(input({1})); }),
      HasSubstr("exactly once"));
}

TEST(Checker, RejectsRanksThatRoundDifferently) {
  const auto swap = [](auto& rounds) {
    std::swap(rounds[0].combines[0].sources[0], rounds[0].combines[0].sources[1]);
  };
  EXPECT_THAT(fault_after(Algorithm::recursive_doubling, swap), HasSubstr("another result"));
  EXPECT_THAT(fault_after(Algorithm::direct, swap), HasSubstr("ordered result"));
}

TEST(Checker, RejectsReadingUnwrittenScratchOrAnEndedLoan) {
  EXPECT_THAT(fault_after(Algorithm::bruck, [](auto& rounds) { rounds[0].combines.clear(); }),
              HasSubstr("never written"));
  EXPECT_THAT(
      fault_after(Algorithm::bruck, [](auto& rounds) { rounds[0].receives[0].borrows = true; }),
      HasSubstr("never written"));
}

TEST(Checker, RejectsWritingTheInput) {
  EXPECT_THAT(fault_after(Algorithm::all_pairs,
                          [](auto& rounds) { rounds[0].combines[0].target = input(); }),
              HasSubstr("writes its input"));
}

TEST(Checker, RejectsAPlanThatOnlyWorksOutOfPlace) {
  std::vector<Plan> plans;
  for (const int rank : {0, 1}) {
    PlanBuilder plan({});
    plan.send({1 - rank}, input());
    plan.receive(1 - rank, output());
    plan.combine(output(),
                 rank == 0 ? std::vector{input(), output()} : std::vector{output(), input()});
    plans.push_back(plan.finish());
  }
  EXPECT_EQ(find_fault(plans, {}),
            "rank 0 receives into what another transfer uses in round 0, in place");
}

TEST(Checker, RejectsAnUnderstatedWidthAndTheWrongRoot) {
  std::vector<Plan> plans = plans_of(*find_recipe(Collective::allreduce, Algorithm::direct), 4);
  for (Plan& plan : plans) --plan.shape.width;
  EXPECT_THAT(find_fault(plans, {}), HasSubstr("more than the plan's width"));
  plans = plans_of(*find_recipe(Collective::broadcast, Algorithm::tree), 4, 1);
  EXPECT_THAT(find_fault(plans, {Collective::broadcast, 2}), HasSubstr("the root's input"));
}

std::vector<Topology> topologies_of(int size) {
  std::vector<Topology> all;
  for (const bool is_crowded : {false, true}) {
    all.push_back({size, true, false, is_crowded});
    all.push_back({size, false, true, is_crowded});
    all.push_back({size, true, true, is_crowded});
  }
  return all;
}

TEST(Selection, GivesTheOrderedResultUpTo16RanksAndWheneverAsked) {
  for (const int size : {1, 2, 3, 4, 8, 15, 16, 17, 64, 4096}) {
    for (const Topology& topology : topologies_of(size)) {
      for (std::size_t bytes = 1; bytes < std::size_t{1} << 36; bytes *= 2) {
        for (const bool is_on_device : {false, true}) {
          const Request request{Collective::allreduce, bytes, size > 16, is_on_device};
          EXPECT_TRUE(
              find_recipe(request.collective, choose_algorithm(request, topology))->is_ordered)
              << size << " ranks, " << bytes << " bytes";
        }
      }
    }
  }
}

// The bytes that the last rank sends, and its rounds.
std::pair<double, std::size_t> cost_of(std::size_t bytes, const Topology& topology) {
  const Algorithm algorithm = choose_algorithm({.bytes = bytes}, topology);
  const Plan plan = find_recipe(Collective::allreduce, algorithm)->build({1, topology.size}, 0);
  int blocks = 0;
  for (const Round& round : plan.rounds) {
    for (const Send& send : round.sends)
      blocks += send.source.width() * static_cast<int>(send.peers.size());
  }
  return {static_cast<double>(blocks) / plan.shape.blocks, plan.rounds.size()};
}

TEST(Selection, SpendsFewRoundsOnSmallCallsAndFewBytesOnLargeOnes) {
  for (const int size : {4, 8, 64, 256}) {
    for (const Topology& topology : topologies_of(size)) {
      EXPECT_LE(std::size_t{1} << cost_of(8, topology).second, size) << size << " ranks";
      EXPECT_LT(cost_of(1 << 30, topology).first, 2) << size << " ranks";
    }
  }
}

TEST(Tiling, CoversEveryByteOnceInAlignedBlocksOfAtMostATile) {
  for (const int blocks : {1, 2, 3, 7}) {
    for (std::size_t bytes = 0; bytes < 3000; bytes += 2) {
      const Tiling tiling(bytes, blocks, 200, 2);
      std::size_t covered = 0;
      for (std::size_t index = 0; index < tiling.slice_count(); ++index) {
        const Slice slice = tiling.slice(index);
        ASSERT_LE(slice.block_bytes, std::min<std::size_t>(200, tiling.slice(0).block_bytes));
        for (int block = 0; block < blocks; ++block) {
          ASSERT_EQ(slice.offset_of(input({block})), covered);
          ASSERT_TRUE(covered % 64 == 0 || covered == bytes);
          covered += slice.bytes_of(input({block}));
        }
      }
      ASSERT_EQ(covered, bytes);
    }
  }
}

TEST(Tiling, ReachesBeyond32Bits) {
  const Tiling tiling((std::size_t{5} << 32) + 8, 4, 1 << 16, 2);
  const Slice last = tiling.slice(tiling.slice_count() - 1);
  EXPECT_EQ(last.start, std::size_t{5} << 32);
  EXPECT_EQ(last.bytes, 8);
}

}  // namespace
}  // namespace gloo_rocm
