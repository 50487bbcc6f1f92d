#include "rendezvous/cores.h"

#include <algorithm>
#include <map>
#include <set>

namespace gloo_rocm {

CpuAllowance CpuAllowance::of_this_thread() {
  return {usable_cores(), cpu_quotas()};
}

void CpuAllowance::write(WireWriter& writer) const {
  writer.put(static_cast<std::uint32_t>(cores.size()));
  for (const int core : cores) writer.put(static_cast<std::uint16_t>(core));
  writer.put(static_cast<std::uint32_t>(quotas.size()));
  for (const CpuQuota& quota : quotas) writer.put(quota.cgroup).put(quota.cores);
}

CpuAllowance CpuAllowance::read(WireReader& reader) {
  CpuAllowance allowance;
  for (auto left = reader.get<std::uint32_t>(); left > 0; --left)
    allowance.cores.push_back(reader.get<std::uint16_t>());
  for (auto left = reader.get<std::uint32_t>(); left > 0; --left)
    allowance.quotas.push_back({reader.get<std::uint64_t>(), reader.get<int>()});
  return allowance;
}

// A launcher may bind each rank to a core of its own, so what counts is a host's cores together.
// A quota is divided among the ranks in its cgroup, which may be one container's or a whole pod's.
// Ranks in one process share its threads, so further cores are of no use to them.
void share_out_cores(std::vector<PeerInfo>& peers, const std::vector<CpuAllowance>& allowances) {
  struct Host {
    int ranks = 0;
    std::set<int> cores;
    std::map<std::uint64_t, int> ranks_in_process;
    std::map<std::uint64_t, int> ranks_in_cgroup;
  };
  std::map<std::string, Host> hosts;
  for (std::size_t rank = 0; rank < peers.size(); ++rank) {
    Host& host = hosts[peers[rank].host_identity];
    ++host.ranks;
    host.cores.insert(allowances[rank].cores.begin(), allowances[rank].cores.end());
    ++host.ranks_in_process[peers[rank].marker];
    for (const CpuQuota& quota : allowances[rank].quotas) ++host.ranks_in_cgroup[quota.cgroup];
  }
  for (std::size_t rank = 0; rank < peers.size(); ++rank) {
    PeerInfo& peer = peers[rank];
    const Host& host = hosts[peer.host_identity];
    int cores = static_cast<int>(host.cores.size()) / host.ranks;
    cores = std::min(cores, static_cast<int>(allowances[rank].cores.size()));
    if (host.ranks_in_process.at(peer.marker) > 1) cores = std::min(cores, 1);
    for (const CpuQuota& quota : allowances[rank].quotas)
      cores = std::min(cores, quota.cores / host.ranks_in_cgroup.at(quota.cgroup));
    peer.cores = static_cast<std::uint8_t>(std::clamp(cores, 0, UINT8_MAX));
  }
}

}  // namespace gloo_rocm
