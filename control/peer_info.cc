#include "control/peer_info.h"

#include <unistd.h>

#include <algorithm>
#include <iterator>

#include "support/text.h"

namespace gloo_rocm {
namespace {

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
  return {gloo_rocm::host_name(), gloo_rocm::host_identity(), ::getpid(), {}, {}, {}};
}

bool PeerInfo::is_in_process_of(const PeerInfo& other) const {
  return pid == other.pid && host_identity == other.host_identity;
}

bool PeerInfo::is_seen_to_have_ended(const PeerInfo& self) const {
  return host_identity == self.host_identity && has_ended(pid);
}

void write_peer(WireWriter& writer, const PeerInfo& peer) {
  writer.put(peer.host_name).put(peer.host_identity).put(peer.pid).put(peer.local_name);
  writer.put(peer.interfaces).put(peer.cores).put(peer.spare_descriptors);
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
  peer.cores = reader.get<std::uint8_t>();
  peer.spare_descriptors = reader.get<std::uint8_t>();
  peer.endpoints = read_endpoints(reader);
  peer.advertised = read_endpoints(reader);
  if (peer.interfaces > peer.endpoints.size())
    throw ConnectionError("a message holds more interfaces than addresses");
  return peer;
}

std::string describe(int rank, const PeerInfo& peer) {
  return concat("rank ", rank, " (", peer.host_name, ", pid ", peer.pid, ")");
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
  const bool is_local = target.host_identity == origin.host_identity;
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
