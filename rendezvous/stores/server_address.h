// Resolves the address of a store's server, also on hosts whose own name does not resolve or that
// lack IPv4 or IPv6.
#pragma once

#include <cstdint>
#include <optional>
#include <vector>

#include "rendezvous/stores/store_url.h"
#include "support/endpoint.h"

namespace gloo_rocm {

/// 127.0.0.1 and ::1. If this host has only one of the two, only that address.
std::vector<Endpoint> own_loopbacks(std::uint16_t port);

/// Where `url` points if its host is "localhost" or a loopback address. No other name counts, even
/// if it resolves to loopback here (as Debian's host names do): other hosts resolve it differently.
std::optional<Endpoint> loopback_endpoint(const TcpStoreUrl& url);

/// The addresses of `url`, in the order to try them. Throws ConnectionError if it has none yet:
/// clusters publish a container's name only once it runs.
std::vector<Endpoint> addresses_of(const TcpStoreUrl& url);

/// The addresses of `url` if they belong to another host. Empty if its host may be this host.
std::vector<Endpoint> foreign_addresses_of(const TcpStoreUrl& url);

}  // namespace gloo_rocm
