// Divides each host's RDMA cards among the ranks of a job.
#pragma once

#include <vector>

#include "control/peer_info.h"
#include "gloo_rocm/core/rank_map.h"
#include "transport/factory.h"

namespace gloo_rocm {

/// Turns each rank's count of cards into its share, and returns where `rank` stands on its host.
Fabric::Placement share_cards(std::vector<PeerInfo>& peers, int rank);

/// Logs why links to other hosts will not use RDMA, if there are such links.
void explain_lack_of_rdma(const RankMap& job, const FabricChoice& choice);

}  // namespace gloo_rocm
