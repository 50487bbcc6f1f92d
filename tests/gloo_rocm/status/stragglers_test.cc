// Jobs with made-up waits, in simulated time.

#include "gloo_rocm/status/stragglers.h"

#include <random>

#include <gmock/gmock.h>

namespace gloo_rocm {
namespace {

using namespace std::chrono_literals;
using std::chrono::nanoseconds;
using testing::ElementsAre;
using testing::IsEmpty;

class SimulatedJob {
 public:
  explicit SimulatedJob(int size) : times_(size) {}

  /// An allreduce in which each rank waits for all that arrive after it.
  void step_directly(const std::vector<nanoseconds>& arrivals) {
    ++call_;
    for (int rank = 0; rank < size(); ++rank) {
      for (nanoseconds now = arrivals[rank];;) {
        Wait wait{call_};
        nanoseconds next = nanoseconds::max();
        for (int other = 0; other < size(); ++other) {
          if (arrivals[other] <= now) continue;
          wait.ranks.push_back(other);
          next = std::min(next, arrivals[other]);
        }
        if (wait.ranks.empty()) break;
        times_[rank].add(wait, next - std::exchange(now, next), age_);
      }
    }
    age_ += std::ranges::max(arrivals);
  }

  /// An allreduce in which each rank waits only for the rank before it: first until all have
  /// arrived, and then for its `transfer`.
  void step_in_ring(const std::vector<nanoseconds>& arrivals, nanoseconds transfer = {}) {
    ++call_;
    const nanoseconds last = std::ranges::max(arrivals);
    for (int rank = 0; rank < size(); ++rank) {
      const int before = (rank + size() - 1) % size();
      times_[rank].add({call_, {before}}, last - arrivals[rank], age_);
      times_[rank].add({call_, {before}, /*is_at_start=*/false}, transfer, age_);
    }
    age_ += last + transfer;
  }

  void idle(nanoseconds time) { age_ += time; }

  std::vector<Straggler> stragglers() {
    std::map<int, RecentWaits> waits;
    for (int rank = 0; rank < size(); ++rank) waits[rank] = times_[rank].recent(age_);
    return find_stragglers(waits);
  }

  std::vector<int> named() {
    std::vector<int> ranks;
    for (const Straggler& straggler : stragglers()) ranks.push_back(straggler.rank);
    return ranks;
  }

  Statistics totals(int rank) const {
    Statistics statistics;
    times_[rank].copy_totals_to(statistics);
    return statistics;
  }

 private:
  int size() const { return static_cast<int>(times_.size()); }

  std::vector<WaitTimes> times_;
  std::uint64_t call_ = 0;
  nanoseconds age_{};
};

TEST(Stragglers, TheLateRankIsNamedWithTheShareOfTheTimeThatItCosts) {
  SimulatedJob job(4);
  for (int step = 0; step < 100; ++step) job.step_directly({80ms, 80ms, 100ms, 80ms});
  ASSERT_THAT(job.named(), ElementsAre(2));
  EXPECT_NEAR(job.stragglers().front().share, 0.2, 0.005);
  EXPECT_EQ(job.totals(0).waited, 2s);
  EXPECT_THAT(job.totals(0).waited_for, ElementsAre(std::pair<const int, nanoseconds>(2, 2s)));
}

TEST(Stragglers, ARankThatOnlyPassesTheDelayOnIsNotNamed) {
  SimulatedJob job(5);
  for (int step = 0; step < 100; ++step) job.step_in_ring({5ms, 25ms, 5ms, 5ms, 5ms});
  EXPECT_THAT(job.named(), ElementsAre(1));
}

TEST(Stragglers, ALateRankStandsOutOnASlowNetwork) {
  SimulatedJob job(4);
  for (int step = 0; step < 100; ++step) job.step_in_ring({5ms, 5ms, 5ms, 25ms}, 100ms);
  EXPECT_THAT(job.named(), ElementsAre(3));
}

TEST(Stragglers, ASlowNetworkAloneNamesNobody) {
  SimulatedJob job(4);
  for (int step = 0; step < 100; ++step) job.step_in_ring({5ms, 5ms, 5ms, 5ms}, 100ms);
  EXPECT_THAT(job.named(), IsEmpty());
}

TEST(Stragglers, TheWorseOfTwoLateRanksComesFirst) {
  SimulatedJob job(6);
  for (int step = 0; step < 100; ++step) job.step_directly({5ms, 23ms, 5ms, 5ms, 25ms, 5ms});
  EXPECT_THAT(job.named(), ElementsAre(4, 1));
}

TEST(Stragglers, ARankThatWritesOneCheckpointIsNotNamed) {
  SimulatedJob job(3);
  for (int step = 0; step < 100; ++step) job.step_directly({step == 90 ? 20s : 5ms, 5ms, 5ms});
  EXPECT_THAT(job.named(), IsEmpty());
  EXPECT_EQ(job.totals(1).waited, 20s - 5ms);
}

TEST(Stragglers, ARankThatHasRecoveredGivesWayToTheOneThatIsLateNow) {
  SimulatedJob job(3);
  for (int step = 0; step < 36'000; ++step) job.step_directly({100ms, 80ms, 80ms});
  for (int step = 0; step < 900; ++step) job.step_directly({80ms, 80ms, 100ms});
  EXPECT_THAT(job.named(), ElementsAre(2));
  job.idle(std::chrono::years(1));
  EXPECT_THAT(job.named(), IsEmpty());
  EXPECT_EQ(job.totals(1).waited, 36'900 * 20ms);
}

TEST(Stragglers, ARankThatIsHeldUpInAnotherGroupIsNotNamed) {
  std::map<int, RecentWaits> waits{{0, {10s, {2s, 2s}, {{1, {2s, 2s}}}}}, {1, {10s}}};
  waits[1].in_other_groups = {2s, 2s};
  EXPECT_THAT(find_stragglers(waits), IsEmpty());
  waits[0].in_other_groups = {2s, 2s};
  EXPECT_THAT(find_stragglers(waits), ElementsAre(testing::Field(&Straggler::rank, 1)));
}

TEST(Stragglers, RanksThatAreLateAtRandomAreNotNamed) {
  for (int seed = 0; seed < 40; ++seed) {
    std::mt19937 random(seed);
    std::uniform_int_distribution<int> microseconds(80'000, 100'000);
    std::vector<nanoseconds> arrivals(2 + (seed % 7));
    SimulatedJob job(static_cast<int>(arrivals.size()));
    for (int step = 0; step < 300; ++step) {
      for (nanoseconds& arrival : arrivals) arrival = 1us * microseconds(random);
      seed % 2 == 0 ? job.step_directly(arrivals) : job.step_in_ring(arrivals);
    }
    EXPECT_THAT(job.named(), IsEmpty()) << "seed " << seed;
  }
}

}  // namespace
}  // namespace gloo_rocm
