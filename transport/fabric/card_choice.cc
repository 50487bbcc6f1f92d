// Chooses among the cards. Nothing here calls libfabric.
#include <algorithm>
#include <fstream>
#include <functional>
#include <iterator>
#include <map>
#include <set>

#include "gloo_rocm/error.h"
#include "support/name_list.h"
#include "support/parse.h"
#include "support/text.h"
#include "transport/fabric/cards.h"

namespace gloo_rocm {
namespace {

int numa_node_of(const std::filesystem::path& device) {
  int node = -1;
  std::ifstream(device / "numa_node") >> node;
  return node;
}

// Devices under one PCIe switch share more of their paths than devices that only share a host
// bridge. Between host bridges, the NUMA node counts.
std::pair<std::ptrdiff_t, bool> nearness(const std::filesystem::path& card,
                                         const std::filesystem::path& gpu) {
  if (card.empty() || gpu.empty()) return {};
  const auto shared_end = std::mismatch(card.begin(), card.end(), gpu.begin(), gpu.end()).first;
  return {std::distance(card.begin(), shared_end), numa_node_of(card) == numa_node_of(gpu)};
}

}  // namespace

std::vector<Card> select_cards(std::string_view setting, std::string_view selection,
                               std::vector<Card> available) {
  const NameList list(selection);
  if (list.entries.empty() && !list.starts_with_all) {
    std::uint64_t fastest = 0;
    for (const Card& card : available) fastest = std::max(fastest, card.bits_per_second);
    std::erase_if(available, [&](const Card& card) { return card.bits_per_second < fastest; });
    return available;
  }

  std::set<std::string> included;
  std::set<std::string> excluded;
  for (const auto [entry, excludes] : list.entries) {
    if (entry.empty())
      refuse(setting, selection, "card names, prefixes or ^exclusions, separated by commas");
    for (const Card& card : match_name(entry, available))
      (excludes ? excluded : included).insert(card.name);
  }
  std::vector<Card> selected;
  std::ranges::copy_if(available, std::back_inserter(selected), [&](const Card& card) {
    return (list.starts_with_all || included.contains(card.name)) && !excluded.contains(card.name);
  });
  if (!selected.empty()) return selected;
  throw InvalidArgument(
      concat(setting, "=", selection, " matches no card. This host has: ",
             available.empty() ? "none"
                               : join(available, ", ", [](const Card& card) { return card.name; }),
             "."));
}

std::filesystem::path pci_path_at(std::string_view bus_id) {
  std::error_code ignored;
  return std::filesystem::canonical("/sys/bus/pci/devices/" + to_lower(bus_id), ignored);
}

std::vector<Card> order_cards(std::vector<Card> cards, const std::filesystem::path& gpu_path,
                              int skipped) {
  std::map<std::pair<std::ptrdiff_t, bool>, std::vector<Card>, std::greater<>> by_nearness;
  for (Card& card : cards)
    by_nearness[nearness(card.pci_path, gpu_path)].push_back(std::move(card));
  cards.clear();
  for (auto& [near, equals] : by_nearness) {
    std::ranges::rotate_copy(equals, equals.begin() + skipped % std::ssize(equals),
                             std::back_inserter(cards));
  }
  return cards;
}

}  // namespace gloo_rocm
