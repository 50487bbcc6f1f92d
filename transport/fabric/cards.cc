// Asks libfabric for its cards.
#include "transport/fabric/cards.h"

#include <algorithm>
#include <atomic>
#include <cstring>
#include <tuple>

#include "gloo_rocm/error.h"
#include "support/descriptor.h"
#include "support/endpoint.h"
#include "support/interfaces.h"
#include "support/text.h"
#include "transport/fabric/header.h"
#include "transport/fabric/library.h"

namespace gloo_rocm {
namespace {

// Best first: EFA also appears as a verbs device. The others need a protocol of their own, or
// install signal handlers.
constexpr std::array kRdmaProviders{"cxi", "efa", "verbs;ofi_rxm"};
constexpr std::array kRdmaClasses{"/sys/class/cxi", "/sys/class/infiniband"};

std::shared_ptr<fi_info> own_info(fi_info* info) {
  return {info, libfabric().freeinfo};
}

// No order of messages is asked for, since links number their fragments.
std::shared_ptr<fi_info> hints_for(const char* provider) {
  std::shared_ptr<fi_info> hints = own_info(libfabric().dupinfo(nullptr));
  if (!hints) throw std::bad_alloc();
  hints->caps = FI_TAGGED | FI_SEND | FI_RECV;
  // Otherwise EFA uses shared memory within a host, which leaves files behind and cannot wake.
  if (std::string_view(provider) == "efa") hints->caps |= FI_REMOTE_COMM;
  hints->mode = FI_CONTEXT | FI_CONTEXT2;
  hints->ep_attr->type = FI_EP_RDM;
  hints->tx_attr->inject_size = sizeof(FabricHeader);
  hints->fabric_attr->prov_name = ::strdup(provider);
  fi_domain_attr& domain = *hints->domain_attr;
  domain.mr_mode =
      FI_MR_LOCAL | FI_MR_VIRT_ADDR | FI_MR_ALLOCATED | FI_MR_PROV_KEY | FI_MR_ENDPOINT;
  domain.threading = FI_THREAD_DOMAIN;
  domain.data_progress = FI_PROGRESS_MANUAL;
  domain.resource_mgmt = FI_RM_ENABLED;
  return hints;
}

// From version 1.18 of the API on, EFA uses its cards' RDMA reads.
std::shared_ptr<fi_info> get_info(const fi_info* hints, std::uint64_t flags) {
  const KeptSignalHandlers handlers;
  const auto version = std::min<std::uint32_t>(libfabric().version(), FI_VERSION(1, 18));
  fi_info* list = nullptr;
  const int status = libfabric().getinfo(version, nullptr, nullptr, flags, hints, &list);
  if (status != -FI_ENODATA) check_fabric(status, "list libfabric's cards");
  return own_info(list);
}

std::string ip_of(const fi_info& info) {
  const auto* address = static_cast<const sockaddr*>(info.src_addr);
  const bool is_ip = info.addr_format == FI_SOCKADDR_IN || info.addr_format == FI_SOCKADDR_IN6;
  if (!is_ip || address == nullptr) return "";
  return Endpoint(address, static_cast<socklen_t>(info.src_addrlen)).ip();
}

// A card that the kernel emulates belongs to no device.
std::filesystem::path pci_path_of(const std::string& card) {
  for (const std::filesystem::path directory : kRdmaClasses) {
    std::error_code error;
    std::filesystem::path path = std::filesystem::canonical(directory / card / "device", error);
    if (!error) return path;
  }
  return {};
}

Card make_card(const fi_info& info, bool is_rdma) {
  Card card;
  const fid_nic* nic = is_rdma ? info.nic : nullptr;
  const bool is_named =
      nic != nullptr && nic->device_attr != nullptr && nic->device_attr->name != nullptr;
  card.name = is_named ? nic->device_attr->name : info.domain_attr->name;
  card.provider = info.fabric_attr->prov_name;
  card.address = ip_of(info);
  // The provider `verbs` gives all RoCE networks one name.
  card.network = subnet_of(card.address).value_or(info.fabric_attr->name);
  if (nic != nullptr && nic->link_attr != nullptr) card.bits_per_second = nic->link_attr->speed;
  card.is_rdma = is_rdma;
  card.can_wake = card.provider != "efa" || libfabric().version() >= FI_VERSION(2, 5);
  if (is_rdma) card.pci_path = pci_path_of(card.name);
  card.bus_id = card.pci_path.filename();
  card.info = own_info(libfabric().dupinfo(&info));
  if (!card.info) throw std::bad_alloc();
  return card;
}

// A provider lists a card once for each address and protocol, the best protocol first. Other hosts
// cannot use an address that is local to a link.
std::vector<Card> cards_of(const char* provider, bool is_rdma) {
  const std::shared_ptr<fi_info> list = get_info(hints_for(provider).get(), 0);
  std::vector<Card> cards;
  for (const fi_info* info = list.get(); info != nullptr; info = info->next) {
    Card card = make_card(*info, is_rdma);
    const bool is_ipv4 = info->addr_format == FI_SOCKADDR_IN;
    if (card.address.starts_with("fe80:") || info->addr_format == FI_SOCKADDR_IB) continue;
    const auto same = std::ranges::find_if(cards, [&](const Card& other) {
      return other.name == card.name && (is_rdma || other.address == card.address);
    });
    if (same == cards.end()) {
      cards.push_back(std::move(card));
    } else if (is_ipv4 && same->info->addr_format != FI_SOCKADDR_IN) {
      *same = std::move(card);
    }
  }
  return cards;
}

}  // namespace

bool has_rdma_device() {
  return std::ranges::any_of(kRdmaClasses, [](const char* directory) {
    std::error_code error;
    return !std::filesystem::is_empty(directory, error) && !error;
  });
}

// The provider keeps the devices open once it has listed them, and the kernel lets only the process
// that has opened a device use it.
std::vector<Card> list_rdma_cards() {
  static std::atomic<unsigned> opening_generation = 0;
  if (opening_generation != 0 && opening_generation != ForkLock::generation()) {
    throw Error(
        "this process cannot use RDMA, since it was forked from one that has. Start it with exec, "
        "as Python's start method spawn does");
  }
  for (const char* provider : kRdmaProviders) {
    std::vector<Card> cards = cards_of(provider, /*is_rdma=*/true);
    std::ranges::sort(cards, {}, [](const Card& card) { return std::tie(card.bus_id, card.name); });
    if (cards.empty()) continue;
    opening_generation = ForkLock::generation();
    return cards;
  }
  return {};
}

std::vector<Card> list_tcp_cards() {
  return cards_of("tcp", /*is_rdma=*/false);
}

tools::FabricInfo describe_libfabric() {
  tools::FabricInfo found;
  const std::uint32_t version = libfabric().version();
  found.version = concat(FI_MAJOR(version), ".", FI_MINOR(version));
  found.code = reinterpret_cast<const void*>(libfabric().version);
  const std::shared_ptr<fi_info> list = get_info(nullptr, FI_PROV_ATTR_ONLY);
  for (const fi_info* info = list.get(); info != nullptr; info = info->next) {
    const std::string name = info->fabric_attr->prov_name;
    if (!name.starts_with("ofi_") && !name.starts_with("off_")) found.providers.push_back(name);
  }
  for (const auto list_cards : {list_rdma_cards, list_tcp_cards}) {
    for (const tools::NetworkCard& card : list_cards()) found.cards.push_back(card);
  }
  return found;
}

}  // namespace gloo_rocm
