#include <gmock/gmock.h>

#include "control/listen_config.h"
#include "control/peer_info.h"
#include "tests/transport/connection.h"

namespace gloo_rocm {
namespace {

std::vector<Endpoint> endpoints(const std::vector<std::string>& ips, std::uint16_t port = 0) {
  std::vector<Endpoint> all;
  for (const std::string& ip : ips) all.push_back(Endpoint::parse(ip, port).value());
  return all;
}

PeerInfo peer_at(const std::string& host, const std::vector<std::string>& ips) {
  return {host, host, 1, endpoints(ips, 7), {}, ""};
}

std::string routes(const PeerInfo& target, const PeerInfo& origin, int rail = 0) {
  return join(routes_to(target, origin, rail), " ",
              [](const Endpoint& route) { return route.ip(); });
}

TEST(Routes, UseLoopbackWithinAHostAndNeverAnAddressThatBothHostsHave) {
  const PeerInfo a = peer_at("a", {"127.0.0.1", "172.17.0.1", "192.0.2.1", "2001:db8::1", "::1"});
  const PeerInfo b = peer_at("b", {"127.0.0.1", "172.17.0.1", "192.0.2.2"});
  EXPECT_EQ(routes(a, a), "127.0.0.1");
  EXPECT_EQ(routes(a, b), "192.0.2.1 2001:db8::1");
}

TEST(Routes, StartWithTheAdvertisedAddressOnlyFromAnotherHost) {
  PeerInfo a = peer_at("a", {"127.0.0.1", "10.0.0.1"});
  a.advertised = endpoints({"192.0.2.1"}, 7);
  EXPECT_EQ(routes(a, a), "127.0.0.1");
  EXPECT_EQ(routes(a, peer_at("b", {"10.0.0.2"})), "192.0.2.1 10.0.0.1");
}

TEST(Routes, StartWithTheNextNamedInterfaceForEachRail) {
  PeerInfo a = peer_at("a", {"192.0.2.1", "198.51.100.1", "2001:db8::1"});
  a.interfaces = 2;
  const PeerInfo b = peer_at("b", {"192.0.2.2"});
  EXPECT_EQ(routes(a, b, 0), "192.0.2.1 198.51.100.1 2001:db8::1");
  EXPECT_EQ(routes(a, b, 1), "198.51.100.1 192.0.2.1 2001:db8::1");
  EXPECT_EQ(routes(a, b, 2), routes(a, b, 0));
}

TEST(ListenSockets, PassOverPortsThatAreTakenAndAdvertiseTheOneTheyGet) {
  const Descriptor taken = listen_on_loopback();
  const std::uint16_t port = Endpoint::of_socket(taken.get()).port();
  const ListenConfig config{endpoints({"127.0.0.2", "127.0.0.1"}),
                            {port, static_cast<std::uint16_t>(std::min(port + 99, 65535))},
                            {endpoints({"192.0.2.1"})[0], endpoints({"192.0.2.2"}, 80)[0]}};
  const ListenSockets opened = open_listen_sockets(config, 0);
  const std::uint16_t got = opened.endpoints.at(0).port();
  EXPECT_THAT(got, testing::AllOf(testing::Gt(port), testing::Le(port + 99)));
  EXPECT_EQ(opened.endpoints.at(1).port(), got);
  EXPECT_EQ(advertised_for(config, opened.endpoints).at(0).text(), concat("192.0.2.1:", got));
  EXPECT_EQ(advertised_for(config, opened.endpoints).at(1).text(), "192.0.2.2:80");
}

}  // namespace
}  // namespace gloo_rocm
