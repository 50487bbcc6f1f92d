#include "benchmarks/statistics.h"

#include <gtest/gtest.h>

#include <numeric>
#include <vector>

namespace gloo_rocm::bench {
namespace {

Times times_of(std::vector<float> microseconds) {
  return summarize(microseconds);
}

TEST(BenchmarkStatistics, OneSlowCallMovesTheMeanButNotTheMedian) {
  const Times times = times_of({3, 90, 1, 4, 2});
  EXPECT_EQ(times.median, 3);
  EXPECT_EQ(times.p99, 90);
  EXPECT_EQ(times.mean, 20);
}

TEST(BenchmarkStatistics, TheMedianOfAnEvenCountIsBetweenTheMiddleTwo) {
  EXPECT_EQ(times_of({8, 1, 2, 5}).median, 3.5);
}

TEST(BenchmarkStatistics, P99IsTheNearestRank) {
  for (const auto& [count, p99] : {std::pair{1, 1}, {99, 99}, {100, 99}, {150, 149}, {1000, 990}}) {
    std::vector<float> descending(count);
    std::iota(descending.rbegin(), descending.rend(), 1.0F);
    EXPECT_EQ(times_of(descending).p99, p99) << count;
  }
}

TEST(BenchmarkStatistics, AllreduceSendsTwiceTheOtherRanksShare) {
  const Workload work{.collective = Collective::allreduce, .bytes = 1'000'000};
  EXPECT_DOUBLE_EQ(bandwidth(work, 4, 500).algorithm, 2);
  EXPECT_DOUBLE_EQ(bandwidth(work, 4, 500).bus, 3);
  EXPECT_DOUBLE_EQ(bandwidth(work, 2, 500).bus, 2);
  EXPECT_DOUBLE_EQ(bandwidth(work, 1, 500).bus, 0);
}

TEST(BenchmarkStatistics, BroadcastSendsTheBufferOnce) {
  EXPECT_DOUBLE_EQ(bandwidth({.collective = Collective::broadcast, .bytes = 4096}, 8, 2).bus,
                   2.048);
}

TEST(BenchmarkStatistics, ACallTooShortForTheClockHasNoBandwidth) {
  EXPECT_EQ(bandwidth({.bytes = 8}, 2, 0).algorithm, 0);
}

}  // namespace
}  // namespace gloo_rocm::bench
