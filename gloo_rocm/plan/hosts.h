// Which ranks share a host. A host may have any number of ranks, and they need not be consecutive.
#pragma once

#include <vector>

#include "gloo_rocm/plan/plan.h"

namespace gloo_rocm {

class Hosts {
 public:
  /// Ranks with equal `host_ids` share a host. Hosts are numbered in the order of their first
  /// ranks.
  explicit Hosts(const std::vector<int>& host_ids);

  int count() const { return static_cast<int>(ranks_.size()); }

  /// In ascending order.
  const std::vector<int>& ranks_on(int host) const { return ranks_[host]; }

  /// How many ranks the hosts before `host` have. `host` may be count().
  int ranks_before(int host) const { return ranks_before_[host]; }

  /// A group whose ranks are the hosts, as the host of `rank` sees it.
  Group host_group(int rank) const { return {host_of_[rank], count()}; }
  int host_of(int rank) const { return host_of_[rank]; }

  /// The ranks on the host of `rank`: including `rank`, and excluding it.
  const std::vector<int>& local_ranks(int rank) const { return ranks_[host_of_[rank]]; }
  std::vector<int> local_peers(int rank) const;

  /// The fewest ranks on any host, and the most.
  int fewest() const { return fewest_; }
  int most() const { return most_; }

  /// Whether there are several hosts, and some have several ranks.
  bool is_hierarchical() const { return count() > 1 && most_ > 1; }

 private:
  std::vector<int> host_of_;
  std::vector<std::vector<int>> ranks_;
  std::vector<int> ranks_before_{0};
  int fewest_;
  int most_ = 0;
};

}  // namespace gloo_rocm
