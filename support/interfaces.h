// This host's network interfaces, and the choice among them that GLOO_SOCKET_IFNAME makes.
#pragma once

#include <optional>
#include <string>
#include <string_view>
#include <vector>

#include "support/endpoint.h"

namespace gloo_rocm {

/// One address of one interface. The port is 0.
struct InterfaceAddress {
  std::string name;
  Endpoint address;
  std::size_t prefix_length = 0;
};

/// The addresses of all interfaces that are up, IPv4 first. IPv6 link-local addresses are left out,
/// since their scope ("%eth0") means nothing on another host. So are IPv6 addresses that have
/// turned out to be duplicates, and tentative ones if their interface has a good IPv6 address.
std::vector<InterfaceAddress> list_interfaces();

/// The subnet of one of this host's addresses, as in "10.0.3.0/24". Nothing for any other text.
std::optional<std::string> subnet_of(const std::string& ip);

/// The addresses among `available` that `selection` picks, in the order of its entries. Throws
/// InvalidArgument, naming `setting` and what is available, if it is malformed or picks nothing.
std::vector<Endpoint> select_interfaces(std::string_view setting, std::string_view selection,
                                        const std::vector<InterfaceAddress>& available);

/// If `addresses` belong to several interfaces other than loopback, moves the first address of each
/// such interface to the front, and returns the number of these interfaces. Otherwise returns 0.
int put_interfaces_first(std::vector<Endpoint>& addresses,
                         const std::vector<InterfaceAddress>& available);

}  // namespace gloo_rocm
