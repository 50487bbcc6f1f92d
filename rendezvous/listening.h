// Where a rank listens, and where it tells the others to find it.
#pragma once

#include <cstdint>
#include <string_view>
#include <vector>

#include "support/descriptor.h"
#include "support/endpoint.h"

namespace gloo_rocm {

/// Port 0 stands for any free one.
struct PortRange {
  std::uint16_t first = 0;
  std::uint16_t last = 0;
  std::uint16_t reserved = 0;  ///< One that must be left alone, or 0.
};

struct Listening {
  std::vector<Endpoint> addresses;  ///< Empty for all of this host's.
  PortRange ports;
  std::vector<Endpoint> advertised;  ///< Port 0 stands for the one that the rank listens on.

  /// Whether the user asked for `addresses`, rather than just against others.
  bool are_named = false;

  /// If so: how many of the first addresses are each on an interface of its own that is no
  /// loopback.
  int interfaces = 0;
};

/// "40000-40099" or "40000". Throws InvalidArgument, naming `setting`.
PortRange parse_ports(std::string_view setting, std::string_view text);

/// A list of "host", "host:port" or "[IPv6]:port". Throws InvalidArgument, naming `setting`.
std::vector<Endpoint> parse_advertised(std::string_view setting, std::string_view text);

struct Listeners {
  std::vector<Descriptor> sockets;
  std::vector<Endpoint> endpoints;
  std::vector<Endpoint> advertised;
};

/// Takes the first free port from the one that `rank` points at, so ranks rarely collide.
Listeners open_listeners(const Listening& listening, int rank);

}  // namespace gloo_rocm
