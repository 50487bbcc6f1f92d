#include "gloo_rocm/plan/selection.h"

#include <algorithm>
#include <bit>

#include <gtest/gtest.h>

#include "gloo_rocm/submit.h"
#include "support/text.h"
#include "tests/gloo_rocm/plan/groups.h"

namespace gloo_rocm {
namespace {

const Recipe* recipe_for(const Request& request, const Topology& topology) {
  return find_recipe(request.collective, choose_algorithm(request, topology));
}

std::string describe(const Request& request, const Topology& topology) {
  return concat(name_of(request.collective), " of ", request.bytes, " bytes, ", topology.size,
                " ranks on ", topology.hosts.count(), " hosts");
}

std::vector<Request> all_requests() {
  std::vector<Request> all;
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

// Expects `holds` of every request, on every seating, with every kind of link.
template <class Holds>
void expect_always(Holds holds) {
  const std::vector<Request> requests = all_requests();
  for (const int size : {1, 2, 3, 4, 5, 16, 17, 40, 1000}) {
    for (const Seating& seating : seatings_of(size)) {
      for (const Topology& topology : topologies_of(seating.hosts, size)) {
        for (const Request& request : requests) {
          if (!holds(request, topology)) FAIL() << describe(request, topology);
        }
      }
    }
  }
}

TEST(EveryAlgorithmChosen, IsOneThatTheRequestAllows) {
  expect_always([](const Request& request, const Topology& topology) {
    const Recipe* recipe = recipe_for(request, topology);
    return recipe != nullptr && recipe->order <= request.loosest_order &&
           !(recipe->needs_equal_shares && request.is_uneven) && request.allows(*recipe);
  });
}

TEST(EveryAlgorithmChosen, IsOrderedUpTo16RanksOnOneHostOrAHostEach) {
  expect_always([](const Request& request, const Topology& topology) {
    const int hosts = topology.hosts.count();
    return topology.size > 16 || (hosts != 1 && hosts != topology.size) ||
           recipe_for(request, topology)->order == Order::by_rank;
  });
}

TEST(EveryAlgorithmChosen, IsHierarchicalWheneverHostsAreLayered) {
  expect_always([](const Request& request, const Topology& topology) {
    const int hosts = topology.hosts.count();
    const Algorithm chosen = choose_algorithm(request, topology);
    const Recipe* layered = find_recipe(request.collective, Algorithm::hierarchical);
    if (hosts == 1 || hosts == topology.size || layered == nullptr || !request.allows(*layered)) {
      return chosen != Algorithm::hierarchical;
    }
    const bool spares_rounds = has_shares(request.collective) && hosts > 16 &&
                               request.bytes <= 1024 &&
                               (chosen == Algorithm::bruck || chosen == Algorithm::relay);
    return chosen == Algorithm::hierarchical || spares_rounds;
  });
}

TEST(EveryAlgorithmChosen, RoundsAlikeOnEveryTransportAndDevice) {
  Topology plain{Hosts({0})};
  expect_always([&plain](const Request& request, const Topology& topology) {
    // Each seating starts with sockets, not crowded.
    if (topology.has_sockets && !topology.is_crowded && request.bytes == 0) plain = topology;
    if (!has_operator(request.collective)) return true;
    Request on_host = request;
    on_host.is_on_device = false;
    const Recipe* expected = recipe_for(on_host, plain);
    const Recipe* chosen = recipe_for(request, topology);
    if (expected->order == Order::by_rank) return chosen->order == Order::by_rank;
    return chosen == expected && choose_across(request, topology, chosen->algorithm) ==
                                     choose_across(on_host, plain, chosen->algorithm);
  });
}

TEST(EveryAlgorithmChosen, IsTheSameOnRanksThatKnowDifferentSizes) {
  expect_always([](const Request& request, const Topology& topology) {
    Request idle = request;
    idle.bytes = 0;
    return !request.is_pairwise() ||
           choose_algorithm(request, topology) == choose_algorithm(idle, topology);
  });
}

TEST(Selection, RunsAnAverageAsItDoesASum) {
  for (const DataType type : {DataType::float8_e4m3, DataType::bfloat16, DataType::float32}) {
    expect_always([type](Request request, const Topology& topology) {
      if (!has_operator(request.collective) || request.loosest_order != Order::any) return true;
      const auto choice_for = [&](ReduceOp op) {
        request.loosest_order = loosest_order(type, op);
        request.loosest_default = loosest_default(type, op);
        const Algorithm algorithm = choose_algorithm(request, topology);
        return std::pair(algorithm, choose_across(request, topology, algorithm));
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
          const Request request{collective, collective == Collective::barrier ? 0U : 8U};
          const Plan plan = make_plan(*recipe_for(request, topology), {{0, size}});
          EXPECT_LE(plan.rounds.size(), std::bit_width(static_cast<unsigned>(size)) + 2)
              << describe(request, topology);
        }
      }
    }
  }
}

}  // namespace
}  // namespace gloo_rocm
