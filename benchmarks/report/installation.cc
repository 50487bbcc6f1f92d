#include "benchmarks/report/installation.h"

#include <string_view>

#include "support/text.h"

namespace gloo_rocm::bench {

namespace {

std::string describe_library(const Installation::Library& library) {
  return concat(library.version, " in ", library.file);
}

std::string describe_card(const tools::NetworkCard& card) {
  std::vector<std::string> facts{card.provider};
  if (!card.address.empty()) facts.push_back(card.address);
  if (card.bits_per_second > 0)
    facts.push_back(concat(card.bits_per_second / 1'000'000, " Mbit/s"));
  if (!card.bus_id.empty()) facts.push_back("PCI " + card.bus_id);
  if (!card.is_rdma) facts.emplace_back("no RDMA");
  return concat(card.name, " (", join(facts, ", "), ')');
}

}  // namespace

void print_installation(std::ostream& out, const Installation& installation) {
  const auto line = [&out](std::string_view label, std::string_view text) {
    constexpr std::size_t kLabelWidth = 13;
    out << concat(label, ':', std::string(kLabelWidth - label.size(), ' '), text, '\n');
  };
  line("Library", "gloo_rocm " + describe_library(installation.library));
  for (const auto& [name, is_built, option] : installation.features) {
    line(name, is_built ? "yes" : concat("no (build with -D", option, "=ON)"));
  }

  const auto& gpu_library = installation.gpu_library;
  if (gpu_library) {
    line("GPU library", gpu_library->file);
    line("Built for", join(gpu_library->architectures, ", ") + " with " + gpu_library->built_with);
    line("GPU runtime", describe_library(gpu_library->runtime));
  }
  for (int number = 0; const std::string& gpu : installation.gpus) {
    line(concat("GPU ", number++), gpu);
  }
  if (installation.gpu_error) {
    line(gpu_library ? "GPUs" : "GPU library", "none: " + *installation.gpu_error);
  }

  for (const auto& [name, address] : installation.interfaces) {
    line("Interface", concat(name, " (", address, ')'));
  }
  if (installation.selected) line("Selected", join(*installation.selected, ", "));

  if (const auto& fabric = installation.fabric) {
    line("libfabric", describe_library(fabric->library));
    line("Providers", join(fabric->providers, ", "));
    for (const tools::NetworkCard& card : fabric->cards) line("Card", describe_card(card));
  } else if (installation.fabric_error) {
    line("libfabric", "none: " + *installation.fabric_error);
  } else {
    line("libfabric", "no (build with -DUSE_LIBFABRIC=ON)");
  }
  for (const std::string& problem : installation.problems) line("Problem", problem);
}

}  // namespace gloo_rocm::bench
