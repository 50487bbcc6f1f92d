#include "rendezvous/stores/server_address.h"

#include <algorithm>
#include <string>

#include "support/host.h"
#include "support/interfaces.h"
#include "support/parse.h"
#include "support/socket.h"

namespace gloo_rocm {
namespace {

bool is_localhost(const TcpStoreUrl& url) {
  return to_lower(url.host) == "localhost";
}

// As `hostname` or `hostname -s` prints it.
bool is_own_name(const TcpStoreUrl& url) {
  return (to_lower(host_name()) + ".").starts_with(to_lower(url.host) + ".");
}

bool is_missing(const Endpoint& endpoint) {
  const Descriptor probe(::socket(endpoint.family(), SOCK_STREAM | SOCK_CLOEXEC, 0));
  if (!probe) return errno == EAFNOSUPPORT;
  const Endpoint any_port = endpoint.with_port(0);
  return ::bind(probe.get(), any_port.address(), any_port.length()) != 0 && errno == EADDRNOTAVAIL;
}

}  // namespace

std::vector<Endpoint> own_loopbacks(std::uint16_t port) {
  const Endpoint v4 = Endpoint::parse("127.0.0.1", port).value();
  const Endpoint v6 = Endpoint::parse("::1", port).value();
  if (is_missing(v6)) return {v4};
  if (is_missing(v4)) return {v6};
  return {v4, v6};
}

std::optional<Endpoint> loopback_endpoint(const TcpStoreUrl& url) {
  if (is_localhost(url)) return own_loopbacks(url.port).front();
  const auto endpoint = Endpoint::parse(url.host, url.port);
  return endpoint && endpoint->is_loopback() ? endpoint : std::nullopt;
}

std::vector<Endpoint> addresses_of(const TcpStoreUrl& url) {
  if (is_localhost(url)) return own_loopbacks(url.port);
  std::vector<Endpoint> found;
  try {
    found = Endpoint::resolve(url.host, url.port);
  } catch (const Error& error) {
    if (!is_own_name(url)) throw ConnectionError(error.what());
  }
  // This host's own name may not resolve, or resolve to 127.0.1.1 on a host without IPv4.
  std::erase_if(found, [&](const Endpoint& one) {
    return is_own_name(url) && one.is_loopback() && is_missing(one);
  });
  return found.empty() ? own_loopbacks(url.port) : found;
}

std::vector<Endpoint> foreign_addresses_of(const TcpStoreUrl& url) {
  if (is_localhost(url) || is_own_name(url)) return {};
  try {
    std::vector<Endpoint> found = Endpoint::resolve(url.host, url.port);
    const std::vector<InterfaceAddress> own = list_interfaces();
    const auto is_here = [&own](const Endpoint& one) {
      const auto is_same = [&one](const auto& other) { return other.address.ip() == one.ip(); };
      return one.is_loopback() || std::ranges::any_of(own, is_same);
    };
    if (std::ranges::any_of(found, is_here)) found.clear();
    return found;
  } catch (const Error&) {
    return {};  // A name that only the other hosts know.
  }
}

}  // namespace gloo_rocm
