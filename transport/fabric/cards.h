// The network cards that libfabric can drive, and a rank's choice among them.
#pragma once

#include <cstdint>
#include <filesystem>
#include <memory>
#include <string>
#include <string_view>
#include <vector>

#include "gloo_rocm/tools.h"

struct fi_info;  // NOLINT(readability-identifier-naming): it is libfabric's.

namespace gloo_rocm {

/// For the provider `tcp`, each address of a network interface is a card.
struct Card : tools::NetworkCard {
  std::filesystem::path pci_path;  ///< Its place under /sys/devices; empty if it has none.
  bool can_wake = true;            ///< Whether the provider has a descriptor to sleep on.
  std::shared_ptr<fi_info> info;
};

/// Whether the kernel has any RDMA device. It does not load libfabric.
bool has_rdma_device();

/// The cards of the best RDMA provider that has any, by their PCI addresses. Both functions throw
/// Error if libfabric cannot be loaded, and the first also in a child of a process that has cards.
std::vector<Card> list_rdma_cards();
std::vector<Card> list_tcp_cards();

tools::FabricInfo describe_libfabric();

/// The cards that `selection` picks: names, prefixes and ^exclusions, separated by commas. An empty
/// selection picks the fastest cards. Throws InvalidArgument, naming `setting`, if it picks none.
std::vector<Card> select_cards(std::string_view setting, std::string_view selection,
                               std::vector<Card> available);

/// The place under /sys/devices of the device with a PCI address; empty if there is none.
std::filesystem::path pci_path_at(std::string_view bus_id);

/// The cards from the nearest to the farthest, for the GPU at `gpu_path` if that is not empty. Of
/// the cards that are equally near, `skipped` go last, so that the ranks of a host spread out.
std::vector<Card> order_cards(std::vector<Card> cards, const std::filesystem::path& gpu_path,
                              int skipped);

}  // namespace gloo_rocm
