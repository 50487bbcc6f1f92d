#include "support/interfaces.h"

#include <arpa/inet.h>
#include <ifaddrs.h>
#include <linux/if_addr.h>
#include <net/if.h>
#include <netinet/in.h>

#include <algorithm>
#include <array>
#include <bitset>
#include <cstddef>
#include <fstream>
#include <iterator>
#include <map>
#include <optional>
#include <set>

#include "gloo_rocm/error.h"
#include "support/descriptor.h"
#include "support/destroy.h"
#include "support/name_list.h"
#include "support/parse.h"
#include "support/text.h"

namespace gloo_rocm {
namespace {

using Addresses = std::vector<InterfaceAddress>;

// The address in binary digits, so that a subnet is a prefix.
std::string bits_of(const Endpoint& endpoint) {
  return join(endpoint.ip_bytes(), "", [](char byte) { return std::bitset<8>(byte).to_string(); });
}

template <class Predicate>
Addresses filter(const Addresses& available, Predicate keep) {
  Addresses kept;
  std::ranges::copy_if(available, std::back_inserter(kept), keep);
  return kept;
}

// Nothing if `entry` is malformed.
std::optional<Addresses> match(std::string_view entry, const Addresses& available) {
  if (entry.empty()) return std::nullopt;
  const std::size_t slash = entry.find('/');
  const auto network = Endpoint::parse(to_host(entry.substr(0, slash)).value_or(""), 0);
  if (!network)
    return slash == entry.npos ? std::optional(match_name(entry, available)) : std::nullopt;

  std::string prefix = bits_of(*network);
  if (slash != entry.npos) {
    const std::int64_t length = to_integer(entry.substr(slash + 1)).value_or(-1);
    if (length < 0 || length > std::ssize(prefix)) return std::nullopt;
    prefix.resize(static_cast<std::size_t>(length));
  }
  return filter(available, [&](const InterfaceAddress& one) {
    return one.address.family() == network->family() && bits_of(one.address).starts_with(prefix);
  });
}

std::string describe(const Addresses& available) {
  std::vector<std::string> interfaces;
  std::set<std::string> seen;
  for (const InterfaceAddress& first : available) {
    if (!seen.insert(first.name).second) continue;
    const auto ip = [](const InterfaceAddress& one) { return one.address.ip(); };
    interfaces.push_back(
        concat(first.name, " (", join(match_name(first.name, available), ", ", ip), ")"));
  }
  return interfaces.empty() ? "none that is up" : join(interfaces, ", ");
}

Addresses list_configured() {
  ifaddrs* first = nullptr;
  if (::getifaddrs(&first) != 0) throw_system_error("cannot list the network interfaces");
  const Owned<ifaddrs, ::freeifaddrs> owner(first);
  Addresses found;
  for (const int family : {AF_INET, AF_INET6}) {
    for (const ifaddrs* entry = first; entry != nullptr; entry = entry->ifa_next) {
      if ((entry->ifa_flags & IFF_UP) == 0 || entry->ifa_addr == nullptr) continue;
      if (entry->ifa_addr->sa_family != family) continue;
      const socklen_t length = family == AF_INET ? sizeof(sockaddr_in) : sizeof(sockaddr_in6);
      const Endpoint address(entry->ifa_addr, length);
      const std::size_t prefix_length =
          std::ranges::count(bits_of(Endpoint(entry->ifa_netmask, length)), '1');
      const bool is_link_local = family == AF_INET6 && bits_of(address).starts_with("1111111010");
      if (!is_link_local) found.push_back({entry->ifa_name, address, prefix_length});
    }
  }
  return found;
}

// Tells how far duplicate address detection has got with each IPv6 address. getifaddrs() does not.
class DuplicateDetection {
 public:
  DuplicateDetection() {
    std::ifstream table("/proc/thread-self/net/if_inet6");
    if (!table) table.open("/proc/self/net/if_inet6");
    // "address index prefix-length scope flags interface"
    std::string address;
    std::string ignored;
    std::string name;
    unsigned flags = 0;
    while (table >> address >> ignored >> ignored >> ignored >> std::hex >> flags >> name)
      flags_[{name, address}] = flags;
  }

  bool has_failed(const InterfaceAddress& one) const { return has(one, IFA_F_DADFAILED); }
  bool is_tentative(const InterfaceAddress& one) const { return has(one, IFA_F_TENTATIVE); }

 private:
  bool has(const InterfaceAddress& one, unsigned flag) const {
    const auto found = flags_.find({one.name, to_hex(one.address.ip_bytes())});
    return found != flags_.end() && (found->second & flag) != 0;
  }

  std::map<std::pair<std::string, std::string>, unsigned> flags_;
};

// A sentence about the addresses that `ip address` shows, but list_interfaces() leaves out.
std::string describe_unusable(const Addresses& available) {
  const DuplicateDetection detection;
  const Addresses unusable = filter(list_configured(), [&](const InterfaceAddress& one) {
    const auto is_same = [&](const auto& other) { return other.address.ip() == one.address.ip(); };
    return detection.is_tentative(one) && std::ranges::none_of(available, is_same);
  });
  if (unusable.empty()) return "";
  return concat(" Tentative, or in use by another host: ", describe(unusable), ".");
}

}  // namespace

// An interface that has just come up has only tentative addresses, which are good a second later.
std::vector<InterfaceAddress> list_interfaces() {
  const Addresses configured = list_configured();
  const DuplicateDetection detection;
  std::set<std::string> with_good_ipv6;
  for (const InterfaceAddress& one : configured) {
    if (one.address.family() == AF_INET6 && !detection.is_tentative(one))
      with_good_ipv6.insert(one.name);
  }
  return filter(configured, [&](const InterfaceAddress& one) {
    return !detection.has_failed(one) &&
           !(detection.is_tentative(one) && with_good_ipv6.contains(one.name));
  });
}

std::optional<std::string> subnet_of(const std::string& ip) {
  for (const auto& [name, address, prefix_length] : list_configured()) {
    if (address.ip() != ip) continue;
    std::string bytes(address.ip_bytes());
    for (std::size_t bit = prefix_length; bit < 8 * bytes.size(); ++bit)
      bytes[bit / 8] = static_cast<char>(bytes[bit / 8] & ~(0x80 >> bit % 8));
    std::array<char, INET6_ADDRSTRLEN> text{};
    return concat(::inet_ntop(address.family(), bytes.data(), text.data(), text.size()), "/",
                  prefix_length);
  }
  return std::nullopt;
}

std::vector<Endpoint> select_interfaces(std::string_view setting, std::string_view selection,
                                        const std::vector<InterfaceAddress>& available) {
  selection = trim(selection);
  const NameList list(selection);
  Addresses candidates;
  if (list.starts_with_all) {
    // Loopback goes last: the user has not named it, and no other host can use it.
    for (const bool is_loopback : {false, true}) {
      std::ranges::copy_if(available, std::back_inserter(candidates),
                           [&](auto& one) { return one.address.is_loopback() == is_loopback; });
    }
  }

  std::set<std::string> spent;  // Excluded, or already selected.
  for (const auto [entry, excludes] : list.entries) {
    const std::optional<Addresses> matches = match(entry, available);
    if (!matches) {
      refuse(setting, selection,
             concat("interface names, prefixes, addresses, subnets such as 10.0.0.0/8 or "
                    "^exclusions, separated by commas. This host has: ",
                    describe(available)));
    }
    for (const InterfaceAddress& one : *matches) {
      if (excludes) spent.insert(one.address.ip());
      candidates.push_back(one);
    }
  }

  std::vector<Endpoint> selected;
  for (const InterfaceAddress& one : candidates) {
    if (spent.insert(one.address.ip()).second) selected.push_back(one.address);
  }
  if (!selected.empty()) return selected;
  throw InvalidArgument(concat(setting, "=", selection, " matches no interface. This host has: ",
                               describe(available), ".", describe_unusable(available)));
}

int put_interfaces_first(std::vector<Endpoint>& addresses,
                         const std::vector<InterfaceAddress>& available) {
  std::set<std::string> seen;
  std::vector<Endpoint> leading;
  std::vector<Endpoint> rest;
  for (const Endpoint& address : addresses) {
    const auto found = std::ranges::find(available, address.ip(),
                                         [](const auto& one) { return one.address.ip(); });
    // A name such as eth0:1 is a label for a further address of eth0.
    const bool leads = found != available.end() && !address.is_loopback() &&
                       seen.insert(found->name.substr(0, found->name.find(':'))).second;
    (leads ? leading : rest).push_back(address);
  }
  if (seen.size() < 2) return 0;
  addresses = std::move(leading);
  addresses.insert(addresses.end(), rest.begin(), rest.end());
  return static_cast<int>(seen.size());
}

}  // namespace gloo_rocm
