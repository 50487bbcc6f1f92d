// How much the plans send, against the formulas in docs/algorithms.md.

#include <gtest/gtest.h>

#include "support/text.h"
#include "tests/gloo_rocm/plan/groups.h"
#include "tests/gloo_rocm/plan/trial.h"

namespace gloo_rocm {
namespace {

// What `rank` sends to the peers that `counts`, where all blocks together are 1.
template <class Counts>
double sent_by(const Goal& goal, int rank, Counts counts) {
  const Plan plan = plan_of(goal, rank);
  int blocks = 0;
  for (const Round& round : plan.rounds) {
    for (const auto& [peers, source] : round.sends) {
      for (const int peer : peers) blocks += counts(peer) ? source.width() : 0;
    }
  }
  return static_cast<double>(blocks) / plan.shape.blocks;
}

double sent_by(Collective collective, Algorithm algorithm, Group group, int root = 0) {
  return sent_by({*find_algorithm(collective, algorithm), group.size, root}, group.rank,
                 [](int) { return true; });
}

double leaving(const Goal& goal, int host) {
  double sum = 0;
  for (const int rank : goal.hosts->ranks_on(host)) {
    sum += sent_by(goal, rank, [&](int peer) { return goal.hosts->host_of(peer) != host; });
  }
  return sum;
}

double sent_by_one_rank_per_host(const Goal& goal, Group host) {
  const Algorithm flat =
      goal.hierarchy.levels > 0 ? Algorithm::multilevel : goal.hierarchy.algorithm;
  return sent_by({*find_algorithm(goal.entry.collective, flat), host.size,
                  goal.hosts->host_of(goal.root), nullptr, goal.hierarchy},
                 host.rank, [](int) { return true; });
}

// Calls `visit` with the hierarchical goal and each host, as one of a group of hosts.
template <class Visit>
void for_each_host(Collective collective, Visit visit) {
  const AlgorithmEntry& entry = *find_algorithm(collective, Algorithm::hierarchical);
  for (const int size : {5, 16, 24, 37}) {
    for (const auto& [name, hosts] : host_layouts(size)) {
      for (const Hierarchy hierarchy : all_hierarchies(entry, hosts)) {
        for (int host = 0; host < hosts.count(); ++host) {
          SCOPED_TRACE(concat(size, " ranks, ", name, ", across ", name_of(hierarchy.algorithm),
                              ", ", host));
          visit(Goal{entry, size, has_root(collective) ? size / 3 : 0, &hosts, hierarchy},
                Group{host, hosts.count()});
        }
      }
    }
  }
}

TEST(Traffic, OfAReduceScatterIsHalfThatOfALargeAllreduce) {
  using enum Algorithm;
  for (const int size : {2, 3, 8, 17, 64}) {
    const Topology topology{hosts_of(size, 1), size, true};
    const Algorithm large = choose_algorithm({.bytes = 1 << 30}, topology);
    for (int rank = 0; rank < size; ++rank) {
      const double whole = sent_by(Collective::allreduce, large, {rank, size});
      EXPECT_DOUBLE_EQ(whole, 2.0 * (size - 1) / size);
      for (const Algorithm algorithm : {direct, bruck, ring}) {
        EXPECT_DOUBLE_EQ(sent_by(Collective::reduce_scatter, algorithm, {rank, size}), whole / 2);
        EXPECT_DOUBLE_EQ(sent_by(Collective::allgather, algorithm, {rank, size}), whole / 2);
      }
    }
  }
}

TEST(Traffic, ThatLeavesAHostInAnAllreduceIsThatOfOneRank) {
  for_each_host(Collective::allreduce, [](const Goal& goal, Group host) {
    EXPECT_NEAR(leaving(goal, host.rank), sent_by_one_rank_per_host(goal, host), 1e-9);
  });
}

TEST(Traffic, ThatLeavesAHostInABroadcastOrAReduceIsThatOfOneRank) {
  for (const Collective collective : {Collective::broadcast, Collective::reduce}) {
    for_each_host(collective, [](const Goal& goal, Group host) {
      EXPECT_NEAR(leaving(goal, host.rank), sent_by_one_rank_per_host(goal, host), 1e-9);
    });
  }
}

// As in a ring of ranks whose shares are those of whole hosts.
TEST(Traffic, ThatLeavesAHostIsEveryShareButThoseOfOneHost) {
  for (const Collective collective : {Collective::allgather, Collective::reduce_scatter}) {
    for_each_host(collective, [collective](const Goal& goal, Group host) {
      if (goal.hierarchy.levels > 1) return;
      const int spared = collective == Collective::allgather ? host.at(1) : host.rank;
      const auto shares = static_cast<double>(goal.size - goal.hosts->ranks_on(spared).size());
      EXPECT_NEAR(leaving(goal, host.rank), shares / goal.size, 1e-9);
    });
  }
}

// What all hosts together send across the network.
double crossing(const CallTraits& traits, const Topology& topology) {
  const Algorithm algorithm = choose_algorithm(traits, topology);
  const Goal goal{*find_algorithm(traits.collective, algorithm), topology.size,
                  has_root(traits.collective) ? topology.size / 3 : 0, &topology.hosts,
                  choose_hierarchy(traits, topology, algorithm)};
  double sum = 0;
  for (int host = 0; host < topology.hosts.count(); ++host) sum += leaving(goal, host);
  return sum;
}

TEST(Traffic, AcrossUpTo16HostsIsNoMoreForNarrowFloatsThanForWideOnes) {
  using enum Collective;
  for (const int size : {5, 16, 24, 37, 128}) {
    for (const auto& [name, hosts] : host_layouts(size)) {
      if (hosts.count() > 16) continue;
      const Topology topology{hosts, size, true};
      for (const Collective collective : {allreduce, reduce, reduce_scatter}) {
        for (const std::size_t bytes : {8, 4096, 1 << 20}) {
          EXPECT_LE(
              crossing(
                  {.collective = collective, .bytes = bytes, .loosest_default = Order::by_level},
                  topology),
              crossing({collective, bytes}, topology) + 1e-9)
              << name_of(collective) << " of " << bytes << " B, " << size << " ranks, " << name;
        }
      }
    }
  }
}

}  // namespace
}  // namespace gloo_rocm
