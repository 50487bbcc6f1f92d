// Which ranks share a host or a process, and which are seen to have ended.
#include "control/peer_info.h"

#include <gmock/gmock.h>

#include <map>

#include "support/process_marker.h"
#include "support/thread.h"

namespace gloo_rocm {
namespace {

// Without any `seen`, the process has no marker.
PeerInfo process(std::uint64_t marker, std::vector<std::uint64_t> seen, std::string host = "boot") {
  PeerInfo peer;
  peer.host_identity = std::move(host);
  peer.pid = 1;
  peer.marker = marker;
  peer.has_marker = !seen.empty();
  peer.markers_seen = std::move(seen);
  return peer;
}

// A letter for each rank's host.
std::string hosts_of(std::vector<PeerInfo>& peers) {
  identify_hosts(peers);
  std::map<std::string, char> letters;
  return join(peers, "", [&letters](const PeerInfo& peer) {
    return letters.try_emplace(peer.host_identity, 'a' + letters.size()).first->second;
  });
}

TEST(IdentifyHosts, TellsClonesApartInWhateverOrderTheRanksStarted) {
  std::vector peers = {process(1, {1, 3, 5}), process(2, {2}), process(3, {3}),
                       process(4, {2, 4}),    process(5, {5}), process(6, {6})};
  EXPECT_EQ(hosts_of(peers), "ababac");
}

TEST(IdentifyHosts, IgnoresAProcessThatWasClonedWithItsMachine) {
  std::vector peers = {process(1, {1, 9}), process(2, {2, 9})};
  EXPECT_EQ(hosts_of(peers), "ab");
}

TEST(IdentifyHosts, KeepsTheThreadsOfAProcessTogether) {
  std::vector peers = {process(1, {1}), process(2, {2}), process(1, {1})};
  EXPECT_EQ(hosts_of(peers), "aba");
}

TEST(IdentifyHosts, TakesARankWithoutAMarkerAtItsWordButJoinsNoClonesThroughIt) {
  std::vector peers = {process(1, {}), process(2, {2}), process(3, {3}), process(4, {}, "other"),
                       process(5, {}, "other")};
  EXPECT_EQ(hosts_of(peers), "aabcc");
}

TEST(Routes, DoNotUseLoopbackForACloneEvenBeforeThereIsATable) {
  PeerInfo root = process(1, {1});
  root.endpoints = {Endpoint::parse("127.0.0.1", 7).value(),
                    Endpoint::parse("192.0.2.1", 7).value()};
  EXPECT_EQ(routes_to(root, process(2, {2})).at(0).ip(), "192.0.2.1");
  EXPECT_EQ(routes_to(root, process(2, {1, 2})).at(0).ip(), "127.0.0.1");
}

TEST(PeerInfo, ContainersWithOnePidAreNotOneProcess) {
  EXPECT_FALSE(process(1, {1}).is_in_process_of(process(2, {1, 2})));
  const auto marker = per_process<ProcessMarker>();
  EXPECT_TRUE(PeerInfo::of_this_process().is_in_process_of(PeerInfo::of_this_process()));
}

class ProofOfDeath : public testing::Test {
 protected:
  void SetUp() override {
    if (!self_.has_marker) GTEST_SKIP() << "this sandbox hides its Unix sockets";
    peer_.marker = other_->id();
    peer_.markers_seen = other_->seen();
  }

  bool is_proved() const {
    std::vector peers = {self_, peer_};
    identify_hosts(peers);
    return peers[1].is_seen_to_have_ended(peers[0]);
  }

  static constexpr int kUnusedPid = INT32_MAX;

  const std::shared_ptr<ProcessMarker> marker_ = per_process<ProcessMarker>();
  const PeerInfo self_ = PeerInfo::of_this_process();
  std::optional<ProcessMarker> other_{std::in_place};
  PeerInfo peer_ = self_;
};

TEST_F(ProofOfDeath, InAnotherContainerIsTheEndOfTheMarkerWhateverThePid) {
  ++peer_.pid_namespace;
  peer_.pid = kUnusedPid;
  EXPECT_FALSE(is_proved());
  EXPECT_FALSE(other_->is_absent(self_.marker));
  EXPECT_FALSE(is_proved());
  other_.reset();
  peer_.pid = self_.pid;
  EXPECT_TRUE(is_proved());
}

TEST_F(ProofOfDeath, InThisContainerNeedsTheEndOfTheProcessToo) {
  other_.reset();
  EXPECT_FALSE(is_proved());
  peer_.pid = kUnusedPid;
  EXPECT_TRUE(is_proved());
}

TEST_F(ProofOfDeath, IsNotToBeHadForAPossibleClone) {
  other_.reset();
  peer_.pid = kUnusedPid;
  peer_.markers_seen = {peer_.marker};
  EXPECT_FALSE(is_proved());
  peer_.has_marker = false;
  EXPECT_FALSE(is_proved());
}

}  // namespace
}  // namespace gloo_rocm
