#include "benchmarks/measure/runner.h"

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

// A megabyte in 500 microseconds is 2 GB/s.
Bandwidth bandwidth_of(Collective call, int ranks) {
  return bandwidth({.collective = call, .bytes = 1'000'000, .ranks = ranks}, 500);
}

TEST(BenchmarkStatistics, AllreduceSendsTwiceTheOtherRanksShare) {
  using enum Collective;
  for (const Collective call : {allreduce, allreduce_fused, allreduce_replicas}) {
    EXPECT_DOUBLE_EQ(bandwidth_of(call, 4).algorithm, 2);
    EXPECT_DOUBLE_EQ(bandwidth_of(call, 4).bus, 3);
    EXPECT_DOUBLE_EQ(bandwidth_of(call, 2).bus, 2);
    EXPECT_DOUBLE_EQ(bandwidth_of(call, 1).bus, 0);
  }
}

TEST(BenchmarkStatistics, ARanksOwnShareDoesNotTravel) {
  using enum Collective;
  for (const Collective call : {allgather, reduce_scatter, all_to_all, gather, scatter, gatherv}) {
    EXPECT_DOUBLE_EQ(bandwidth_of(call, 4).bus, 1.5) << name_of(call);
  }
}

TEST(BenchmarkStatistics, OtherCallsSendTheBufferOnce) {
  using enum Collective;
  for (const Collective call : {broadcast, broadcast_fused, reduce, send_recv, ping_pong}) {
    EXPECT_DOUBLE_EQ(bandwidth_of(call, 8).bus, 2) << name_of(call);
  }
}

TEST(BenchmarkStatistics, ACallTooShortForTheClockHasNoBandwidth) {
  EXPECT_EQ(bandwidth({.bytes = 8}, 0).algorithm, 0);
}

}  // namespace
}  // namespace gloo_rocm::bench
