#include "rendezvous/cores.h"

#include <algorithm>
#include <map>
#include <set>

#include "support/host.h"

namespace gloo_rocm {

CpuAllowance CpuAllowance::of_this_thread() {
  return {usable_cores(), core_quota()};
}

void CpuAllowance::write(WireWriter& writer) const {
  writer.put(quota).put(static_cast<std::uint32_t>(cores.size()));
  for (const int core : cores) writer.put(static_cast<std::uint16_t>(core));
}

CpuAllowance CpuAllowance::read(WireReader& reader) {
  CpuAllowance allowance{{}, reader.get<int>()};
  for (auto left = reader.get<std::uint32_t>(); left > 0; --left)
    allowance.cores.push_back(reader.get<std::uint16_t>());
  return allowance;
}

// A launcher may bind each rank to a core of its own, so what counts is a host's cores together.
// Ranks in one process share its threads, so further cores are of no use to them.
void share_out_cores(std::vector<PeerInfo>& peers, const std::vector<CpuAllowance>& allowances) {
  struct Host {
    int quota = 0;
    std::set<int> cores;
    std::multiset<int> pids;
  };
  std::map<std::string, Host> hosts;
  for (std::size_t rank = 0; rank < peers.size(); ++rank) {
    Host& host = hosts[peers[rank].host_identity];
    host.quota = std::max(host.quota, allowances[rank].quota);
    host.cores.insert(allowances[rank].cores.begin(), allowances[rank].cores.end());
    host.pids.insert(peers[rank].pid);
  }
  for (std::size_t rank = 0; rank < peers.size(); ++rank) {
    PeerInfo& peer = peers[rank];
    const Host& host = hosts[peer.host_identity];
    const std::size_t cores =
        host.quota > 0 ? std::min<std::size_t>(host.quota, host.cores.size()) : host.cores.size();
    const std::size_t usable = host.pids.count(peer.pid) > 1 ? 1 : allowances[rank].cores.size();
    peer.cores = static_cast<std::uint8_t>(
        std::min<std::size_t>({cores / host.pids.size(), usable, UINT8_MAX}));
  }
}

}  // namespace gloo_rocm
