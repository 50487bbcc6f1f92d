// Where a rank listens, and where it tells the others to find it.
#pragma once

#include <cstdint>
#include <string_view>
#include <vector>

#include "support/descriptor.h"
#include "support/endpoint.h"

namespace gloo_rocm {

/// Port 0 stands for any free port.
struct PortRange {
  std::uint16_t first = 0;
  std::uint16_t last = 0;
  std::uint16_t reserved = 0;  ///< A port that must stay free, or 0.
};

struct ListenConfig {
  std::vector<Endpoint> addresses;  ///< Empty for all of this host's.
  PortRange ports;
  std::vector<Endpoint> advertised;  ///< Port 0 stands for the rank's own port.

  /// Whether the user asked for `addresses`, rather than only excluded other addresses.
  bool are_named = false;

  /// If they are named: how many of the first addresses are on separate interfaces, not counting
  /// loopback.
  int interfaces = 0;
};

/// "40000-40099" or "40000". Throws InvalidArgument, naming `setting`.
PortRange parse_ports(std::string_view setting, std::string_view text);

/// A list of "host", "host:port" or "[IPv6]:port". Throws InvalidArgument, naming `setting`.
std::vector<Endpoint> parse_advertised(std::string_view setting, std::string_view text);

/// Where other hosts reach a rank that listens at its `own` endpoints.
std::vector<Endpoint> advertised_for(const ListenConfig& config, const std::vector<Endpoint>& own);

struct ListenSockets {
  std::vector<Descriptor> sockets;
  std::vector<Endpoint> endpoints;
};

/// Takes the first free port in the range. The search starts at an offset of `rank`, so that the
/// ranks of a host rarely collide. Throws PortInUse if there is none.
ListenSockets open_listen_sockets(const ListenConfig& config, int rank);

}  // namespace gloo_rocm
