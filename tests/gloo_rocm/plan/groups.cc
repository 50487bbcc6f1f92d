#include "tests/gloo_rocm/plan/groups.h"

#include <algorithm>
#include <random>
#include <utility>

namespace gloo_rocm {
namespace {

template <class Label>
Hosts assign_hosts(int size, Label label_of) {
  std::vector<int> labels(size);
  for (int rank = 0; rank < size; ++rank) labels[rank] = label_of(rank);
  return Hosts(labels);
}

}  // namespace

Hosts hosts_of(int size, int per_host) {
  return assign_hosts(size, [&](int rank) { return rank / per_host; });
}

std::vector<HostLayout> host_layouts(int size) {
  std::vector<HostLayout> all;
  const auto add = [&](const char* name, Hosts hosts) {
    const auto is_same = [&](const HostLayout& other) {
      if (other.hosts.count() != hosts.count()) return false;
      for (int host = 0; host < hosts.count(); ++host) {
        if (other.hosts.ranks_on(host) != hosts.ranks_on(host)) return false;
      }
      return true;
    };
    if (std::ranges::none_of(all, is_same)) all.push_back({name, std::move(hosts)});
  };
  std::minstd_rand random(size);
  const auto among = [&](int hosts) {
    return assign_hosts(size, [&](int) { return static_cast<int>(random() % hosts); });
  };
  add("one host", hosts_of(size, size));
  add("a host each", hosts_of(size, 1));
  add("2 per host", hosts_of(size, 2));
  add("8 per host", hosts_of(size, 8));
  add("two halves", hosts_of(size, (size + 1) / 2));
  add("dealt to 3 hosts", assign_hosts(size, [](int rank) { return rank % 3; }));
  add("dealt, about 4 each", assign_hosts(size, [&](int rank) { return rank % (size / 4 + 1); }));
  add("at random on 4 hosts", among(4));
  add("at random, about 3 each", among(size / 3 + 1));
  add("one alone", assign_hosts(size, [&](int rank) { return rank == size / 2 ? -1 : rank / 6; }));
  add("half on one host", assign_hosts(size, [](int rank) { return rank % 2 == 1 ? -1 : rank; }));
  return all;
}

std::vector<Topology> topologies_of(const Hosts& hosts, int size) {
  std::vector<Topology> all;
  for (const bool is_oversubscribed : {false, true}) {
    all.push_back({hosts, size, true, is_oversubscribed});
    if (hosts.count() == 1) all.push_back({hosts, size, false, is_oversubscribed});
  }
  return all;
}

std::vector<std::size_t> call_sizes() {
  std::vector<std::size_t> sizes{0, 1};
  for (std::size_t bytes = 2; bytes <= std::size_t{1} << 36; bytes *= 2) {
    sizes.insert(sizes.end(), {bytes, bytes + 1});
  }
  return sizes;
}

std::set<Hierarchy> chosen_hierarchies(const AlgorithmEntry& entry, const Hosts& hosts) {
  const Topology topology{hosts, hosts.ranks_before(hosts.count())};
  std::set<Hierarchy> hierarchies;
  for (const std::size_t bytes : call_sizes()) {
    for (const Order order : {Order::any, Order::by_level}) {
      if (order != Order::any && !has_operator(entry.collective)) continue;
      hierarchies.insert(
          choose_hierarchy({entry.collective, bytes, order}, topology, entry.algorithm));
    }
    if (entry.collective == Collective::barrier) break;
  }
  return hierarchies;
}

std::set<Hierarchy> all_hierarchies(const AlgorithmEntry& entry, const Hosts& hosts) {
  using enum Algorithm;
  std::set<Hierarchy> hierarchies;
  for (Hierarchy hierarchy : chosen_hierarchies(entry, hosts)) {
    hierarchies.insert(hierarchy);
    if (entry.algorithm == hierarchical && hierarchy.levels > 0 && !has_shares(entry.collective)) {
      if (entry.collective == Collective::reduce)
        hierarchies.insert({direct, 2, hierarchy.shards});
      else
        hierarchies.insert({hierarchy.algorithm == direct ? halving_doubling : recursive_doubling,
                            0, hierarchy.shards});
    }
    if (hierarchy.levels > 0 && entry.collective != Collective::barrier) {
      for (hierarchy.levels = 2; hierarchy.levels <= 3; ++hierarchy.levels)
        hierarchies.insert(hierarchy);
    }
  }
  return hierarchies;
}

}  // namespace gloo_rocm
