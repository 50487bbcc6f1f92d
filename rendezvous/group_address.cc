#include "rendezvous/group_address.h"

#include <arpa/inet.h>

#include <algorithm>
#include <array>
#include <cstring>

#include "gloo_rocm/error.h"
#include "support/hash.h"
#include "support/host.h"
#include "support/wire.h"

namespace gloo_rocm {
namespace {

// The bytes are a checksum of the rest, the format's version, the key, the host, and then the
// endpoints, each as its size, its address and its port. Zeros fill what is left.
constexpr std::uint8_t kGroupIdVersion = 1;
constexpr std::size_t kKeyDigits = 32;

using Checksum = std::uint32_t;
constexpr std::size_t kCheckedBytes = sizeof(GroupId::Bytes) - sizeof(Checksum);

Checksum checksum_of(std::string_view checked) {
  return static_cast<Checksum>(fnv1a(checked));
}

void put_each(WireWriter& writer, std::string_view bytes) {
  for (const char byte : bytes) writer.put(byte);
}

std::string get_each(WireReader& reader, std::size_t count) {
  std::string bytes(count, 0);
  for (char& byte : bytes) byte = reader.get<char>();
  return bytes;
}

Endpoint read_endpoint(WireReader& reader, std::size_t size) {
  if (size != sizeof(in_addr) && size != sizeof(in6_addr))
    throw ConnectionError("an address is neither IPv4 nor IPv6");
  const std::string ip = get_each(reader, size);
  std::array<char, INET6_ADDRSTRLEN> text{};
  ::inet_ntop(size == sizeof(in_addr) ? AF_INET : AF_INET6, ip.data(), text.data(), text.size());
  return Endpoint::parse(text.data(), reader.get<std::uint16_t>()).value();
}

}  // namespace

GroupAddress GroupAddress::at(std::vector<Endpoint> endpoints) {
  return {random_hex(kKeyDigits / 2), fnv1a(host_identity()), std::move(endpoints)};
}

GroupId::Bytes GroupAddress::encode() const {
  std::vector<Endpoint> listed = endpoints;
  std::erase_if(listed, [](const Endpoint& endpoint) { return endpoint.is_loopback(); });
  const auto loopback = std::ranges::find_if(endpoints, &Endpoint::is_loopback);
  if (loopback != endpoints.end()) listed.insert(listed.begin(), *loopback);

  WireWriter writer;
  put_each(writer.put(kGroupIdVersion), key);
  writer.put(host);
  for (const Endpoint& endpoint : listed) {
    WireWriter longer = writer;
    put_each(longer.put(static_cast<std::uint8_t>(endpoint.ip_bytes().size())),
             endpoint.ip_bytes());
    if (longer.put(endpoint.port()).bytes().size() < kCheckedBytes) writer = longer;
  }
  std::string checked = writer.bytes();
  checked.resize(kCheckedBytes);
  const std::string whole = WireWriter().put(checksum_of(checked)).bytes() + checked;
  GroupId::Bytes bytes;
  std::memcpy(bytes.data(), whole.data(), bytes.size());
  return bytes;
}

GroupAddress GroupAddress::decode(const GroupId::Bytes& bytes) try {
  WireReader reader({reinterpret_cast<const char*>(bytes.data()), bytes.size()});
  if (reader.get<Checksum>() != checksum_of(reader.bytes().substr(sizeof(Checksum))) ||
      reader.get<std::uint8_t>() != kGroupIdVersion)
    throw ConnectionError("it is damaged");
  GroupAddress address{get_each(reader, kKeyDigits), reader.get<std::uint64_t>(), {}};
  while (const std::size_t size = reader.get<std::uint8_t>())
    address.endpoints.push_back(read_endpoint(reader, size));
  if (address.endpoints.empty()) throw ConnectionError("it has no address");
  return address;
} catch (const ConnectionError&) {
  throw InvalidArgument(
      "the group's ID is damaged, or another library has made it. Copy all its 128 bytes, and run "
      "every rank on gloo_rocm");
}

// The token's name travels in the clear.
Token GroupAddress::token() const {
  return Token(fingerprint(key), HmacKey(key));
}

// A clone of the creator's virtual machine looks like its host, so the other routes stay.
std::vector<Endpoint> GroupAddress::routes() const {
  std::vector<Endpoint> found = endpoints;
  if (host != fnv1a(host_identity()) && !std::ranges::all_of(found, &Endpoint::is_loopback))
    std::erase_if(found, [](const Endpoint& endpoint) { return endpoint.is_loopback(); });
  return found;
}

}  // namespace gloo_rocm
