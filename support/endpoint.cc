#include "support/endpoint.h"

#include <arpa/inet.h>
#include <netdb.h>
#include <netinet/in.h>
#include <sys/un.h>

#include <algorithm>
#include <array>
#include <cstddef>
#include <cstring>
#include <fstream>

#include "gloo_rocm/error.h"
#include "support/clock_ticker.h"
#include "support/descriptor.h"
#include "support/destroy.h"
#include "support/text.h"

namespace gloo_rocm {
namespace {

// An abstract name follows the NUL that starts the path.
constexpr std::size_t kLocalNameOffset = offsetof(sockaddr_un, sun_path) + 1;

template <class Address>
Endpoint endpoint_of(const Address& address, std::size_t length = sizeof(Address)) {
  return {reinterpret_cast<const sockaddr*>(&address), static_cast<socklen_t>(length)};
}

// Returns getaddrinfo's status.
int look_up(const std::string& host, std::uint16_t port, int flags, std::vector<Endpoint>& found) {
  addrinfo hints{};
  hints.ai_socktype = SOCK_STREAM;
  hints.ai_flags = flags | AI_NUMERICSERV;
  addrinfo* first = nullptr;
  const int status = ::getaddrinfo(host.c_str(), concat(port).c_str(), &hints, &first);
  const Owned<addrinfo, ::freeaddrinfo> owner(first);
  for (const addrinfo* entry = first; entry != nullptr; entry = entry->ai_next) {
    found.emplace_back(entry->ai_addr, entry->ai_addrlen);
  }
  return status;
}

}  // namespace

template <class Address>
Address Endpoint::as() const {
  Address address{};
  std::memcpy(&address, &storage_, sizeof address);
  return address;
}

Endpoint::Endpoint(const sockaddr* address, socklen_t length)
    : length_(std::min<socklen_t>(length, sizeof storage_)) {
  std::memcpy(&storage_, address, length_);
}

std::optional<Endpoint> Endpoint::parse(const std::string& ip, std::uint16_t port) {
  // The C library would ignore everything after a NUL.
  if (ip.find('\0') != std::string::npos) return std::nullopt;
  sockaddr_in v4{};
  v4.sin_family = AF_INET;
  if (::inet_pton(AF_INET, ip.c_str(), &v4.sin_addr) == 1) return endpoint_of(v4).with_port(port);
  sockaddr_in6 v6{};
  v6.sin6_family = AF_INET6;
  if (::inet_pton(AF_INET6, ip.c_str(), &v6.sin6_addr) == 1) return endpoint_of(v6).with_port(port);
  // Unlike inet_pton, getaddrinfo knows the "%eth0" of a link-local address.
  std::vector<Endpoint> found;
  if (ip.find(':') != std::string::npos) look_up(ip, port, AI_NUMERICHOST, found);
  if (found.empty()) return std::nullopt;
  return found.front();
}

std::vector<Endpoint> Endpoint::resolve(const std::string& host, std::uint16_t port) {
  if (const std::optional<Endpoint> numeric = parse(host, port)) return {*numeric};
  const auto ticker = per_process<ClockTicker>();  // A name server may take seconds to answer.
  std::vector<Endpoint> found;
  if (const int status = look_up(host, port, 0, found); status != 0) {
    const std::string why = status == EAI_SYSTEM ? describe_errno(errno) : ::gai_strerror(status);
    throw Error(concat("cannot resolve the host name \"", host, "\": ", why));
  }
  return found;
}

Endpoint Endpoint::local(std::string_view name) {
  sockaddr_un address{};
  address.sun_family = AF_UNIX;
  const std::size_t length = name.copy(&address.sun_path[1], sizeof address.sun_path - 1);
  return endpoint_of(address, kLocalNameOffset + length);
}

std::vector<std::string> Endpoint::list_local(std::string_view prefix) {
  std::ifstream sockets("/proc/thread-self/net/unix");
  if (!sockets) sockets.open("/proc/self/net/unix");
  if (!sockets && (errno == EMFILE || errno == ENFILE))
    throw_system_error("cannot list this host's sockets");
  const std::string start = concat(" @", prefix);
  std::vector<std::string> names;
  for (std::string line; std::getline(sockets, line);) {
    if (const std::size_t found = line.find(start); found != line.npos)
      names.push_back(line.substr(found + start.size()));
  }
  return names;
}

Endpoint Endpoint::of_socket(int socket) {
  sockaddr_storage storage{};
  socklen_t length = sizeof storage;
  if (::getsockname(socket, reinterpret_cast<sockaddr*>(&storage), &length) != 0) {
    throw_system_error("cannot read a socket's address");
  }
  return endpoint_of(storage, length);
}

std::string Endpoint::ip() const {
  std::array<char, NI_MAXHOST> host{};
  ::getnameinfo(address(), length_, host.data(), host.size(), nullptr, 0, NI_NUMERICHOST);
  return host.data();
}

std::string_view Endpoint::ip_bytes() const {
  const auto* bytes = reinterpret_cast<const char*>(&storage_);
  if (family() == AF_INET) return {bytes + offsetof(sockaddr_in, sin_addr), sizeof(in_addr)};
  return {bytes + offsetof(sockaddr_in6, sin6_addr), sizeof(in6_addr)};
}

std::uint16_t Endpoint::port() const {
  return ntohs(family() == AF_INET ? as<sockaddr_in>().sin_port : as<sockaddr_in6>().sin6_port);
}

Endpoint Endpoint::with_port(std::uint16_t port) const {
  static_assert(offsetof(sockaddr_in, sin_port) == offsetof(sockaddr_in6, sin6_port));
  auto address = as<sockaddr_in6>();
  address.sin6_port = htons(port);
  return endpoint_of(address, length_);
}

bool Endpoint::is_loopback() const {
  if (family() == AF_INET) return ntohl(as<sockaddr_in>().sin_addr.s_addr) >> 24 == IN_LOOPBACKNET;
  const in6_addr v6 = as<sockaddr_in6>().sin6_addr;
  return family() == AF_INET6 && (IN6_IS_ADDR_LOOPBACK(&v6) ||
                                  (IN6_IS_ADDR_V4MAPPED(&v6) && v6.s6_addr[12] == IN_LOOPBACKNET));
}

std::string Endpoint::text() const {
  if (family() == AF_INET) return concat(ip(), ":", port());
  if (family() == AF_INET6) return concat("[", ip(), "]:", port());
  const std::size_t length = std::max<std::size_t>(length_, kLocalNameOffset) - kLocalNameOffset;
  const auto address = as<sockaddr_un>();
  return concat("@", std::string_view(&address.sun_path[1], length));
}

}  // namespace gloo_rocm
