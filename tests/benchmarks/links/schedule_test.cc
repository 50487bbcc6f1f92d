#include "benchmarks/links/schedule.h"

#include <gtest/gtest.h>

namespace gloo_rocm::bench {
namespace {

TEST(LinkSchedule, EveryPairMeetsOnceInAtMostAsManyRoundsAsThereAreNodes) {
  for (int nodes = 2; nodes <= 65; ++nodes) {
    const std::vector<Round> rounds = schedule_all(nodes);
    EXPECT_EQ(std::ssize(rounds), nodes % 2 == 0 ? nodes - 1 : nodes);
    std::set<NodePair> met;
    for (const Round& round : rounds) {
      std::set<int> busy;
      for (const auto& [low, high] : round) {
        EXPECT_TRUE(0 <= low && low < high && high < nodes);
        EXPECT_TRUE(busy.insert(low).second && busy.insert(high).second);
        EXPECT_TRUE(met.emplace(low, high).second);
      }
    }
    EXPECT_EQ(std::ssize(met), nodes * (nodes - 1) / 2);
  }
}

TEST(LinkSchedule, OnlyTheWantedPairsMeetAgain) {
  const std::set<NodePair> wanted{{0, 5}, {2, 5}};
  std::set<NodePair> met;
  const std::vector<Round> rounds = schedule_only(100, wanted);
  for (const Round& round : rounds) met.insert(round.begin(), round.end());
  EXPECT_EQ(rounds.size(), 2U);
  EXPECT_EQ(met, wanted);
}

}  // namespace
}  // namespace gloo_rocm::bench
