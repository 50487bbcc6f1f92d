#include "rendezvous/cores.h"

#include <gmock/gmock.h>

#include <numeric>

namespace gloo_rocm {
namespace {

using testing::ElementsAre;

struct ContainerRank {
  std::uint64_t process;
  std::vector<CpuQuota> quotas{};
};

// On one host with 16 cores, where every rank is the first process of a container.
std::vector<int> cores_of(const std::vector<ContainerRank>& ranks) {
  std::vector<int> all(16);
  std::iota(all.begin(), all.end(), 0);
  std::vector<PeerInfo> peers;
  std::vector<CpuAllowance> allowances;
  for (const auto& [process, quotas] : ranks) {
    peers.emplace_back().pid = 1;
    peers.back().marker = process;
    WireWriter writer;
    CpuAllowance{all, quotas}.write(writer);
    WireReader reader(writer.bytes());
    allowances.push_back(CpuAllowance::read(reader));
  }
  share_out_cores(peers, allowances);
  std::vector<int> cores;
  for (const PeerInfo& peer : peers) cores.push_back(peer.cores);
  return cores;
}

TEST(ShareOutCores, GivesOneToEachThreadOfAProcessAndAnEqualPartToAnyOtherRank) {
  EXPECT_THAT(cores_of({{1}, {2}, {3}, {3}}), ElementsAre(4, 4, 1, 1));
}

TEST(ShareOutCores, LeavesEachContainerItsOwnQuota) {
  EXPECT_THAT(cores_of({{1, {{10, 4}}}, {2, {{11, 2}}}, {3}}), ElementsAre(4, 2, 5));
}

TEST(ShareOutCores, DividesAQuotaAmongTheRanksInItsCgroup) {
  EXPECT_THAT(cores_of({{1, {{9, 6}, {10, 4}}}, {2, {{9, 6}, {11, 2}}}}), ElementsAre(3, 2));
  EXPECT_THAT(cores_of({{1, {{9, 1}}}, {2, {{9, 1}}}}), ElementsAre(0, 0));
}

}  // namespace
}  // namespace gloo_rocm
