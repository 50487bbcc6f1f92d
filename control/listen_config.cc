#include "control/listen_config.h"

#include <algorithm>
#include <optional>
#include <set>

#include "support/interfaces.h"
#include "support/parse.h"
#include "support/socket.h"
#include "support/text.h"

namespace gloo_rocm {
namespace {

ListenSockets listen_at(const ListenConfig& config, std::uint16_t port) {
  ListenSockets opened;
  for (const Endpoint& address : config.addresses) {
    opened.sockets.push_back(listen_on_interface(address.with_port(port)));
    opened.endpoints.push_back(Endpoint::of_socket(opened.sockets.back().get()));
  }
  if (config.addresses.empty()) {
    opened.sockets.push_back(listen_everywhere(port));
    const std::uint16_t taken = Endpoint::of_socket(opened.sockets.back().get()).port();
    for (const InterfaceAddress& interface : list_interfaces()) {
      opened.endpoints.push_back(interface.address.with_port(taken));
    }
    if (opened.endpoints.empty()) throw Error("no network interface is up, not even loopback");
  }
  return opened;
}

}  // namespace

PortRange parse_ports(std::string_view setting, std::string_view text) {
  const std::vector<std::string_view> entries = split(text, ",;");
  const std::string_view range = entries.size() == 1 ? entries[0] : "";
  const std::size_t dash = range.find_first_of("-:");
  const PortRange ports{to_port(range.substr(0, dash)),
                        to_port(dash == range.npos ? range : range.substr(dash + 1))};
  if (ports.first == 0 || ports.last < ports.first) {
    refuse(setting, text, "a port or a range such as 40000-40099, from 1 to 65535");
  }
  return ports;
}

std::vector<Endpoint> parse_advertised(std::string_view setting, std::string_view text) {
  std::vector<Endpoint> advertised;
  for (const std::string_view entry : split(text, ",; \t")) {
    std::optional<std::string> host = to_host(entry);
    std::uint16_t port = 0;
    if (const std::size_t colon = entry.rfind(':'); !host && colon != entry.npos) {
      port = to_port(entry.substr(colon + 1));
      if (port != 0) host = to_host(entry.substr(0, colon));
    }
    if (!host || host == "0.0.0.0" || host == "::") {
      refuse(setting, text,
             "host, host:port or [IPv6 address]:port, as other hosts reach this one");
    }
    try {
      for (const Endpoint& found : Endpoint::resolve(*host, port)) advertised.push_back(found);
    } catch (const Error& error) {
      throw InvalidArgument(concat(setting, "=", text, ": ", error.what(), "."));
    }
  }
  return advertised;
}

std::vector<Endpoint> advertised_for(const ListenConfig& config, const std::vector<Endpoint>& own) {
  std::set<std::uint16_t> ports;
  for (const Endpoint& endpoint : own) ports.insert(endpoint.port());
  std::vector<Endpoint> advertised;
  for (const Endpoint& outside : config.advertised) {
    for (const std::uint16_t each : outside.port() == 0 ? ports : std::set{outside.port()})
      advertised.push_back(outside.with_port(each));
  }
  return advertised;
}

ListenSockets open_listen_sockets(const ListenConfig& config, int rank) {
  const auto [first, last, reserved] = config.ports;
  if (first == 0) {
    // While these are open, the kernel cannot hand out the reserved port again.
    ListenSockets any = listen_at(config, 0);
    const bool is_reserved = std::ranges::count(any.endpoints, reserved, &Endpoint::port) > 0;
    if (!is_reserved) return any;
    return listen_at(config, 0);
  }
  const int count = last - first + 1;
  for (int tried = 0; tried < count; ++tried) {
    const auto port = static_cast<std::uint16_t>(first + (rank + tried) % count);
    try {
      if (port != reserved) return listen_at(config, port);
    } catch (const PortInUse&) {
      continue;
    }
  }
  throw PortInUse(concat("no port from ", first, " to ", last,
                         " is free. GLOO_ROCM_PORTS needs one for each process on a "
                         "host, besides that of a TCP store."));
}

}  // namespace gloo_rocm
