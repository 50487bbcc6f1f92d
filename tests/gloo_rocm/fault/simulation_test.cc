// Seeded schedules of faults for the failure detector and the agreement. To search for longer:
// GLOO_ROCM_TEST_SCHEDULES=100 simulation_test runs a hundred times as many.
#include "tests/gloo_rocm/fault/simulation.h"

#include <algorithm>
#include <cstdlib>
#include <numeric>

#include <gmock/gmock.h>

namespace gloo_rocm {
namespace {

using namespace std::chrono_literals;
using testing::HasSubstr;
using testing::IsEmpty;
using Duration = Simulation::Duration;

// Runs many schedules for small jobs, and a few for large ones.
void for_each_schedule(int count, const std::function<void(Simulation::Config, int seed)>& run) {
  const char* factor = std::getenv("GLOO_ROCM_TEST_SCHEDULES");
  count *= factor != nullptr ? std::stoi(factor) : 1;
  for (int seed = 0; seed < count && !testing::Test::HasFailure(); ++seed) {
    const int size = seed % 1000 == 999 ? 1024 : seed % 50 == 49 ? 17 + seed % 101 : 2 + seed % 8;
    SCOPED_TRACE(testing::Message() << "seed " << seed << ", " << size << " ranks");
    run({.size = size, .ranks_per_host = size > 16 ? 8 : 1 + seed / 8 % 3}, seed);
  }
}

std::vector<int> all_ranks(int size) {
  std::vector<int> ranks(size);
  std::iota(ranks.begin(), ranks.end(), 0);
  return ranks;
}

// Takes `count` of the ranks out at random, and returns them.
std::vector<int> draw(Simulation& world, std::vector<int>& ranks, int count) {
  std::vector<int> drawn;
  for (; count > 0; --count) {
    drawn.push_back(ranks[world.random(static_cast<int>(ranks.size()))]);
    std::erase(ranks, drawn.back());
  }
  return drawn;
}

// On the worst networks, most first attempts at a query time out.
Simulation::Config with_bad_network(Simulation::Config config, int seed) {
  config.loss_percent = std::array{0, 1, 10}[seed / 24 % 3];
  config.longest_delay = std::array{1ms, 20ms, 300ms}[seed / 72 % 3];
  return config;
}

// Deaths, stops, resets and partitions that come and go, within five seconds.
void schedule_faults(Simulation& world, const Simulation::Config& config) {
  for (int faults = 1 + world.random(8); faults > 0; --faults) {
    world.after(world.random(Duration(5s)), [&world, config] {
      const int rank = world.random(config.size);
      switch (world.random(5)) {
        case 0: return world.kill(rank);
        case 1: return world.stop(rank, world.random(Duration(3s)));
        case 2: return world.reset_monitor(rank);
        default:
          for (int host = 0; host <= (config.size - 1) / config.ranks_per_host; ++host)
            world.move_host(host, world.random(2));
      }
    });
  }
}

TEST(SimulatedDetector, NeverDeclaresALivingRankDead) {
  for_each_schedule(2000, [](Simulation::Config config, int seed) {
    Simulation world(with_bad_network(config, seed), seed);
    schedule_faults(world, config);
    EXPECT_TRUE(world.run()) << "it never comes to rest";
    EXPECT_THAT(world.violations(), IsEmpty());
  });
}

TEST(SimulatedDetector, TellsEverySurvivorOfADeathWithinASecondAndClosesTheRing) {
  for_each_schedule(1000, [](Simulation::Config config, int seed) {
    Simulation world(config, seed);
    ASSERT_TRUE(world.run());
    std::vector<int> survivors = all_ranks(config.size);
    for (int deaths = std::min(config.size - 1, 4); deaths > 0; --deaths) {
      const int victim = draw(world, survivors, 1)[0];
      const Simulation::Time death = world.now();
      world.kill(victim);
      ASSERT_TRUE(world.run());
      for (std::size_t i = 0; i < survivors.size(); ++i) {
        const Simulation::Outcome& outcome = world.outcome(survivors[i]);
        ASSERT_TRUE(outcome.deaths.contains(victim)) << "rank " << survivors[i];
        EXPECT_LT(outcome.deaths.at(victim) - death, 1s);
        EXPECT_EQ(outcome.is_alone, survivors.size() == 1);
        if (!outcome.is_alone) {
          EXPECT_EQ(outcome.monitored, survivors[(i + 1) % survivors.size()]);
        }
      }
    }
    EXPECT_THAT(world.violations(), IsEmpty());
  });
}

TEST(SimulatedDetector, TakesNoDepartureForADeath) {
  for_each_schedule(1000, [](Simulation::Config config, int seed) {
    Simulation world(with_bad_network(config, seed), seed);
    ASSERT_TRUE(world.run());
    for (int rank = 1; rank < config.size; ++rank)
      world.after(world.random(Duration(1s)), [&world, rank] { world.leave(rank); });
    EXPECT_TRUE(world.run());
    for (int rank = 0; rank < config.size; ++rank)
      EXPECT_THAT(world.outcome(rank).deaths, IsEmpty());
  });
}

TEST(SimulatedAgreement, NeverMakesTwoGroupsAndAlwaysEnds) {
  int decided = 0;
  int refused = 0;
  for_each_schedule(3000, [&](Simulation::Config config, int seed) {
    Simulation world(with_bad_network(config, seed), seed);
    world.run();
    schedule_faults(world, config);
    // Some ranks never call, and some call again after an error.
    for (int rank = 0; rank < config.size; ++rank) {
      for (int calls = world.random(10) == 0 ? 0 : 1 + world.random(3); calls > 0; --calls)
        world.after(world.random(Duration(calls * 2s)), [&world, rank] { world.shrink(rank); });
    }
    for (int cuts = seed % 5 == 0 ? 3 : 0; cuts > 0; --cuts)
      world.cut(world.random(config.size), world.random(config.size));
    if (seed % 3 == 0) {
      world.after(world.random(Duration(2s)),
                  [&] { world.leave(world.random(config.size), world.random(Duration(4s))); });
    }
    // The worst moment for a rank to go is when few others know what it has helped to decide.
    world.on_decision = [&](int rank) {
      const int fate = world.random(2 * config.size);
      if (fate == 0) world.leave(rank);
      if (fate == 1) world.kill(rank);
      if (fate != 2 && fate != 3) return;
      const int victim = world.random(config.size);
      world.kill(victim);
      world.move_host(victim / config.ranks_per_host, world.random(2));
    };
    EXPECT_TRUE(world.run()) << "some rank waits for ever";
    EXPECT_THAT(world.violations(), IsEmpty());
    decided += world.outcome(0).members ? 1 : 0;
    refused += world.outcome(0).error.empty() ? 0 : 1;
  });
  // The schedules must cover both outcomes: agreements that succeed, and agreements that fail.
  EXPECT_GT(decided, 1000);
  EXPECT_GT(refused, 100);
}

TEST(SimulatedAgreement, KeepsEverySurvivorWhileAMinorityDies) {
  for_each_schedule(1000, [](Simulation::Config config, int seed) {
    Simulation world(config, seed);
    world.run();
    std::vector<int> survivors = all_ranks(config.size);
    for (const int victim : draw(world, survivors, std::min((config.size - 1) / 2, 20)))
      world.after(world.random(Duration(30ms)), [&world, victim] { world.kill(victim); });
    for (int rank = 0; rank < config.size; ++rank)
      world.after(world.random(Duration(20ms)), [&world, rank] { world.shrink(rank); });
    ASSERT_TRUE(world.run());
    EXPECT_THAT(world.violations(), IsEmpty());
    for (const int rank : survivors) {
      const Simulation::Outcome& outcome = world.outcome(rank);
      ASSERT_TRUE(outcome.members) << "rank " << rank << ": " << outcome.error;
      EXPECT_TRUE(std::ranges::includes(*outcome.members, survivors));
    }
  });
}

TEST(SimulatedAgreement, LetsOnlyTheLargerSideOfAPartitionGoOn) {
  for_each_schedule(1000, [](Simulation::Config config, int seed) {
    config.ranks_per_host = 1;
    Simulation world(config, seed);
    world.run();
    std::vector<int> majority = all_ranks(config.size);
    const std::vector<int> minority = draw(world, majority, std::min((config.size - 1) / 2, 4));
    for (const int rank : minority) world.move_host(rank, 1);
    for (int rank = 0; rank < config.size; ++rank) world.shrink(rank);
    ASSERT_TRUE(world.run());
    for (const int rank : majority) EXPECT_EQ(world.outcome(rank).members, majority);
    for (const int rank : minority)
      EXPECT_THAT(world.outcome(rank).error, HasSubstr("reaches only"));
  });
}

// Kills one rank, and has the others shrink at random times within `spread`. Returns them.
std::vector<int> shrink_after_a_kill(Simulation& world, int size, Duration spread) {
  std::vector<int> survivors = all_ranks(size);
  world.kill(draw(world, survivors, 1)[0]);
  for (const int rank : survivors)
    world.after(world.random(spread), [&world, rank] { world.shrink(rank); });
  return survivors;
}

void expect_to_go_on(Simulation& world, const std::vector<int>& survivors) {
  ASSERT_TRUE(world.run());
  EXPECT_THAT(world.violations(), IsEmpty());
  for (const int rank : survivors)
    ASSERT_EQ(world.outcome(rank).members, survivors) << rank << ": " << world.outcome(rank).error;
}

TEST(SimulatedAgreement, LeavesOutNoHealthyRankWhenPacketsAreLost) {
  for_each_schedule(2000, [](Simulation::Config config, int seed) {
    config.size = std::max(config.size, 8);
    config.ranks_per_host = 1;
    config.loss_percent = 2 + seed % 4;
    config.shrink_timeout = 5min;
    Simulation world(config, seed);
    world.run();
    expect_to_go_on(world, shrink_after_a_kill(world, config.size, 200ms));
  });
}

TEST(SimulatedAgreement, LeavesOutNoRankThatGetsNoCpuForSeconds) {
  for_each_schedule(1000, [](Simulation::Config config, int seed) {
    config.size = std::max(config.size, 3);
    config.shrink_timeout = 5min;
    Simulation world(config, seed);
    world.run();
    for (int busy = 0; busy < 3; ++busy) {
      world.after(world.random(Duration(200ms)),
                  [&] { world.stop(world.random(config.size), world.random(Duration(8s))); });
    }
    expect_to_go_on(world, shrink_after_a_kill(world, config.size, 200ms));
  });
}

TEST(SimulatedAgreement, EndsSoonAfterItsLastRankHasCome) {
  for_each_schedule(200, [](Simulation::Config config, int seed) {
    config.shrink_timeout = 5min;
    Simulation world(config, seed);
    world.run();
    const int last = world.random(config.size);
    const Simulation::Time arrival = world.now() + 1min;
    for (int rank = 0; rank < config.size; ++rank)
      world.after(rank == last ? 1min : 0min, [&world, rank] { world.shrink(rank); });
    expect_to_go_on(world, all_ranks(config.size));
    for (int rank = 0; rank < config.size; ++rank)
      EXPECT_LT(world.outcome(rank).end_of_shrink - arrival, 200ms);
  });
}

TEST(SimulatedAgreement, OpensConnectionsInProportionToTheRanksInAnyOrderOfArrival) {
  constexpr int kMostPerRank = 48;  // While a minute passes. It is 4 log P for 4096 ranks.
  enum class Order : std::uint8_t { together, ascending, descending, without_lower_half };
  for (const int size : {64, 512, 4096}) {
    for (const Order order :
         {Order::together, Order::ascending, Order::descending, Order::without_lower_half}) {
      SCOPED_TRACE(testing::Message() << size << " ranks, order " << static_cast<int>(order));
      Simulation world(
          {.size = size, .ranks_per_host = 8, .loss_percent = 1, .shrink_timeout = 5min}, 1);
      world.run();
      const std::uint64_t before = world.connections();
      std::vector<int> survivors = all_ranks(size);
      const int dead = order == Order::without_lower_half ? size / 2 - 1 : 1;
      survivors.erase(survivors.begin(), survivors.begin() + dead);
      for (int rank = 0; rank < dead; ++rank) world.kill(rank);
      for (const int rank : survivors) {
        const int place = order == Order::ascending    ? rank
                          : order == Order::descending ? size - rank
                                                       : 0;
        world.after(Duration(1min) * place / size, [&world, rank] { world.shrink(rank); });
      }
      expect_to_go_on(world, survivors);
      EXPECT_LT(world.connections() - before, kMostPerRank * size);
    }
  }
}

TEST(SimulatedAgreement, OpensNoMoreConnectionsWhenEveryThirdRankHasDied) {
  for (const int size : {96, 1536}) {
    Simulation world({.size = size, .ranks_per_host = 8, .shrink_timeout = 5min}, 0);
    world.run();
    const std::uint64_t before = world.connections();
    std::vector<int> survivors;
    for (int rank = 0; rank < size; ++rank)
      rank % 3 == 0 ? world.kill(rank) : survivors.push_back(rank);
    for (const int rank : survivors) world.shrink(rank);
    expect_to_go_on(world, survivors);
    for (const int rank : survivors) ASSERT_EQ(world.outcome(rank).deaths.size(), size / 3) << rank;
    EXPECT_LT(world.connections() - before, 24 * size);
  }
}

TEST(SimulatedDetector, TellsOfADeathWithinASecondThoughTheLowestRanksAreStopped) {
  Simulation world({.size = 32}, 0);
  world.run();
  const Simulation::Time death = world.now();
  for (int rank = 0; rank < 4; ++rank) world.stop(rank, 1min);
  world.kill(20);
  ASSERT_TRUE(world.run());
  for (const int rank : {4, 10, 31}) EXPECT_LT(world.outcome(rank).deaths.at(20) - death, 1s);
}

TEST(SimulatedAgreement, TellsALargeMinorityWithinSeconds) {
  constexpr int kSize = 128;
  Simulation world({.size = kSize, .ranks_per_host = 8, .shrink_timeout = 5min}, 0);
  world.run();
  const Simulation::Time start = world.now();
  for (const int host : {0, 3, 4, 9}) world.move_host(host, 1);
  for (int rank = 0; rank < kSize; ++rank) world.shrink(rank);
  ASSERT_TRUE(world.run());
  EXPECT_THAT(world.outcome(79).error, HasSubstr("only 32 of the 128"));
  EXPECT_EQ(world.outcome(127).members.value().size(), 96U);
  for (int rank = 0; rank < kSize; ++rank)
    EXPECT_LT(world.outcome(rank).end_of_shrink - start, 1min) << rank;
}

TEST(SimulatedAgreement, GoesOnIfOnlyTheLowestRankLacksAQuorum) {
  Simulation world({.size = 7}, 0);
  world.run();
  for (int host = 3; host < 7; ++host) world.cut(0, host);
  for (int rank = 0; rank < 7; ++rank) world.shrink(rank);
  expect_to_go_on(world, {1, 2, 3, 4, 5, 6});
  EXPECT_THAT(world.outcome(0).error, HasSubstr("only 3 of the 7"));
}

// Ranks 0, 1 and 3 go on. Then 1 and 3 die, and the other side sees that, but not rank 0.
TEST(SimulatedAgreement, DoesNotCountOutRanksThatDiedAfterVotingOnTheOtherSide) {
  for (const bool have_voted : {true, false}) {
    Simulation world({.size = 5}, 0);
    world.run();
    // In the ring, each of the ranks that die has a neighbour on the other side.
    const std::vector<int> first{0, 1, 3};
    const std::vector<int> second{2, 4};
    for (const int rank : second) world.move_host(rank, 1);
    for (const int rank : have_voted ? first : std::vector<int>()) world.shrink(rank);
    world.run();
    EXPECT_EQ(world.outcome(0).members, have_voted ? std::optional(first) : std::nullopt);
    for (const int rank : {1, 3}) {
      world.kill(rank);
      world.move_host(rank, 1);
    }
    world.run();
    for (const int rank : second) world.shrink(rank);
    world.run();
    EXPECT_THAT(world.violations(), IsEmpty());
    EXPECT_EQ(world.outcome(2).members, have_voted ? std::nullopt : std::optional(second));
  }
}

// Rank 2 is exiting. It votes on neither side, so both sides know that it does not count.
TEST(SimulatedAgreement, TakesNoVoteFromARankThatHasSaidGoodbye) {
  Simulation world({.size = 3}, 0);
  world.run();
  world.leave(2, 1min);
  world.run();
  world.move_host(0, 1);
  world.shrink(1);
  world.run();
  world.after(1min, [&world] {
    world.move_host(2, 1);
    world.shrink(0);
  });
  world.run();
  EXPECT_THAT(world.outcome(1).error, HasSubstr("only 1 of the 2 ranks"));
  EXPECT_EQ(world.outcome(0).members, std::vector{0});
}

TEST(Simulation, RunsASeedAlikeEveryTime) {
  const auto run = [](int seed) {
    const Simulation::Config config{.size = 9, .loss_percent = 10, .longest_delay = 20ms};
    Simulation world(config, seed);
    schedule_faults(world, config);
    for (int rank = 0; rank < config.size; ++rank) world.shrink(rank);
    world.run();
    return std::pair(world.events(), world.now());
  };
  EXPECT_EQ(run(1), run(1));
  EXPECT_NE(run(1), run(2));
}

}  // namespace
}  // namespace gloo_rocm
