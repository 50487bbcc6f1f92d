// Divides each host's cores among its ranks. That decides how many rails a group has, and whether a
// waiting rank spins.
#pragma once

#include <vector>

#include "control/peer_info.h"
#include "support/host.h"

namespace gloo_rocm {

/// The CPU time that one rank may use.
struct CpuAllowance {
  std::vector<int> cores;
  std::vector<CpuQuota> quotas{};

  static CpuAllowance of_this_thread();

  void write(WireWriter& writer) const;
  static CpuAllowance read(WireReader& reader);
};

/// Sets the `cores` of all `peers`. Both vectors are by rank.
void share_out_cores(std::vector<PeerInfo>& peers, const std::vector<CpuAllowance>& allowances);

}  // namespace gloo_rocm
