#include "rendezvous/group_address.h"

#include <gmock/gmock.h>

#include <cstring>

#include "support/hash.h"
#include "tests/fixtures/throws.h"

namespace gloo_rocm {
namespace {

// Nothing connects to these addresses.
GroupAddress address_at(const std::vector<std::string>& ips) {
  std::vector<Endpoint> endpoints;
  for (const std::string& ip : ips) endpoints.push_back(Endpoint::parse(ip, 40'001).value());
  return GroupAddress::at(endpoints);
}

std::vector<std::string> ips_of(const std::vector<Endpoint>& endpoints) {
  std::vector<std::string> ips;
  for (const Endpoint& endpoint : endpoints) {
    EXPECT_EQ(endpoint.port(), 40'001);
    ips.push_back(endpoint.ip());
  }
  return ips;
}

std::vector<std::string> ips_in_id(const std::vector<std::string>& ips) {
  return ips_of(GroupAddress::decode(address_at(ips).encode()).endpoints);
}

std::vector<std::string> numbered(const std::string& prefix, int count) {
  std::vector<std::string> ips;
  for (int number = 1; number <= count; ++number) ips.push_back(concat(prefix, number));
  return ips;
}

TEST(GroupAddresses, KeepTheirKeyHostAndEndpoints) {
  const GroupAddress address = address_at({"192.0.2.1", "2001:db8::1", "192.0.2.2"});
  const GroupAddress decoded = GroupAddress::decode(address.encode());
  EXPECT_EQ(decoded.key, address.key);
  EXPECT_EQ(decoded.host, address.host);
  EXPECT_EQ(ips_of(decoded.endpoints), ips_of(address.endpoints));
  EXPECT_NE(address_at({"192.0.2.1"}).key, address.key);
}

TEST(GroupAddresses, KeepTheFirstEndpointsThatFitAndOneOnLoopback) {
  for (const auto& [prefix, room] : {std::pair{"192.0.2.", 10}, {"2001:db8::", 3}}) {
    std::vector<std::string> many = numbered(prefix, 40);
    many.insert(many.end(), {"127.0.0.1", "::1"});
    std::vector<std::string> expected = numbered(prefix, room);
    expected.insert(expected.begin(), "127.0.0.1");
    EXPECT_EQ(ips_in_id(many), expected);
  }
}

TEST(GroupAddresses, FillTheLastRoomWithAShorterEndpoint) {
  std::vector<std::string> many = numbered("2001:db8::", 5);
  many.emplace_back("192.0.2.1");
  std::vector<std::string> expected = numbered("2001:db8::", 3);
  many.insert(many.begin(), "192.0.2.2");
  expected.insert(expected.begin(), "192.0.2.2");
  expected.emplace_back("192.0.2.1");
  EXPECT_EQ(ips_in_id(many), expected);
}

TEST(GroupAddresses, LeadToLoopbackFromAnotherHostOnlyIfThereIsNothingElse) {
  GroupAddress both = address_at({"127.0.0.1", "192.0.2.1"});
  EXPECT_THAT(ips_of(both.routes()), testing::ElementsAre("127.0.0.1", "192.0.2.1"));
  ++both.host;
  EXPECT_THAT(ips_of(both.routes()), testing::ElementsAre("192.0.2.1"));
  both.endpoints.pop_back();
  EXPECT_THAT(ips_of(both.routes()), testing::ElementsAre("127.0.0.1"));
}

TEST(GroupAddresses, AreRefusedWithAnyByteChanged) {
  const GroupId::Bytes whole = address_at({"192.0.2.1"}).encode();
  for (std::size_t at = 0; at < whole.size(); ++at) {
    GroupId::Bytes damaged = whole;
    damaged[at] ^= std::byte{0x10};
    EXPECT_THAT_CALL([&] { GroupAddress::decode(damaged); }, throws_saying("is damaged")) << at;
  }
  EXPECT_THAT_CALL([] { GroupAddress::decode({}); }, throws_saying("is damaged"));
}

TEST(GroupAddresses, AreRefusedWithARightChecksumButAnotherVersionOrNoValidEndpoint) {
  constexpr std::size_t kVersion = 4;
  constexpr std::size_t kFirstSize = 45;
  for (const auto& [at, value] : {std::pair{kVersion, 2},
                                  {kFirstSize, 0},
                                  {kFirstSize, 5},
                                  {kFirstSize, 17},
                                  {kFirstSize, 255}}) {
    GroupId::Bytes bytes = address_at({"192.0.2.1"}).encode();
    bytes[at] = static_cast<std::byte>(value);
    const std::string_view rest(reinterpret_cast<const char*>(&bytes[4]), bytes.size() - 4);
    const auto checksum = static_cast<std::uint32_t>(fnv1a(rest));
    std::memcpy(bytes.data(), WireWriter().put(checksum).bytes().data(), sizeof checksum);
    EXPECT_THAT_CALL([&] { GroupAddress::decode(bytes); }, throws_saying("is damaged")) << value;
  }
}

}  // namespace
}  // namespace gloo_rocm
