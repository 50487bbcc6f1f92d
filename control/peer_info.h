// What the ranks of a group know about each other.
#pragma once

#include <cstdint>
#include <string>
#include <vector>

#include "control/handshake.h"
#include "support/endpoint.h"
#include "support/wire.h"

namespace gloo_rocm {

struct PeerInfo {
  std::string host_name;

  /// In a peer table, it is equal exactly for ranks that share a kernel and a network namespace.
  std::string host_identity;

  std::int32_t pid = 0;

  /// Where the rank listens for TCP.
  std::vector<Endpoint> endpoints;

  /// Where other hosts reach the rank through NAT.
  std::vector<Endpoint> advertised;

  /// The name of the rank's Unix socket; empty if the rank offers no shared memory.
  std::string local_name;

  /// How many of the first `endpoints` are on separate interfaces that the user has named.
  std::uint8_t interfaces = 0;

  /// How many of libfabric's cards the rank may use. Once the job has started, it is the rank's
  /// share of them.
  std::uint8_t cards = 0;

  /// How many cores the rank can use without taking any from another rank. Rank 0 works this out.
  std::uint8_t cores = 1;

  /// How many descriptors each group of the rank may spend on further rails.
  std::uint8_t spare_descriptors = UINT8_MAX;

  /// The id of the process's ProcessMarker, and whether other processes of the host can see it.
  std::uint64_t marker = 0;
  bool has_marker = false;

  /// The markers that the process has seen. Empty in a peer table.
  std::vector<std::uint64_t> markers_seen{};

  /// Where `pid` is valid. Every container has a namespace of its own.
  std::uint64_t pid_namespace = 0;

  /// The fields that tell this process from others. They hold for as long as the EventLoop lives.
  static PeerInfo of_this_process();

  bool is_in_process_of(const PeerInfo& other) const;

  /// Whether this host's kernel proves that the rank's process has ended. `self` is the caller.
  /// Between containers, a process has also ended once it has destroyed its last communicator.
  bool is_seen_to_have_ended(const PeerInfo& self) const;

  /// Whether the rank's host has more ranks than cores.
  bool is_oversubscribed() const { return cores == 0; }
};

/// The outcome of the bootstrap.
struct PeerTable {
  Token token;
  std::vector<PeerInfo> peers;  ///< By rank.
};

/// Tells apart the hosts that report one `host_identity`, as clones of a virtual machine do. The
/// root calls it for a new peer table, with the fields that of_this_process() has set on each rank.
void identify_hosts(std::vector<PeerInfo>& peers);

void write_peer(WireWriter& writer, const PeerInfo& peer);
PeerInfo read_peer(WireReader& reader);

/// "node7, pid 4121".
std::string describe_process(const PeerInfo& peer);

/// "rank 3 (node7, pid 4121)".
std::string describe(int rank, const PeerInfo& peer);

/// "rank 3" or "ranks 3, 5 and 6", cut short if there are many.
std::string describe_ranks(const std::vector<int>& ranks);

/// The endpoints of `target` that are worth trying from `origin`'s host, best first. Each
/// rail prefers the next of the target's named interfaces.
std::vector<Endpoint> routes_to(const PeerInfo& target, const PeerInfo& origin, int rail = 0);

}  // namespace gloo_rocm
