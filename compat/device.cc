#include "compat/device.h"

#include <vector>

#include "gloo/common/linux.h"
#include "gloo/common/logging.h"
#include "gloo_rocm/error.h"
#include "support/host.h"
#include "support/interfaces.h"

namespace gloo::compat {
namespace {

struct LocalAddress {
  std::string interface;
  std::string address;
};

bool is_of_family(const gloo_rocm::Endpoint& address, int family) {
  return family == AF_UNSPEC || address.family() == family;
}

std::vector<LocalAddress> local_addresses(int family) try {
  std::vector<LocalAddress> all;
  for (const auto& [name, address, prefix_length] : gloo_rocm::list_interfaces()) {
    if (is_of_family(address, family)) all.push_back({name, address.ip()});
  }
  return all;
} catch (const gloo_rocm::Error& error) {
  throw IoException(error.what());
}

std::vector<std::string> resolve(const std::string& host, int family) try {
  std::vector<std::string> all;
  for (const gloo_rocm::Endpoint& address : gloo_rocm::Endpoint::resolve(host, /*port=*/0)) {
    if (is_of_family(address, family)) all.push_back(address.ip());
  }
  return all;
} catch (const gloo_rocm::Error& error) {
  throw EnforceNotMet(__FILE__, __LINE__, "the host name resolves",
                      MakeString("Unable to find address for: ", host, " (", error.what(), ")."));
}

LocalAddress choose_address(const transport::tcp::attr& wanted) {
  const std::vector<LocalAddress> locals = local_addresses(wanted.ai_family);
  const std::string interface = trimmed(wanted.iface);
  std::string name = interface.empty() ? trimmed(wanted.hostname) : interface;
  if (interface.empty()) {
    if (name.empty()) name = gloo_rocm::host_name();
    for (const std::string& address : resolve(name, wanted.ai_family)) {
      if (address == "0.0.0.0" || address == "::") return {"", address + "/0"};
      for (const LocalAddress& local : locals) {
        // Debian gives the host's name an address that loopback answers to but does not list.
        const bool are_loopback = address.starts_with("127.") && local.address.starts_with("127.");
        if (address == local.address || are_loopback) return local;
      }
    }
  }
  std::string known;
  for (const LocalAddress& local : locals) {
    if (local.interface == interface) return local;
    known += MakeString(known.empty() ? "" : ", ", local.interface, " (", local.address, ")");
  }
  throw EnforceNotMet(__FILE__, __LINE__, "this host has the address",
                      MakeString("Unable to find address for: ", name, ". It has: ", known, "."));
}

void take_credentials(gloo_rocm::Options& options, const TlsFiles& files) {
  GLOO_ENFORCE(GLOO_HAVE_TRANSPORT_TCP_TLS, "Build gloo_rocm with -DUSE_TCP_OPENSSL_LINK=ON.");
  GLOO_ENFORCE(!files.key.empty() && !files.certificate.empty(),
               "A TLS device needs the paths of a private key and a certificate.");
  GLOO_ENFORCE(!files.ca_file.empty() || !files.ca_path.empty(),
               "A TLS device needs the path of a CA's file or directory.");
  options.transport = gloo_rocm::Transport::tls;
  options.tls_key = files.key;
  options.tls_cert = files.certificate;
  options.tls_ca = files.ca_file.empty() ? files.ca_path : files.ca_file;
}

}  // namespace

Device::Device(DeviceKind kind, const transport::tcp::attr& address, const TlsFiles& files)
    : is_lazy_(kind == DeviceKind::lazy) {
  if (kind == DeviceKind::tls) take_credentials(options_, files);
  if (kind == DeviceKind::uv) {
    GLOO_ENFORCE(GLOO_HAVE_TRANSPORT_UV, "Build gloo_rocm with -DUSE_LIBUV=ON.");
    options_.transport = gloo_rocm::Transport::uv;
  }
  const LocalAddress local = choose_address(address);
  options_.interfaces = local.address;
  bus_id_ = interfaceToBusID(local.interface);
  speed_ = getInterfaceSpeedByName(local.interface);
  description_ = MakeString(to_string(options_.transport.value_or(gloo_rocm::Transport::tcp)),
                            ", pci=", bus_id_, ", iface=", local.interface, ", speed=", speed_,
                            ", addr=[", local.address, "]");
}

Device::Device(const gloo_rocm::tools::NetworkCard& card, bool is_named)
    : description_(MakeString("fabric, pci=", card.bus_id, ", dev=", card.name,
                              ", provider=", card.provider)),
      bus_id_(card.bus_id) {
  options_.transport = gloo_rocm::Transport::fabric;
  if (is_named) options_.cards = card.name;
  if (!card.is_rdma) options_.interfaces = card.address;
  if (card.bits_per_second > 0) speed_ = static_cast<int>(card.bits_per_second / 1'000'000);
}

std::shared_ptr<transport::Device> make_device(DeviceKind kind, const transport::tcp::attr& address,
                                               const TlsFiles& files) {
  return std::make_shared<Device>(kind, address, files);
}

}  // namespace gloo::compat
