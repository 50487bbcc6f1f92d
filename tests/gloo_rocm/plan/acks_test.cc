#include "gloo_rocm/plan/plan.h"

#include <array>
#include <set>
#include <utility>

#include <gtest/gtest.h>

#include "tests/gloo_rocm/plan/groups.h"
#include "tests/gloo_rocm/plan/trial.h"

namespace gloo_rocm {
namespace {

// Each pair is a sender and a receiver.
using Pairs = std::multiset<std::pair<int, int>>;

struct Exchange {
  Pairs sent;
  Pairs received;

  void add(int rank, const Round& round) {
    for (const Send& send : round.sends) {
      for (const int peer : send.peers) sent.emplace(rank, peer);
    }
    for (const Receive& receive : round.receives) received.emplace(receive.peer, rank);
  }
};

Pairs all_pairs_of(int size) {
  Pairs all;
  for (int rank = 0; rank < size; ++rank) {
    for (const int peer : Group{rank, size}.others()) all.emplace(rank, peer);
  }
  return all;
}

void check_acks(bool may_pass_on) {
  for (const AlgorithmEntry& entry : algorithm_entries()) {
    for (const int size : {2, 3, 7, kLargestIpcGroup}) {
      const Hosts hosts = hosts_of(size, size);
      Exchange data;
      std::array<Exchange, 2> acks;
      for (int rank = 0; rank < size; ++rank) {
        Plan plan =
            plan_of({entry, size, 1, &hosts, *chosen_hierarchies(entry, hosts).begin()}, rank);
        for (const Round& round : plan.rounds) data.add(rank, round);
        const std::size_t rounds = plan.rounds.size();
        add_acks(plan, {rank, size}, may_pass_on);
        ASSERT_EQ(plan.rounds.size(), rounds + 2);
        for (const std::size_t i : {0, 1}) acks[i].add(rank, plan.rounds[rounds + i]);
      }
      Pairs forth;
      Pairs back;
      for (const auto& [writer, reader] : std::set(data.sent.begin(), data.sent.end())) {
        forth.emplace(writer, reader);
        back.emplace(reader, writer);
      }
      if (may_pass_on) forth = all_pairs_of(size);
      EXPECT_EQ(acks[0].sent, back);
      EXPECT_EQ(acks[0].received, back);
      EXPECT_EQ(acks[1].sent, forth);
      EXPECT_EQ(acks[1].received, forth);
    }
  }
}

TEST(Acks, GoOnceFromEachReaderToItsWriterAndOnceBack) {
  check_acks(/*may_pass_on=*/false);
}

// A rank two hops from one that has failed must not end with what came from there.
TEST(Acks, AreAnsweredToAllRanksIfDataMayBePassedOn) {
  check_acks(/*may_pass_on=*/true);
}

TEST(Acks, ARankHoldsWhatItSendsAndItsScratchButNoLoans) {
  const PlanArgs args{{1, 4}};
  EXPECT_EQ(blocks_held(all_pairs_allreduce(args)), 1);
  EXPECT_EQ(blocks_held(direct_allreduce(args)), 3 + 1);
  EXPECT_EQ(blocks_held(bruck_allreduce(args)), 1 + 2 + 4);
}

}  // namespace
}  // namespace gloo_rocm
