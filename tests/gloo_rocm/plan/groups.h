// The groups that plans are tried in.
#pragma once

#include <set>
#include <string>
#include <vector>

#include "gloo_rocm/plan/selection.h"

namespace gloo_rocm {

/// Consecutive ranks share a host. The last host may have fewer.
Hosts hosts_of(int size, int per_host);

struct HostLayout {
  std::string name;
  Hosts hosts;
};

/// One host, a host each, and every other kind: contiguous, interleaved, random, a rank alone on
/// its host, and half of the ranks on one. In small groups some coincide, and are there once.
std::vector<HostLayout> host_layouts(int size);

/// `hosts` with every kind of link that they can have, crowded and not.
std::vector<Topology> topologies_of(const Hosts& hosts, int size);

/// 0, and each power of two up to 2^36 with its successor.
std::vector<std::size_t> call_sizes();

/// Every Hierarchy that the library chooses for `entry` on these hosts.
std::set<Hierarchy> chosen_hierarchies(const AlgorithmEntry& entry, const Hosts& hosts);

/// Also the hierarchies that are chosen only for more hosts, so that small groups can try them.
std::set<Hierarchy> all_hierarchies(const AlgorithmEntry& entry, const Hosts& hosts);

}  // namespace gloo_rocm
