#include "gloo_rocm/group/card_sharing.h"

#include <gmock/gmock.h>

#include "tests/fixtures/warnings.h"

namespace gloo_rocm {
namespace {

// Each rank is a process without free cores, and has a host and the number of that host's cards.
PeerTable job_of(const std::vector<std::pair<const char*, int>>& ranks) {
  PeerTable table;
  for (const auto& [host, cards] : ranks) {
    PeerInfo& peer = table.peers.emplace_back();
    peer.host_name = peer.host_identity = host;
    peer.pid = static_cast<int>(peer.marker = table.peers.size());
    peer.cards = static_cast<std::uint8_t>(cards);
  }
  return table;
}

Topology topology_of(PeerTable table) {
  share_cards(table.peers, 0);
  return RankMap(std::move(table), 0).topology(0);
}

TEST(CardSharing, EachCardOfARanksShareBecomesARail) {
  EXPECT_EQ(topology_of(job_of({{"a", 4}, {"b", 4}})).rails, 4);
  EXPECT_EQ(topology_of(job_of({{"a", 4}, {"a", 4}, {"b", 4}, {"b", 4}})).rails, 2);
  EXPECT_EQ(topology_of(job_of({{"a", 1}, {"a", 1}, {"b", 4}})).rails, 1);
  EXPECT_EQ(topology_of(job_of({{"a", 8}, {"b", 8}})).rails, kMaxRails);
  EXPECT_EQ(topology_of(job_of({{"a", 4}, {"a", 4}})).rails, 1);
  EXPECT_EQ(topology_of(job_of({{"a", 4}, {"b", 0}})).rails, 1);
}

TEST(CardSharing, ARankKnowsItsPlaceOnItsHost) {
  PeerTable table = job_of({{"a", 4}, {"b", 4}, {"a", 4}, {"b", 4}});
  const Fabric::Placement placement = share_cards(table.peers, 3);
  EXPECT_EQ(placement.local_rank, 1);
  EXPECT_EQ(placement.local_size, 2);
  EXPECT_EQ(placement.cards_per_rank, 2);
  EXPECT_EQ(placement.rank_in_process, 0);
}

TEST(CardSharing, RdmaJoinsOnlyRanksOfTwoHostsThatBothHaveCards) {
  const RankMap ranks(job_of({{"a", 1}, {"a", 1}, {"b", 1}, {"c", 0}}), 0);
  EXPECT_FALSE(ranks.can_use_rdma(0, 1));
  EXPECT_TRUE(ranks.can_use_rdma(0, 2));
  EXPECT_FALSE(ranks.can_use_rdma(0, 3));
}

TEST(CardSharing, TheLogSaysWhyOtherHostsGetNoRdma) {
  const auto explain = [](const PeerTable& table) {
    const FabricChoice choice = FabricChoice::make({.has_credentials = true});
    return log_of(LogLevel::info, [&] { explain_lack_of_rdma(RankMap(table, 0), choice); });
  };
  EXPECT_THAT(explain(job_of({{"a", 0}, {"a", 0}, {"b", 0}})),
              testing::EndsWith("uses no RDMA with rank 2, because a secret or a certificate asks "
                                "for encryption"));
  EXPECT_EQ(explain(job_of({{"a", 0}, {"a", 0}})), "");
}

}  // namespace
}  // namespace gloo_rocm
