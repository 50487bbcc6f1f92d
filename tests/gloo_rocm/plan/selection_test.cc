#include "gloo_rocm/plan/selection.h"

#include <algorithm>
#include <bit>

#include <gtest/gtest.h>

#include "gloo_rocm/submit.h"
#include "support/text.h"
#include "tests/gloo_rocm/plan/groups.h"

namespace gloo_rocm {
namespace {

const AlgorithmEntry* entry_for(const CallTraits& traits, const Topology& topology) {
  return find_algorithm(traits.collective, choose_algorithm(traits, topology));
}

std::string describe(const CallTraits& traits, const Topology& topology) {
  return concat(name_of(traits.collective), " of ", traits.bytes, " bytes, ", topology.size,
                " ranks on ", topology.hosts.count(), " hosts");
}

std::vector<CallTraits> all_traits() {
  std::vector<CallTraits> all;
  for (const Collective collective : enumerators<Collective>()) {
    for (const std::size_t bytes : call_sizes()) {
      for (const Order order : {Order::by_rank, Order::by_level, Order::any}) {
        if (order != Order::any && !has_operator(collective)) continue;
        for (const bool is_on_device : {false, true}) {
          all.push_back({collective, bytes, order, is_on_device});
          if (has_shares(collective)) all.push_back({collective, bytes, order, is_on_device, true});
        }
      }
      if (collective == Collective::barrier) break;
    }
  }
  return all;
}

// Expects `holds` of every kind of call, on every layout of hosts, with every kind of link.
template <class Holds>
void expect_always(Holds holds) {
  const std::vector<CallTraits> candidates = all_traits();
  for (const int size : {1, 2, 3, 4, 5, 16, 17, 40, 1000}) {
    for (const HostLayout& host_layout : host_layouts(size)) {
      for (const Topology& topology : topologies_of(host_layout.hosts, size)) {
        for (const CallTraits& traits : candidates) {
          if (!holds(traits, topology)) FAIL() << describe(traits, topology);
        }
      }
    }
  }
}

TEST(EveryAlgorithmChosen, IsOneThatTheCallAllows) {
  expect_always([](const CallTraits& traits, const Topology& topology) {
    const AlgorithmEntry* entry = entry_for(traits, topology);
    return entry != nullptr && entry->order <= traits.loosest_order &&
           !(entry->needs_equal_shares && traits.is_uneven) && traits.allows(*entry);
  });
}

TEST(EveryAlgorithmChosen, IsOrderedUpTo16RanksOnOneHostOrAHostEach) {
  expect_always([](const CallTraits& traits, const Topology& topology) {
    const int hosts = topology.hosts.count();
    return topology.size > 16 || (hosts != 1 && hosts != topology.size) ||
           entry_for(traits, topology)->order == Order::by_rank;
  });
}

TEST(EveryAlgorithmChosen, IsHierarchicalWheneverSeveralHostsHaveSeveralRanks) {
  expect_always([](const CallTraits& traits, const Topology& topology) {
    const int hosts = topology.hosts.count();
    const Algorithm chosen = choose_algorithm(traits, topology);
    const AlgorithmEntry* layered = find_algorithm(traits.collective, Algorithm::hierarchical);
    if (hosts == 1 || hosts == topology.size || layered == nullptr || !traits.allows(*layered)) {
      return chosen != Algorithm::hierarchical;
    }
    const bool spares_rounds = has_shares(traits.collective) && hosts > 16 &&
                               traits.bytes <= 1024 &&
                               (chosen == Algorithm::bruck || chosen == Algorithm::relay);
    return chosen == Algorithm::hierarchical || spares_rounds;
  });
}

TEST(EveryAlgorithmChosen, RoundsAlikeOnEveryTransportAndDevice) {
  Topology plain{Hosts({0})};
  expect_always([&plain](const CallTraits& traits, const Topology& topology) {
    // The first topology of each layout has sockets, and is not oversubscribed.
    if (topology.has_sockets && !topology.is_oversubscribed && traits.bytes == 0) plain = topology;
    if (!has_operator(traits.collective)) return true;
    CallTraits on_host = traits;
    on_host.is_on_device = false;
    const AlgorithmEntry* expected = entry_for(on_host, plain);
    const AlgorithmEntry* chosen = entry_for(traits, topology);
    if (expected->order == Order::by_rank) return chosen->order == Order::by_rank;
    return chosen == expected && choose_hierarchy(traits, topology, chosen->algorithm) ==
                                     choose_hierarchy(on_host, plain, chosen->algorithm);
  });
}

TEST(EveryAlgorithmChosen, IsTheSameOnRanksThatKnowDifferentSizes) {
  expect_always([](const CallTraits& traits, const Topology& topology) {
    CallTraits idle = traits;
    idle.bytes = 0;
    return !traits.is_pairwise() ||
           choose_algorithm(traits, topology) == choose_algorithm(idle, topology);
  });
}

TEST(Selection, RunsAnAverageAsItDoesASum) {
  for (const DataType type : {DataType::float8_e4m3, DataType::bfloat16, DataType::float32}) {
    expect_always([type](CallTraits traits, const Topology& topology) {
      if (!has_operator(traits.collective) || traits.loosest_order != Order::any) return true;
      const auto choice_for = [&](ReduceOp op) {
        traits.loosest_order = loosest_order(type, op);
        traits.loosest_default = loosest_default(type, op);
        const Algorithm algorithm = choose_algorithm(traits, topology);
        return std::pair(algorithm, choose_hierarchy(traits, topology, algorithm));
      };
      return choice_for(ReduceOp::average) == choice_for(ReduceOp::sum);
    });
  }
}

TEST(Selection, SpendsFewRoundsOnSmallCalls) {
  for (const int size : {4, 16, 17, 64, 1000}) {
    for (const int per_host : {1, size}) {
      for (const Topology& topology : topologies_of(hosts_of(size, per_host), size)) {
        for (const Collective collective : enumerators<Collective>()) {
          const CallTraits traits{collective, collective == Collective::barrier ? 0U : 8U};
          const Plan plan = make_plan(*entry_for(traits, topology), {{0, size}});
          EXPECT_LE(plan.rounds.size(), std::bit_width(static_cast<unsigned>(size)) + 2)
              << describe(traits, topology);
        }
      }
    }
  }
}

}  // namespace
}  // namespace gloo_rocm
