// Where to call a store's server, on hosts whose names and loopback addresses are not as expected.
#pragma once

#include <cstdint>
#include <optional>
#include <vector>

#include "rendezvous/stores/store_url.h"
#include "support/endpoint.h"

namespace gloo_rocm {

/// 127.0.0.1 and ::1, less the one that this host lacks if it has only one.
std::vector<Endpoint> own_loopbacks(std::uint16_t port);

/// Where `url` points if its host is "localhost" or a loopback address. No other name counts, even
/// if it resolves to loopback here (as Debian's host names do): other hosts resolve it differently.
std::optional<Endpoint> loopback_endpoint(const TcpStoreUrl& url);

/// The addresses of `url`, in the order to try them. Throws ConnectionError if it has none yet:
/// clusters publish a container's name only once it runs.
std::vector<Endpoint> addresses_of(const TcpStoreUrl& url);

/// The addresses of `url` if nothing shows its host to be this one, and otherwise none.
std::vector<Endpoint> foreign_addresses_of(const TcpStoreUrl& url);

}  // namespace gloo_rocm
