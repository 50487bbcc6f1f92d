// What --links has found.
#pragma once

#include <cstdint>
#include <optional>
#include <string>
#include <vector>

namespace gloo_rocm::bench {

struct Finding {
  /// slow_link, slow_host, lossy_link, lossy_host, high_latency or wrong_data.
  std::string kind{};

  /// Ranks. A host is `from` if it sends badly, and `to` if it receives badly.
  std::optional<int> from{};
  std::optional<int> to{};
  bool is_both_ways = false;

  std::string text{};
};

struct LinksReport {
  /// By sender and then by receiver, in the order of `ranks`.
  using Figures = std::vector<std::vector<std::optional<double>>>;

  std::uint64_t bytes = 0;
  std::vector<int> ranks;
  Figures bandwidth;
  Figures latency;
  Figures loss;
  std::vector<Finding> findings;
};

}  // namespace gloo_rocm::bench
