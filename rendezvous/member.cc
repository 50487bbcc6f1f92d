#include "rendezvous/member.h"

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

void write_member(WireWriter& writer, const Member& member) {
  writer.put(member.host_name).put(member.host_identity).put(member.pid).put(member.local_name);
  writer.put(member.interfaces).put(member.cores).put(member.spare_descriptors);
  write_endpoints(writer, member.endpoints);
  write_endpoints(writer, member.advertised);
}

Member read_member(WireReader& reader) {
  Member member;
  member.host_name = reader.get_string();
  member.host_identity = reader.get_string();
  member.pid = reader.get<std::int32_t>();
  member.local_name = reader.get_string();
  member.interfaces = reader.get<std::uint8_t>();
  member.cores = reader.get<std::uint8_t>();
  member.spare_descriptors = reader.get<std::uint8_t>();
  member.endpoints = read_endpoints(reader);
  member.advertised = read_endpoints(reader);
  if (member.interfaces > member.endpoints.size())
    throw ConnectionError("a message holds more interfaces than addresses");
  return member;
}

std::string describe(int rank, const Member& member) {
  return concat("rank ", rank, " (", member.host_name, ", pid ", member.pid, ")");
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

std::vector<Endpoint> routes_to(const Member& target, const Member& origin, int rail) {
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
