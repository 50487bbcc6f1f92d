#include "gloo_rocm/group/card_sharing.h"

#include <algorithm>
#include <map>
#include <span>
#include <string_view>

#include "support/log.h"

namespace gloo_rocm {

Fabric::Placement share_cards(std::vector<PeerInfo>& peers, int rank) {
  std::map<std::string_view, int> ranks_by_host;
  for (const PeerInfo& peer : peers) ++ranks_by_host[peer.host_identity];
  for (PeerInfo& peer : peers) {
    const int share = std::clamp(peer.cards / ranks_by_host[peer.host_identity], 1, kMaxRails);
    if (peer.cards > 0) peer.cards = static_cast<std::uint8_t>(share);
  }
  const PeerInfo& self = peers[rank];
  Fabric::Placement placement{.local_size = ranks_by_host[self.host_identity],
                              .cards_per_rank = std::max<int>(self.cards, 1)};
  for (const PeerInfo& lower : std::span(peers).first(rank)) {
    if (lower.host_identity == self.host_identity) ++placement.local_rank;
    if (lower.is_in_process_of(self)) ++placement.rank_in_process;
  }
  return placement;
}

void explain_lack_of_rdma(const RankMap& job, const FabricChoice& choice) {
  if (!is_logged(LogLevel::info)) return;
  std::vector<int> others = job.group().others();
  std::erase_if(others, [&](int rank) {
    return job.peer(rank).host_identity == job.self().host_identity ||
           job.can_use_rdma(job.group().rank, rank);
  });
  if (others.empty()) return;
  std::ranges::sort(others);
  log(LogLevel::info, job.own_name(), " uses no RDMA with ", job.short_names(others), ", because ",
      choice.fabric ? "no card is usable there" : choice.why_not);
}

}  // namespace gloo_rocm
