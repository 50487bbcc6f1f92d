// What the ranks of a group know about each other.
#pragma once

#include <cstdint>
#include <string>
#include <vector>

#include "support/endpoint.h"
#include "support/wire.h"

namespace gloo_rocm {

struct Member {
  std::string host_name;
  std::string host_identity;
  std::int32_t pid = 0;

  /// Where its doorway listens for TCP.
  std::vector<Endpoint> endpoints;

  /// Where other hosts reach that doorway through NAT.
  std::vector<Endpoint> advertised;

  /// The name of its doorway's Unix socket; empty if it offers no shared memory.
  std::string local_name;

  /// How many of the first `endpoints` are on as many interfaces, all of which the user has named.
  std::uint8_t interfaces = 0;

  /// How many cores it can keep busy without taking any from another rank. Rank 0 works this out.
  std::uint8_t cores = 1;

  /// How many descriptors one of its groups may spend on further rails.
  std::uint8_t spare_descriptors = UINT8_MAX;

  /// Whether its host has more ranks than cores.
  bool is_crowded() const { return cores == 0; }
};

void write_member(WireWriter& writer, const Member& member);
Member read_member(WireReader& reader);

/// "rank 3 (node7, pid 4121)".
std::string describe(int rank, const Member& member);

/// "rank 3" or "ranks 3, 5 and 6", cut short if there are many.
std::string describe_ranks(const std::vector<int>& ranks);

/// Those of `target`'s endpoints that are worth trying from `origin`'s host, best first. Each
/// rail prefers the next of the target's named interfaces.
std::vector<Endpoint> routes_to(const Member& target, const Member& origin, int rail = 0);

}  // namespace gloo_rocm
