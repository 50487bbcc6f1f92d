#include "gloo_rocm/plan/hosts.h"

#include <algorithm>
#include <map>

namespace gloo_rocm {

Hosts::Hosts(const std::vector<int>& host_ids) : fewest_(static_cast<int>(host_ids.size())) {
  std::map<int, int> numbers;
  for (int rank = 0; rank < std::ssize(host_ids); ++rank) {
    const auto [entry, is_new] = numbers.try_emplace(host_ids[rank], count());
    if (is_new) ranks_.emplace_back();
    ranks_[entry->second].push_back(rank);
    host_of_.push_back(entry->second);
  }
  for (const std::vector<int>& ranks : ranks_) {
    ranks_before_.push_back(ranks_before_.back() + static_cast<int>(ranks.size()));
    fewest_ = std::min(fewest_, static_cast<int>(ranks.size()));
    most_ = std::max(most_, static_cast<int>(ranks.size()));
  }
}

std::vector<int> Hosts::local_peers(int rank) const {
  std::vector<int> ranks = local_ranks(rank);
  std::erase(ranks, rank);
  return ranks;
}

}  // namespace gloo_rocm
