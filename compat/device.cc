#include "compat/device.h"

#include <ifaddrs.h>
#include <net/if.h>
#include <netdb.h>
#include <unistd.h>

#include <array>
#include <cerrno>
#include <system_error>
#include <vector>

#include "gloo/common/linux.h"
#include "gloo/common/logging.h"

namespace gloo::compat {
namespace {

struct LocalAddress {
  std::string interface;
  std::string address;
};

// Empty unless it is an IP address of this family, which may be AF_UNSPEC.
std::string numeric(const sockaddr* address, int family) {
  if (address == nullptr || (family != AF_UNSPEC && address->sa_family != family)) return "";
  if (address->sa_family != AF_INET && address->sa_family != AF_INET6) return "";
  const socklen_t size = address->sa_family == AF_INET ? sizeof(sockaddr_in) : sizeof(sockaddr_in6);
  std::array<char, NI_MAXHOST> text{};
  ::getnameinfo(address, size, text.data(), text.size(), nullptr, 0, NI_NUMERICHOST);
  return text.data();
}

// IPv6 link-local addresses, which have a scope, are no use to another host.
std::vector<LocalAddress> local_addresses(int family) {
  ifaddrs* first = nullptr;
  if (::getifaddrs(&first) != 0)
    throw IoException("cannot list the interfaces: " + std::generic_category().message(errno));
  const std::unique_ptr<ifaddrs, void (*)(ifaddrs*)> owner(first, ::freeifaddrs);
  std::vector<LocalAddress> all;
  for (const ifaddrs* each = first; each != nullptr; each = each->ifa_next) {
    const std::string address = numeric(each->ifa_addr, family);
    if ((each->ifa_flags & IFF_UP) != 0 && !address.empty() && address.find('%') == address.npos)
      all.push_back({each->ifa_name, address});
  }
  return all;
}

std::vector<std::string> resolve(const std::string& host, int family) {
  addrinfo hints{};
  hints.ai_socktype = SOCK_STREAM;
  addrinfo* first = nullptr;
  const int error = ::getaddrinfo(host.c_str(), nullptr, &hints, &first);
  GLOO_ENFORCE(error == 0, "Unable to find address for: ", host, " (", ::gai_strerror(error), ").");
  const std::unique_ptr<addrinfo, void (*)(addrinfo*)> owner(first, ::freeaddrinfo);
  std::vector<std::string> all;
  for (const addrinfo* each = first; each != nullptr; each = each->ai_next)
    all.push_back(numeric(each->ai_addr, family));
  return all;
}

std::string own_host_name() {
  std::array<char, NI_MAXHOST> name{};
  ::gethostname(name.data(), name.size() - 1);
  return name.data();
}

LocalAddress choose_address(const transport::tcp::attr& wanted) {
  const std::vector<LocalAddress> locals = local_addresses(wanted.ai_family);
  const std::string interface = trimmed(wanted.iface);
  std::string name = interface.empty() ? trimmed(wanted.hostname) : interface;
  if (interface.empty()) {
    if (name.empty()) name = own_host_name();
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

std::shared_ptr<transport::Device> make_device(DeviceKind kind, const transport::tcp::attr& address,
                                               const TlsFiles& files) {
  return std::make_shared<Device>(kind, address, files);
}

}  // namespace gloo::compat
