// How shares go round a ring of hosts, so that each crosses the network once per host.
//
// A host's shares travel side by side, each in a file of its own, and on every other host the rank
// in that file carries it. There are only as many files as the emptiest host has ranks, so the
// shares of fuller hosts set out in several parties.
#pragma once

#include <optional>

#include "gloo_rocm/plan/hosts.h"

namespace gloo_rocm {

class Caravan {
 public:
  explicit Caravan(const Hosts& hosts) : hosts_(hosts) {}

  int files() const { return hosts_.fewest(); }
  int parties() const { return (hosts_.most() + files() - 1) / files(); }

  /// The rank of host `home` whose share has this place, if it has so many.
  std::optional<int> share(int home, int party, int file) const {
    const std::vector<int>& ranks = hosts_.ranks_on(home);
    const int index = party * files() + file;
    return index < std::ssize(ranks) ? std::optional(ranks[index]) : std::nullopt;
  }

  /// The rank of `host` that carries the share of rank `owner`, which travels in `file`.
  int carrier(int host, int owner, int file) const {
    return hosts_.host_of(owner) == host ? owner : hosts_.ranks_on(host)[file];
  }

 private:
  const Hosts& hosts_;
};

}  // namespace gloo_rocm
