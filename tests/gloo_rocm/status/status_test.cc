// Communicator::status() of groups that work, hang and fail.

#include <barrier>
#include <latch>

#include "tests/fixtures/eventually.h"
#include "tests/fixtures/killable_group.h"
#include "tests/fixtures/process.h"
#include "tests/fixtures/throws.h"

namespace gloo_rocm {
namespace {

using namespace std::chrono_literals;
using State = RankStatus::State;
using testing::ElementsAre;
using testing::HasSubstr;
using testing::StartsWith;

template <class Condition>
GroupStatus status_once(const Communicator& comm, Condition holds) {
  GroupStatus status;
  EXPECT_TRUE(eventually([&] { return holds(status = comm.status(1min)); }));
  return status;
}

GroupStatus first_with_finding(const Communicator& comm) {
  return status_once(comm, [](const GroupStatus& status) { return !status.findings.empty(); });
}

class Status : public PerTransport {};
GLOO_ROCM_FOR_EACH_TRANSPORT(Status);

TEST_P(Status, AnIdleGroupShowsEachRanksPlaceAndLastCall) {
  std::barrier together(3);
  run_ranks(3, options(), [&](Communicator& comm) {
    std::vector<float> data(8);
    comm.allreduce(std::span(data));
    together.arrive_and_wait();
    const GroupStatus status = comm.status(1min);
    together.arrive_and_wait();
    EXPECT_EQ(status.name, "world");
    EXPECT_THAT(status.findings, testing::IsEmpty());
    ASSERT_EQ(status.ranks.size(), 3U);
    for (const RankStatus& rank : status.ranks) {
      EXPECT_EQ(rank.state, State::answered);
      EXPECT_EQ(rank.host, host_name());
      EXPECT_EQ(rank.pid, ::getpid());
      EXPECT_EQ(rank.call, "");
      EXPECT_EQ(rank.last_call, "allreduce #1 (float32 x 8, sum)");
      EXPECT_EQ(rank.statistics.collective_bytes, 32U);
    }
  });
}

// In the ring, only rank 3 waits for rank 2 itself.
TEST(StatusOfAHang, NamesTheRankThatHasNotComeAndTheCallGoesOnAfterwards) {
  run_ranks(4, {}, [](Communicator& comm) {
    std::vector<int> data(12, 1);
    comm.allreduce(std::span(data), ReduceOp::max, {.algorithm = Algorithm::ring});
    if (comm.rank() == 2) {
      const auto start = std::chrono::steady_clock::now();
      const GroupStatus status = status_once(comm, [](const GroupStatus& each) {
        return std::ranges::count_if(
                   each.ranks, [](const RankStatus& rank) { return rank.time_waiting >= 1s; }) == 3;
      });
      EXPECT_THAT(status.findings,
                  ElementsAre(testing::AllOf(StartsWith("late rank: rank 2 ("),
                                             HasSubstr("last collective was allreduce #1"))));
      for (const int rank : {0, 1, 3}) {
        EXPECT_THAT(status.ranks[rank].call, StartsWith("allreduce #2 (int32 x 12, sum"));
        EXPECT_GE(status.ranks[rank].time_in_call, 900ms);
        EXPECT_LE(status.ranks[rank].time_in_call, std::chrono::steady_clock::now() - start + 10s);
        EXPECT_THAT(status.ranks[rank].awaited, testing::Contains((rank + 3) % 4));
      }
    }
    comm.allreduce(std::span(data), ReduceOp::sum, {.algorithm = Algorithm::ring});
    EXPECT_EQ(data, std::vector(12, 4));
  });
}

// The last rank is named while the others are in `call`, and then it makes that call too.
void expect_last_rank_late(const std::function<void(Communicator&)>& call) {
  std::latch is_done(3);
  run_ranks(3, {}, [&](Communicator& comm) {
    if (comm.rank() == 2) {
      EXPECT_THAT(first_with_finding(comm).findings,
                  testing::Contains(StartsWith("late rank: rank 2 (")));
    }
    call(comm);
    is_done.arrive_and_wait();
  });
}

TEST(StatusOfAHang, NamesTheRankThatATaggedCallLacks) {
  expect_last_rank_late([](Communicator& comm) { comm.barrier({.tag = 5}); });
}

TEST(StatusOfAHang, NamesTheLateRankWhileOtherMessagesFlow) {
  for (const bool is_message : {false, true}) {
    expect_last_rank_late([&](Communicator& comm) {
      const std::jthread heartbeat([&comm](const std::stop_token& stop) {
        for (int goes_on = comm.rank() < 2 ? 1 : 0; goes_on != 0;) {
          std::this_thread::sleep_for(20ms);
          goes_on = stop.stop_requested() ? 0 : 1;
          comm.rank() == 0 ? comm.send({&goes_on, 1}, 1, 9) : void(comm.recv({&goes_on, 1}, 0, 9));
        }
      });
      int value = 0;
      if (!is_message) comm.barrier();
      if (is_message && comm.rank() == 0) comm.recv({&value, 1}, 2);
      if (is_message && comm.rank() == 2) comm.send({&value, 1}, 0);
    });
  }
}

TEST(StatusOfAHang, NamesTheSenderOfAMessageThatIsAwaitedInSlices) {
  for (const bool uses_queue : {false, true}) {
    expect_last_rank_late([&](Communicator& comm) {
      int value = 0;
      if (comm.rank() == 2) comm.send({&value, 1}, 0);
      if (comm.rank() != 0) return;
      const Work work = comm.async().recv({&value, 1}, 2);
      CompletionQueue queue;
      if (uses_queue) queue.add(work, 1);
      while (uses_queue ? !queue.wait_for(100ms) : !work.wait_for(100ms)) continue;
    });
  }
}

TEST(StatusOfAHang, ShowsRanksThatHaveStartedDifferentTags) {
  run_ranks(3, {}, [](Communicator& comm) {
    const Work first = comm.async().barrier({.tag = comm.rank() == 2 ? 6U : 5U});
    if (comm.rank() == 2) {
      const GroupStatus status = status_once(comm, [](const GroupStatus& each) {
        return !each.findings.empty() &&
               each.findings[0].starts_with("stuck ranks: ranks 0 and 2 ");
      });
      EXPECT_EQ(status.ranks[2].call, "barrier with the tag 6");
      comm.barrier({.tag = 5});
    }
    first.wait_for(comm.rank() == 2 ? 0min : 1min);
    if (comm.rank() != 2) comm.barrier({.tag = 6});
    first.wait();
  });
}

TEST(StatusOfAHang, ShowsReceivesThatWaitForEachOther) {
  run_ranks(3, {}, [](Communicator& comm) {
    int value = 0;
    if (comm.rank() < 2) {
      EXPECT_THROW(comm.recv({&value, 1}, 1 - comm.rank(), 9), Error);
      return;
    }
    const GroupStatus status = status_once(comm, [](const GroupStatus& each) {
      return std::min(each.ranks[0].time_waiting, each.ranks[1].time_waiting) >= 1s;
    });
    EXPECT_THAT(status.findings, ElementsAre(StartsWith("stuck ranks: ranks 0 and 1 ")));
    EXPECT_THAT(status.ranks[0].call, testing::AllOf(StartsWith("recv"), HasSubstr("rank 1")));
    comm.abort();
  });
}

TEST(StatusOfAHang, SaysWhichOtherGroupALateRankIsIn) {
  run_ranks(3, {}, [](Communicator& comm) {
    Communicator pair = comm.split(comm.rank() == 0 ? kNoColor : 0);
    if (comm.rank() == 2) {
      const GroupStatus status = status_once(comm, [](const GroupStatus& each) {
        return !each.findings.empty() && each.ranks[1].call.starts_with("barrier");
      });
      EXPECT_THAT(status.findings,
                  ElementsAre(testing::AllOf(StartsWith("late rank: rank 1 ("),
                                             HasSubstr("it is in barrier #1 of world/"))));
    }
    int value = 0;
    if (comm.rank() > 0) pair.barrier();
    if (comm.rank() == 0) comm.recv({&value, 1}, 1);
    if (comm.rank() == 1) comm.send({&value, 1}, 0);
  });
}

TEST(StatusOfAHang, ShowsACallThatIsStuckInItsOperator) {
  std::latch has_looked(1);
  run_ranks(2, {}, [&](Communicator& comm) {
    int value = 1;
    if (comm.rank() == 1) return comm.reduce({&value, 1}, 0, Reduction::custom<int>(std::plus()));
    const std::jthread watcher([&] {
      const GroupStatus status = status_once(comm, [](const GroupStatus& each) {
        return each.ranks[0].time_in_call >= 50ms && each.ranks[0].awaited.empty();
      });
      EXPECT_THAT(status.ranks[0].call, StartsWith("reduce #1 (int32 x 1"));
      has_looked.count_down();
    });
    comm.reduce({&value, 1}, 0, Reduction::custom<int>([&](int left, int right) {
                  has_looked.wait();
                  return left + right;
                }));
  });
}

TEST_P(Status, AStoppedRankIsSilentUntilItIsResumed) {
  KillableGroup group(3, {1}, options(), [](Communicator& comm) { comm.barrier(); });
  std::barrier together(2);
  group.run([&](Communicator& comm) {
    comm.barrier();
    together.arrive_and_wait();
    if (comm.rank() == 0) {
      group.stop(1);
      const GroupStatus status = comm.status(300ms);
      EXPECT_EQ(status.ranks[1].state, State::silent);
      EXPECT_THAT(status.findings,
                  testing::Contains(StartsWith("silent rank: " + group.name(1) + " does not")));
      group.resume(1);
      EXPECT_EQ(comm.status(1min).ranks[1].state, State::answered);
    }
    together.arrive_and_wait();
  });
}

TEST_P(Status, AFailedGroupTellsItsCauseAndItsLostRank) {
  KillableGroup group(3, {2}, options());
  std::barrier together(2);
  group.run([&](Communicator& comm) {
    together.arrive_and_wait();
    if (comm.rank() == 0) group.kill(2);
    EXPECT_THROW(comm.barrier(), PeerError);
    together.arrive_and_wait();
    const GroupStatus status = comm.status(1min);
    together.arrive_and_wait();
    EXPECT_THAT(status.findings, ElementsAre(StartsWith("lost rank: " + group.name(2)),
                                             testing::AllOf(StartsWith("failed group: "),
                                                            HasSubstr(group.name(2)))));
    EXPECT_EQ(status.ranks[1 - comm.rank()].awaited.size(), 0U);
    EXPECT_EQ(status.ranks[1 - comm.rank()].call, "");
  });
}

TEST(StatusOfAGroup, ARankThatHasDestroyedItsCommunicatorIsGone) {
  run_ranks(2, {}, [](Communicator& comm) {
    std::optional<Communicator> part = comm.split(0);
    if (comm.rank() == 1) part.reset();
    comm.barrier();
    if (comm.rank() == 0) {
      EXPECT_EQ(first_with_finding(*part).ranks[1].state, State::gone);
      EXPECT_EQ(comm.status(1min).ranks[1].state, State::answered);
    }
    comm.barrier();
  });
}

TEST(StatusOfAGroup, ARankThatIsLateAtEveryStepIsTheStragglerInEveryAlgorithm) {
  for (const Algorithm algorithm :
       {Algorithm::direct, Algorithm::ring, Algorithm::star, Algorithm::recursive_doubling}) {
    run_ranks(5, {}, [&](Communicator& comm) {
      // Rank 0 says when to stop, so a loaded machine only makes this take longer.
      for (int step = 0, is_named = 0; is_named == 0; ++step) {
        ASSERT_LT(step, 1000) << to_string(algorithm);
        if (comm.rank() == 3) std::this_thread::sleep_for(20ms);
        if (comm.rank() == 0 && step % 5 == 4) {
          const std::vector<Straggler> stragglers = comm.status(1min).stragglers;
          is_named = stragglers.size() == 1 && stragglers.front().rank == 3 ? 1 : 0;
        }
        comm.allreduce({&is_named, 1}, ReduceOp::max, {.algorithm = algorithm});
      }
    });
  }
}

TEST(StatusOfAGroup, InAGridOnlyTheLateRankIsAStraggler) {
  run_ranks(4, {}, [](Communicator& comm) {
    Communicator row = comm.split(comm.rank() / 2);
    Communicator column = comm.split(comm.rank() % 2);
    for (int step = 0, is_named = 0; is_named == 0; step += 20) {
      ASSERT_LT(step, 1000);
      for (int each = 0; each < 20; ++each) {
        if (comm.rank() == 3) std::this_thread::sleep_for(20ms);
        row.barrier();
        column.barrier();
      }
      // Rank 0 waits for rank 2 in their column, which has waited for rank 3 in their row.
      const std::size_t named = (comm.rank() == 2 ? row : column).status(1min).stragglers.size();
      is_named = named == (comm.rank() == 0 ? 0U : 1U) ? 1 : 0;
      comm.allreduce({&is_named, 1}, ReduceOp::min);
    }
  });
}

TEST(StatusOfAGroup, AskingKeepsNoDescriptor) {
  KillableGroup group(2, {1}, {}, [](Communicator& comm) { comm.barrier(); });
  group.run([](Communicator& comm) {
    comm.barrier();
    const std::ptrdiff_t before = open_descriptors();
    for (int time = 0; time < 50; ++time) comm.status(1min);
    EXPECT_TRUE(eventually([&] { return open_descriptors() <= before; }));
  });
}

TEST(StatusOfAGroup, TakesAnyPositiveTimeout) {
  run_ranks(1, {}, [](Communicator& comm) {
    EXPECT_THAT_CALL([&] { comm.status(0ms); }, throws_saying("timeout must be positive"));
    EXPECT_EQ(comm.status(std::chrono::milliseconds::max()).ranks.size(), 1U);
  });
}

}  // namespace
}  // namespace gloo_rocm
