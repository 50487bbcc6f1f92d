#include "gloo_rocm/status/findings.h"

#include <gmock/gmock.h>

#include "support/text.h"

namespace gloo_rocm {
namespace {

using namespace std::chrono_literals;
using State = RankStatus::State;

GroupStatus healthy_group(int size) {
  GroupStatus group{"", "id", "world"};
  for (int rank = 0; rank < size; ++rank)
    group.ranks.push_back({concat("node", rank), 100 + rank, std::nullopt, State::answered});
  return group;
}

void stall(RankStatus& rank, int awaited, std::chrono::nanoseconds time) {
  rank.call = "barrier #7";
  rank.awaited = {awaited};
  rank.time_waiting = time;
}

TEST(Findings, AShortWaitIsNone) {
  GroupStatus group = healthy_group(2);
  stall(group.ranks[0], 1, 999ms);
  EXPECT_THAT(list_findings(group), testing::IsEmpty());
}

TEST(Findings, AChainOfWaitsNamesOnlyItsEnd) {
  GroupStatus group = healthy_group(3);
  stall(group.ranks[0], 2, 12500ms);
  stall(group.ranks[2], 1, 12500ms);
  group.ranks[1].last_call = "barrier #6";
  group.ranks[1].global_rank = 9;
  group.stragglers = {{0, 0.07}};
  EXPECT_THAT(list_findings(group),
              testing::ElementsAre(
                  "late rank: rank 1 (global rank 9, node1, pid 101) has kept rank 2 waiting for "
                  "12 s; it is in no call, and its last collective was barrier #6"));

  group.ranks[1] = {"node1", 101, std::nullopt, State::silent};
  EXPECT_THAT(list_findings(group),
              testing::ElementsAre("silent rank: rank 1 (node1, pid 101) does not answer, so it is "
                                   "stopped or cut off"));
}

TEST(Findings, ACycleOfWaitsNamesAllItsRanks) {
  GroupStatus group = healthy_group(3);
  stall(group.ranks[0], 2, 2s);
  stall(group.ranks[2], 0, 3s);
  EXPECT_THAT(list_findings(group),
              testing::ElementsAre(testing::StartsWith(
                  "stuck ranks: ranks 0 and 2 have been waiting for each other for 3 s")));
}

TEST(Findings, ALateRankHidesNoCycleElsewhere) {
  GroupStatus group = healthy_group(5);
  for (const auto& [rank, awaited] : {std::pair{0, 1}, {1, 0}, {2, 3}, {4, 2}})
    stall(group.ranks[rank], awaited, 2s);
  EXPECT_THAT(list_findings(group),
              testing::ElementsAre(testing::StartsWith("late rank: rank 3 "),
                                   testing::StartsWith("stuck ranks: ranks 0 and 1 have")));
}

TEST(Findings, ManyRanksWithOneFaultShareASentence) {
  GroupStatus group = healthy_group(4096);
  for (int rank = 1; rank < 4096; ++rank) group.ranks[rank].state = State::gone;
  const std::vector<std::string> findings = list_findings(group);
  ASSERT_EQ(findings.size(), 9U);
  EXPECT_THAT(findings.front(),
              testing::StartsWith("lost rank: rank 1 (node1, pid 101) has ended"));
  EXPECT_THAT(findings.back(), testing::StartsWith("lost rank: likewise ranks 9"));
  EXPECT_LT(findings.back().size(), 200U);
}

TEST(Findings, RanksThatWereNotAskedAreNotCalledHealthy) {
  GroupStatus group = healthy_group(2);
  group.ranks[1].state = State::unknown;
  EXPECT_THAT(list_findings(group),
              testing::ElementsAre("incomplete: there was no time to ask rank 1"));
}

}  // namespace
}  // namespace gloo_rocm
