#include "control/shared_port.h"

#include <algorithm>
#include <utility>

#include "support/host.h"
#include "support/interfaces.h"
#include "support/socket.h"
#include "support/thread.h"

namespace gloo_rocm {
namespace {

std::vector<Endpoint> addresses_of(const ListenConfig& config) {
  std::vector<Endpoint> addresses = config.addresses;
  if (!addresses.empty()) return addresses;
  for (const InterfaceAddress& interface : list_interfaces())
    addresses.push_back(interface.address);
  return addresses;
}

}  // namespace

// A port with other addresses is shared only if the range has no other port left.
std::shared_ptr<SharedPort> SharedPort::acquire(EventLoop& loop, const ListenConfig& config,
                                                int rank) {
  const std::shared_ptr<All> all = per_process<All>();
  std::erase_if(all->ports, [](const auto& port) { return port.expired(); });
  std::shared_ptr<SharedPort> in_range;
  for (const std::string host = host_identity(); const auto& each : all->ports) {
    std::shared_ptr<SharedPort> shared = each.lock();
    if (shared->host_ != host || !shared->is_within(config)) continue;
    if (shared->has_same_addresses(config)) return shared;
    in_range = std::move(shared);
  }
  try {
    auto opened = std::make_shared<SharedPort>(loop, config, open_listen_sockets(config, rank));
    all->ports.push_back(opened);
    return opened;
  } catch (const PortInUse&) {
    if (!in_range) throw;
  }
  in_range->extend_to(config);
  return in_range;
}

SharedPort::SharedPort(EventLoop& loop, const ListenConfig& config, ListenSockets opened)
    : all_(per_process<All>()),
      host_(host_identity()),
      has_chosen_number_(config.ports.first != 0),
      is_everywhere_(config.addresses.empty()),
      endpoints_(std::move(opened.endpoints)),
      port_(loop, std::move(opened.sockets)) {}

bool SharedPort::is_within(const ListenConfig& config) const {
  const auto [first, last, reserved] = config.ports;
  if (number() == reserved || has_chosen_number_ != (first != 0)) return false;
  return !has_chosen_number_ || (first <= number() && number() <= last);
}

bool SharedPort::has_same_addresses(const ListenConfig& config) const {
  if (is_everywhere_) return config.addresses.empty();
  return std::ranges::equal(config.addresses, endpoints_, {}, &Endpoint::ip, &Endpoint::ip);
}

// The kernel refuses a socket for all addresses beside a socket for one, so each gets its own.
void SharedPort::extend_to(const ListenConfig& config) {
  if (is_everywhere_) return;
  for (const Endpoint& address : addresses_of(config)) {
    if (std::ranges::count(endpoints_, address.ip(), &Endpoint::ip) > 0) continue;
    port_.add(listen_on_interface(address.with_port(number())));
    endpoints_.push_back(address.with_port(number()));
  }
}

void SharedPort::set_addresses(PeerInfo& self, const ListenConfig& config) const {
  if (is_everywhere_ || has_chosen_number_) {
    self.endpoints = addresses_of(config);
    for (Endpoint& endpoint : self.endpoints) endpoint = endpoint.with_port(number());
  } else {
    self.endpoints = endpoints_;
  }
  self.advertised = advertised_for(config, self.endpoints);
}

const std::string& SharedPort::local_name() {
  if (!local_name_.empty()) return local_name_;
  std::string name = "gloo_rocm-" + random_hex(12);
  port_.add(listen_on(Endpoint::local(name)));
  return local_name_ = std::move(name);
}

}  // namespace gloo_rocm
