#include "control/peer_info.h"

#include <unistd.h>

#include <algorithm>
#include <iterator>
#include <map>
#include <numeric>

#include "support/host.h"
#include "support/process_marker.h"
#include "support/text.h"
#include "support/thread.h"

namespace gloo_rocm {
namespace {

// identify_hosts() appends this, and the marker of the host's first rank, to an identity.
constexpr char kHostSuffix = '#';

bool is_identified(const PeerInfo& peer) {
  return peer.host_identity.find(kHostSuffix) != std::string::npos;
}

// What the rank's kernel has told it, which clones have in common.
std::string_view reported_host(const PeerInfo& peer) {
  return std::string_view(peer.host_identity).substr(0, peer.host_identity.find(kHostSuffix));
}

bool has_seen(const PeerInfo& observer, const PeerInfo& other) {
  return std::ranges::find(observer.markers_seen, other.marker) != observer.markers_seen.end();
}

// Also for ranks that are not yet in one table. A rank without a marker is taken at its word.
bool are_on_one_host(const PeerInfo& first, const PeerInfo& second) {
  if (is_identified(first) && is_identified(second))
    return first.host_identity == second.host_identity;
  return reported_host(first) == reported_host(second) &&
         (!first.has_marker || !second.has_marker || has_seen(first, second) ||
          has_seen(second, first));
}

// Sets of ranks, each of which is known by its lowest rank.
class DisjointSets {
 public:
  explicit DisjointSets(std::size_t size) : parents_(size) {
    std::iota(parents_.begin(), parents_.end(), 0);
  }

  std::size_t find(std::size_t rank) {
    while (parents_[rank] != rank) rank = parents_[rank] = parents_[parents_[rank]];
    return rank;
  }

  void unite(std::size_t first, std::size_t second) {
    const auto [lower, higher] = std::minmax({find(first), find(second)});
    parents_[higher] = lower;
  }

 private:
  std::vector<std::size_t> parents_;
};

void write_endpoints(WireWriter& writer, const std::vector<Endpoint>& endpoints) {
  writer.put(static_cast<std::uint32_t>(endpoints.size()));
  for (const Endpoint& endpoint : endpoints) writer.put(endpoint.ip()).put(endpoint.port());
}

std::vector<Endpoint> read_endpoints(WireReader& reader) {
  std::vector<Endpoint> endpoints;
  for (auto left = reader.get<std::uint32_t>(); left > 0; --left) {
    const std::string ip = reader.get_string();
    const auto endpoint = Endpoint::parse(ip, reader.get<std::uint16_t>());
    if (!endpoint) throw ConnectionError("a message holds a damaged address");
    endpoints.push_back(*endpoint);
  }
  return endpoints;
}

}  // namespace

PeerInfo PeerInfo::of_this_process() {
  const auto own = per_process<ProcessMarker>();
  PeerInfo self{gloo_rocm::host_name(), gloo_rocm::host_identity(), ::getpid(), {}, {}, {}};
  self.marker = own->id();
  if (own->is_on_host_of_this_thread()) self.markers_seen = own->seen();
  self.has_marker = !self.markers_seen.empty();
  self.pid_namespace = gloo_rocm::pid_namespace();
  return self;
}

bool PeerInfo::is_in_process_of(const PeerInfo& other) const {
  return marker == other.marker && pid == other.pid && reported_host(*this) == reported_host(other);
}

// Without both markers, the rank may be on a clone of this host, where its pid means nothing.
bool PeerInfo::is_seen_to_have_ended(const PeerInfo& self) const {
  if (!has_marker || !self.has_marker || !are_on_one_host(*this, self)) return false;
  const auto own = per_process<ProcessMarker>();
  return own->id() == self.marker && own->is_absent(marker) &&
         (pid_namespace != self.pid_namespace || has_ended(pid));
}

void identify_hosts(std::vector<PeerInfo>& peers) {
  DisjointSets hosts(peers.size());
  std::map<std::pair<std::string_view, std::uint64_t>, std::size_t> by_marker;
  std::map<std::string_view, std::size_t> by_identity;
  for (std::size_t rank = 0; rank < peers.size(); ++rank) {
    const PeerInfo& peer = peers[rank];
    by_identity.try_emplace(reported_host(peer), rank);
    if (peer.has_marker) by_marker.try_emplace({reported_host(peer), peer.marker}, rank);
  }
  for (std::size_t rank = 0; rank < peers.size(); ++rank) {
    const std::string_view reported = reported_host(peers[rank]);
    for (const std::uint64_t marker : peers[rank].markers_seen) {
      const auto seen = by_marker.find({reported, marker});
      if (seen != by_marker.end()) hosts.unite(rank, seen->second);
    }
    // Without a marker, a rank is taken to be on some host that reports its identity.
    if (peers[rank].has_marker) continue;
    const auto marked = by_marker.lower_bound({reported, 0});
    const bool is_any_marked = marked != by_marker.end() && marked->first.first == reported;
    hosts.unite(rank, is_any_marked ? marked->second : by_identity.at(reported));
  }
  for (std::size_t rank = 0; rank < peers.size(); ++rank) {
    PeerInfo& peer = peers[rank];
    peer.host_identity = concat(reported_host(peer), kHostSuffix, peers[hosts.find(rank)].marker);
    peer.markers_seen = {};
  }
}

void write_peer(WireWriter& writer, const PeerInfo& peer) {
  writer.put(peer.host_name).put(peer.host_identity).put(peer.pid).put(peer.local_name);
  writer.put(peer.interfaces).put(peer.cards).put(peer.cores).put(peer.spare_descriptors);
  writer.put(peer.marker).put(peer.has_marker).put(peer.pid_namespace);
  writer.put(static_cast<std::uint32_t>(peer.markers_seen.size()));
  for (const std::uint64_t marker : peer.markers_seen) writer.put(marker);
  write_endpoints(writer, peer.endpoints);
  write_endpoints(writer, peer.advertised);
}

PeerInfo read_peer(WireReader& reader) {
  PeerInfo peer;
  peer.host_name = reader.get_string();
  peer.host_identity = reader.get_string();
  peer.pid = reader.get<std::int32_t>();
  peer.local_name = reader.get_string();
  peer.interfaces = reader.get<std::uint8_t>();
  peer.cards = reader.get<std::uint8_t>();
  peer.cores = reader.get<std::uint8_t>();
  peer.spare_descriptors = reader.get<std::uint8_t>();
  peer.marker = reader.get<std::uint64_t>();
  peer.has_marker = reader.get<bool>();
  peer.pid_namespace = reader.get<std::uint64_t>();
  for (auto left = reader.get<std::uint32_t>(); left > 0; --left)
    peer.markers_seen.push_back(reader.get<std::uint64_t>());
  peer.endpoints = read_endpoints(reader);
  peer.advertised = read_endpoints(reader);
  if (peer.interfaces > peer.endpoints.size())
    throw ConnectionError("a message holds more interfaces than addresses");
  return peer;
}

std::string describe_process(const PeerInfo& peer) {
  return concat(peer.host_name, ", pid ", peer.pid);
}

std::string describe(int rank, const PeerInfo& peer) {
  return concat("rank ", rank, " (", describe_process(peer), ")");
}

std::string describe_ranks(const std::vector<int>& ranks) {
  constexpr std::size_t kMostListed = 16;
  std::vector<std::string> items;
  for (const int rank : ranks) items.push_back(concat(rank));
  if (items.size() > kMostListed) {
    items.resize(kMostListed);
    items.back() = concat(ranks.size() - kMostListed + 1, " more");
  }
  if (items.size() <= 1) return "rank " + join(items, "");
  const std::string last = items.back();
  items.pop_back();
  return concat("ranks ", join(items, ", "), " and ", last);
}

std::vector<Endpoint> routes_to(const PeerInfo& target, const PeerInfo& origin, int rail) {
  const bool is_local = are_on_one_host(target, origin);
  // An address that both hosts have, such as a container bridge's, would lead back to the origin.
  const auto is_shared = [&origin](const Endpoint& endpoint) {
    return std::any_of(origin.endpoints.begin(), origin.endpoints.end(),
                       [&endpoint](const Endpoint& own) { return own.ip() == endpoint.ip(); });
  };
  std::vector<Endpoint> routes = is_local ? std::vector<Endpoint>() : target.advertised;
  std::copy_if(target.endpoints.begin(), target.endpoints.end(), std::back_inserter(routes),
               [&](const Endpoint& endpoint) {
                 return is_local ? endpoint.is_loopback()
                                 : !endpoint.is_loopback() && !is_shared(endpoint);
               });
  if (routes.empty()) routes = target.endpoints;
  if (is_local && routes.size() > 1) routes.erase(routes.begin() + 1, routes.end());
  if (rail > 0 && target.interfaces > 1) {
    const std::string preferred = target.endpoints[rail % target.interfaces].ip();
    const auto route = std::ranges::find(routes, preferred, &Endpoint::ip);
    if (route != routes.end()) std::rotate(routes.begin(), route, route + 1);
  }
  return routes;
}

}  // namespace gloo_rocm
