// Which ranks share a host. A host may have any number of ranks, and they need not be consecutive.
#pragma once

#include <optional>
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

/// Passes shares around a ring of hosts, so that each share crosses the network once per host.
///
/// K rings run side by side, where K is the fewest ranks on any host. Local rank k forwards ring k.
/// A host with n > K ranks needs ceil(n / K) passes to send all its shares.
class HostRing {
 public:
  explicit HostRing(const Hosts& hosts) : hosts_(hosts) {}

  int rings() const { return hosts_.fewest(); }
  int passes() const { return (hosts_.most() + rings() - 1) / rings(); }

  /// The rank of `host` whose share travels on `ring` in `pass`, if the host has that many ranks.
  std::optional<int> owner(int host, int pass, int ring) const {
    const std::vector<int>& ranks = hosts_.ranks_on(host);
    const int index = pass * rings() + ring;
    return index < std::ssize(ranks) ? std::optional(ranks[index]) : std::nullopt;
  }

  /// The rank of `host` that forwards the share of `owner`. On the owner's host, it is the owner.
  int forwarder(int host, int owner, int ring) const {
    return hosts_.host_of(owner) == host ? owner : hosts_.ranks_on(host)[ring];
  }

 private:
  const Hosts& hosts_;
};

}  // namespace gloo_rocm
