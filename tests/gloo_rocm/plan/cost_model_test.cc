// The model against calls that are small enough to work out on paper, and against the manual.

#include "tests/gloo_rocm/plan/cost_model.h"

#include <fstream>
#include <string>

#include <gtest/gtest.h>

#include "tests/gloo_rocm/plan/cost_table.h"
#include "tests/gloo_rocm/plan/groups.h"

namespace gloo_rocm {
namespace {

TEST(CostModel, AddsUpTheRoundsOfOneSlice) {
  const Cost cost = cost_of({Collective::allreduce, 1000}, {hosts_of(32, 1), 32, true});
  EXPECT_EQ(cost.algorithm, Algorithm::recursive_doubling);
  EXPECT_EQ(cost.rounds, 5);
  EXPECT_EQ(cost.slices, 1);
  EXPECT_EQ(cost.messages, 5);
  EXPECT_EQ(cost.links, 5);
  EXPECT_EQ(cost.rank_bytes, 5000);
  EXPECT_EQ(cost.host_bytes, 5000);
  EXPECT_EQ(cost.nanoseconds, 5 * (20'000 + 2'000 + 100));
}

// The root writes once for its 3 local peers, and once for the other host, which passes it on.
TEST(CostModel, CountsAMessageToLocalRanksOnceAndNotAsLeavingTheHost) {
  const Cost cost = cost_of({Collective::broadcast, 1000}, {hosts_of(8, 4), 8, true});
  EXPECT_EQ(cost.messages, 2);
  EXPECT_EQ(cost.links, 4);
  EXPECT_EQ(cost.rank_bytes, 2000);
  EXPECT_EQ(cost.host_bytes, 1000);
  EXPECT_EQ(cost.nanoseconds, (20'000 + 2'000 + 200) + (1'000 + 100));
}

// 10 tiles between two ranks: the second lane hides the latency of all but the first.
TEST(CostModel, OverlapsSlices) {
  const std::int64_t tile = 511 * 1024;
  const Cost cost = cost_of({Collective::broadcast, 10 * tile}, {hosts_of(2, 1), 2, true});
  EXPECT_EQ(cost.slices, 10);
  EXPECT_EQ(cost.messages, 10);
  EXPECT_EQ(cost.host_bytes, 10 * tile);
  EXPECT_EQ(cost.nanoseconds, 20'000 + 10 * (2'000 + tile / 10));
}

TEST(EveryAlgorithmsCost, IsInTheManualAsTheModelHasIt) {
  std::ifstream page(GLOO_ROCM_ALGORITHMS_PAGE);
  ASSERT_TRUE(page.is_open());
  std::string table;
  for (std::string line; std::getline(page, line);) {
    if (!table.empty() && line.empty()) break;
    if (!table.empty() || line.starts_with("| Call | Hosts")) table += line + "\n";
  }
  EXPECT_EQ(table, cost_table()) << "Replace the table with what print_costs prints.";
}

}  // namespace
}  // namespace gloo_rocm
