// Chooses among the cards. Nothing here calls libfabric.
#include <algorithm>
#include <fstream>
#include <functional>
#include <iterator>
#include <map>

#include "gloo_rocm/error.h"
#include "support/parse.h"
#include "support/text.h"
#include "transport/fabric/cards.h"

namespace gloo_rocm {
namespace {

// A whole name does not also match as a prefix, so that mlx5_1 is not mlx5_10.
bool is_card_named(const Card& card, std::string_view entry, const std::vector<Card>& all) {
  const std::string wanted = to_lower(entry);
  const auto is_exact = [&](const Card& each) { return to_lower(each.name) == wanted; };
  return std::ranges::any_of(all, is_exact) ? is_exact(card)
                                            : to_lower(card.name).starts_with(wanted);
}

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
  const std::vector<std::string_view> entries = split(selection, ",; \t");
  if (entries.empty()) {
    std::uint64_t fastest = 0;
    for (const Card& card : available) fastest = std::max(fastest, card.bits_per_second);
    std::erase_if(available, [&](const Card& card) { return card.bits_per_second < fastest; });
    return available;
  }

  const bool excludes_all = entries.front().starts_with('^');
  std::vector<Card> selected;
  for (const Card& card : available) {
    bool is_included = excludes_all;
    bool is_excluded = false;
    for (const std::string_view entry : entries) {
      const bool excludes = entry.starts_with('^');
      if (entry != "^" && is_card_named(card, entry.substr(excludes ? 1 : 0), available))
        (excludes || excludes_all ? is_excluded : is_included) = true;
    }
    if (is_included && !is_excluded) selected.push_back(card);
  }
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
