#include "support/interfaces.h"

#include <ifaddrs.h>
#include <net/if.h>
#include <netinet/in.h>

#include <algorithm>
#include <bitset>
#include <cstddef>
#include <iterator>
#include <optional>
#include <set>

#include "gloo_rocm/error.h"
#include "support/descriptor.h"
#include "support/destroy.h"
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

// An exact name wins over a name in another letter case, and that over a prefix. So eth1 does not
// pick eth10.
Addresses match_name(std::string_view name, const Addresses& available) {
  const bool whole_name_only = name.starts_with('=');
  if (whole_name_only) name.remove_prefix(1);
  const std::string lower = to_lower(name);
  Addresses found = filter(available, [&](const auto& one) { return one.name == name; });
  if (found.empty()) {
    found = filter(available, [&](const auto& one) { return to_lower(one.name) == lower; });
  }
  if (!found.empty() || whole_name_only) return found;
  return filter(available, [&](const auto& one) { return to_lower(one.name).starts_with(lower); });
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

}  // namespace

std::vector<InterfaceAddress> list_interfaces() {
  ifaddrs* first = nullptr;
  if (::getifaddrs(&first) != 0) throw_system_error("cannot list the network interfaces");
  const Owned<ifaddrs, ::freeifaddrs> owner(first);
  Addresses found;
  for (const int family : {AF_INET, AF_INET6}) {
    for (const ifaddrs* entry = first; entry != nullptr; entry = entry->ifa_next) {
      if ((entry->ifa_flags & IFF_UP) == 0 || entry->ifa_addr == nullptr) continue;
      if (entry->ifa_addr->sa_family != family) continue;
      const Endpoint address(entry->ifa_addr,
                             family == AF_INET ? sizeof(sockaddr_in) : sizeof(sockaddr_in6));
      const bool is_link_local = family == AF_INET6 && bits_of(address).starts_with("1111111010");
      if (!is_link_local) found.push_back({entry->ifa_name, address});
    }
  }
  return found;
}

std::vector<Endpoint> select_interfaces(std::string_view setting, std::string_view selection,
                                        const std::vector<InterfaceAddress>& available) {
  selection = trim(selection);
  const bool excludes_all = selection.starts_with('^');
  Addresses candidates;
  if (excludes_all) {
    // Loopback goes last: the user has not named it, and no other host can use it.
    for (const bool is_loopback : {false, true}) {
      std::ranges::copy_if(available, std::back_inserter(candidates),
                           [&](auto& one) { return one.address.is_loopback() == is_loopback; });
    }
  }

  std::set<std::string> spent;  // Excluded, or already selected.
  for (const std::string_view entry : split(selection.substr(excludes_all ? 1 : 0), ",; \t")) {
    const bool excludes = entry.starts_with('^');
    const std::optional<Addresses> matches = match(entry.substr(excludes ? 1 : 0), available);
    if (!matches) {
      refuse(setting, selection,
             concat("interface names, prefixes, addresses, subnets such as 10.0.0.0/8 or "
                    "^exclusions, separated by commas. This host has: ",
                    describe(available)));
    }
    for (const InterfaceAddress& one : *matches) {
      if (excludes || excludes_all) spent.insert(one.address.ip());
      candidates.push_back(one);
    }
  }

  std::vector<Endpoint> selected;
  for (const InterfaceAddress& one : candidates) {
    if (spent.insert(one.address.ip()).second) selected.push_back(one.address);
  }
  if (!selected.empty()) return selected;
  throw InvalidArgument(concat(setting, "=", selection,
                               " matches no interface. This host has: ", describe(available), "."));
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
