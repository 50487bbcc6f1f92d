// This host's network interfaces, and the choice among them that GLOO_SOCKET_IFNAME makes.
#pragma once

#include <string>
#include <string_view>
#include <vector>

#include "support/endpoint.h"

namespace gloo_rocm {

/// One address of one interface. The port is 0.
struct InterfaceAddress {
  std::string name;
  Endpoint address;
};

/// The addresses of all interfaces that are up, IPv4 first. IPv6 link-local ones are left out,
/// since another host cannot use them as they are.
std::vector<InterfaceAddress> list_interfaces();

/// The addresses among `available` that `selection` picks, in the order of its entries. Throws
/// InvalidArgument, naming `setting` and what is available, if it is malformed or picks nothing.
std::vector<Endpoint> select_interfaces(std::string_view setting, std::string_view selection,
                                        const std::vector<InterfaceAddress>& available);

/// If `addresses` are on several interfaces that are no loopback, moves the first address of each
/// to the front, and returns how many those are. Otherwise 0.
int lead_with_each_interface(std::vector<Endpoint>& addresses,
                             const std::vector<InterfaceAddress>& available);

}  // namespace gloo_rocm
