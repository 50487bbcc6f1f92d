#include <sys/resource.h>

#include <barrier>
#include <latch>

#include "tests/fixtures/killable_group.h"
#include "tests/fixtures/reserved_port.h"
#include "tests/fixtures/throws.h"

namespace gloo_rocm {
namespace {

using namespace std::chrono_literals;

// The old ranks of a new group's members.
std::vector<int> members_of(Communicator& survivors, int old_rank) {
  std::vector<int> ranks(survivors.size());
  survivors.allgather({&old_rank, 1}, std::span(ranks));
  return ranks;
}

// As a program would: a member may die at any moment.
std::vector<int> shrink_until_it_works(Communicator& comm) {
  const int old_rank = comm.rank();
  while (true) {
    comm = comm.shrink();
    try {
      std::vector<int> ranks = members_of(comm, old_rank);
      comm.barrier();
      return ranks;
    } catch (const PeerError&) {
      continue;
    }
  }
}

class Shrink : public PerTransport {};
GLOO_ROCM_FOR_EACH_TRANSPORT(Shrink);

TEST_P(Shrink, SurvivorsGoOnWithoutTheRankThatServedTheStore) {
  Options settings = options();
  const ReservedPort port;
  settings.store = "tcp://" + port.endpoint().text();
  KillableGroup group(4, {0}, settings);
  std::barrier has_started(3, [&]() noexcept { group.kill(0); });
  group.run([&](Communicator& comm) {
    has_started.arrive_and_wait();
    EXPECT_THAT_CALL([&] { comm.barrier(); }, blames_rank(0, group.name(0)));
    Communicator survivors = comm.shrink();
    EXPECT_EQ(members_of(survivors, comm.rank()), (std::vector{1, 2, 3}));
    EXPECT_EQ(survivors.rank(), comm.rank() - 1);
    EXPECT_EQ(survivors.parent_ranks(), (std::vector{1, 2, 3}));
    EXPECT_THAT_CALL([&] { comm.shrink(); }, throws_saying("has been shrunk"));
    EXPECT_THAT_CALL([&] { comm.barrier(); }, blames_rank(0, group.name(0)));
  });
}

TEST(Shrinking, GoesOnDownToOneRank) {
  KillableGroup group(4, {0, 1, 3}, {}, [](Communicator& comm) {
    if (comm.rank() == 3) comm = comm.shrink(), comm.barrier();
  });
  group.run([&](Communicator& comm) {
    group.kill(0);
    group.kill(1);
    comm = comm.shrink();
    EXPECT_EQ(comm.size(), 2);
    comm.barrier();
    group.kill(3);
    EXPECT_EQ(shrink_until_it_works(comm), std::vector{0});
  });
}

// Rank 1 runs the ballots, and is killed at a different moment each time.
TEST(Shrinking, SurvivesADeathAtAnyMoment) {
  for (int delay = 0; delay < 4000; delay += 500) {
    KillableGroup group(5, {0, 1}, {}, [](Communicator& comm) {
      if (comm.rank() == 0) return;
      EXPECT_THROW(comm.barrier(), PeerError);
      static const Communicator kSurvivors = comm.shrink();
    });
    std::barrier has_started(3, [&]() noexcept { group.kill(0); });
    group.run([&](Communicator& comm) {
      has_started.arrive_and_wait();
      EXPECT_THROW(comm.barrier(), PeerError);
      const std::jthread killer([&, rank = comm.rank()] {
        std::this_thread::sleep_for(std::chrono::microseconds(delay));
        if (rank == 2) group.kill(1);
      });
      EXPECT_EQ(shrink_until_it_works(comm), (std::vector{2, 3, 4})) << delay << " us";
    });
  }
}

TEST(Shrinking, LeavesOutAStoppedRankWhichLearnsSoWhenItWakes) {
  KillableGroup group(3, {0}, {}, [](Communicator& comm) {
    EXPECT_THROW(comm.barrier(), Error);
    EXPECT_THAT_CALL([&] { comm.shrink(); },
                     throws_saying<ExcludedError>("gone on without it, with ranks 1 and 2"));
    ::_exit(testing::Test::HasFailure() ? 1 : 0);
  });
  std::barrier has_started(2, [&]() noexcept { group.stop(0); });
  group.run([&](Communicator& comm) {
    has_started.arrive_and_wait();
    EXPECT_EQ(shrink_until_it_works(comm), (std::vector{1, 2}));
  });
  group.resume(0);
  EXPECT_TRUE(group.succeeds(0));
}

TEST(Shrinking, WaitsForARankThatIsBusyButOnlyUntilTheTimeout) {
  for (const bool comes : {true, false}) {
    std::latch is_over(2);
    run_ranks(3, {}, [&](Communicator& comm) {
      const std::vector<int> expected = comes ? std::vector{0, 1, 2} : std::vector{1, 2};
      if (comm.rank() == 0 && !comes) {
        is_over.wait();
        EXPECT_THAT_CALL([&] { comm.shrink(); },
                         throws_saying<ExcludedError>("gone on without it"));
        return;
      }
      if (comm.rank() == 0) std::this_thread::sleep_for(50ms);
      Communicator survivors = comm.shrink({.timeout = comes ? 1min : 500ms});
      EXPECT_EQ(members_of(survivors, comm.rank()), expected);
      if (comm.rank() > 0) is_over.count_down();
    });
  }
}

// Left to themselves, the others would ask after 6.35 s and then after 12.75 s.
TEST(Shrinking, HearsAtOnceOfARankThatLeavesAfterALongWait) {
  run_threads(2, [](int leaver) {
    run_ranks(3, {}, [leaver](Communicator& comm) {
      if (comm.rank() == 2 * leaver) return std::this_thread::sleep_for(6600ms);
      const auto start = RealClock::now();
      EXPECT_EQ(comm.shrink().size(), 2);
      EXPECT_LT(RealClock::now() - start, 11s);
    });
  });
}

TEST(Shrinking, AMinorityMustListItsMembers) {
  KillableGroup group(5, {0, 1, 3}, {});
  std::barrier has_started(2, [&]() noexcept {
    for (const int rank : {0, 1, 3}) group.stop(rank);
  });
  group.run([&](Communicator& comm) {
    has_started.arrive_and_wait();
    if (comm.rank() == 2) {
      EXPECT_THAT_CALL(
          [&] { comm.shrink({.timeout = 1s}); },
          throws_saying<PeerError>("only 2 of the 5", "ranks 0, 1 and 3", "shrink_to"));
    }
    Communicator survivors = comm.shrink_to({4, 2});
    EXPECT_EQ(members_of(survivors, comm.rank()), (std::vector{2, 4}));
  });
}

TEST(Shrinking, DoesNotWaitAgainForARankThatATimeoutHasNamed) {
  std::latch is_over(2);
  run_ranks(3, {}, [&](Communicator& comm) {
    if (comm.rank() == 1) return is_over.wait();
    EXPECT_THAT_CALL([&] { comm.barrier({.timeout = 400ms}); },
                     finds_late({1}, "has not entered it"));
    EXPECT_EQ(comm.shrink({.timeout = 1h}).parent_ranks(), (std::vector{0, 2}));
    is_over.count_down();
  });
}

// The others' timeout has passed by then. Rank 0 is then also asked to lead.
TEST(Shrinking, GivesANamedRankItsLastChanceFromWhenItAnswersAgain) {
  for (const int stopped : {0, 2}) {
    KillableGroup group(3, {stopped}, {}, [](Communicator& comm) {
      comm.barrier();
      ::raise(SIGSTOP);
      std::this_thread::sleep_for(50ms);  // It answers before it enters.
      comm.shrink().barrier();
      ::_exit(0);
    });
    group.run([&](Communicator& comm) {
      comm.barrier();
      EXPECT_THROW(comm.barrier({.timeout = 400ms}), TimeoutError);
      const std::jthread waker([&] {
        std::this_thread::sleep_for(1500ms);
        group.resume(stopped);
      });
      Communicator survivors = comm.shrink({.timeout = 1s});
      EXPECT_EQ(survivors.size(), 3) << "rank " << stopped;
      survivors.barrier();
    });
    EXPECT_TRUE(group.succeeds(stopped));
  }
}

TEST(Shrinking, BlamesTheDeadRankOnThoseThatHadNotNoticed) {
  KillableGroup group(3, {2}, {});
  std::barrier has_started(2, [&]() noexcept { group.kill(2); });
  group.run([&](Communicator& comm) {
    has_started.arrive_and_wait();
    if (int value = 0; comm.rank() == 1) {
      EXPECT_THAT_CALL([&] { comm.recv({&value, 1}, 0); }, blames_rank(2, group.name(2)));
    }
    EXPECT_EQ(comm.shrink().size(), 2);
  });
}

TEST(Shrinking, ToAListMayBeTriedAgain) {
  std::latch has_tired(1);
  run_ranks(2, {}, [&](Communicator& comm) {
    if (comm.rank() == 0) {
      EXPECT_THAT_CALL([&] { comm.shrink_to({0, 1}, {.timeout = 20ms}); },
                       finds_late({1}, "did not ask"));
      has_tired.count_down();
    }
    has_tired.wait();
    comm.shrink_to({0, 1}).barrier();
  });
}

// The first attempt fails in the new group's barrier, where rank 1 cannot make its shared memory.
TEST(Shrinking, ToAListThatHasFailedHalfwayWaitsForARankThatIsLateToTryAgain) {
  KillableGroup group(2, {1}, {.transport = Transport::shm}, [](Communicator& comm) {
    rlimit usual{};
    ASSERT_EQ(::getrlimit(RLIMIT_FSIZE, &usual), 0);
    const rlimit low{1 << 16, usual.rlim_max};
    ASSERT_EQ(::setrlimit(RLIMIT_FSIZE, &low), 0);
    EXPECT_THAT_CALL([&] { comm.shrink_to({0, 1}); }, throws_saying<Error>("ulimit -f"));
    ASSERT_EQ(::setrlimit(RLIMIT_FSIZE, &usual), 0);
    std::this_thread::sleep_for(1s);  // Being late is what is tested.
    comm.shrink_to({0, 1}).barrier();
    ::_exit(testing::Test::HasFailure() ? 1 : 0);
  });
  group.run([](Communicator& comm) {
    EXPECT_THROW(comm.shrink_to({0, 1}), PeerError);
    comm.shrink_to({0, 1}).barrier();
  });
  EXPECT_TRUE(group.succeeds(1));
}

const ShrinkOptions kKeepingParent{.keeps_parent = true};

void expect_part_beside(Communicator& parent, const std::vector<int>& members) {
  if (std::ranges::count(members, parent.rank()) == 0) return;
  Communicator part = parent.shrink_to(members, kKeepingParent);
  EXPECT_EQ(part.parent_ranks(), members);
  EXPECT_EQ(members_of(part, parent.rank()), members);
}

TEST_P(Shrink, BesideAParentLeavesItUsableAndMayBeRepeatedWithAnyList) {
  run_ranks(4, options(), [](Communicator& comm) {
    for (const std::vector<int>& members :
         {std::vector{0, 1, 3}, {0, 1, 3}, {2}, {1, 2}, {0, 3}, {0, 1, 2, 3}, {0, 1, 3}, {2}})
      expect_part_beside(comm, members);
    EXPECT_EQ(members_of(comm, comm.rank()), (std::vector{0, 1, 2, 3}));
  });
}

TEST(ShrinkingBesideAParent, MakesPartsOfOneListThatFailApartAndOutliveTheParent) {
  std::barrier all(3);
  run_ranks(3, {}, [&](Communicator& comm) {
    const int rank = comm.rank();
    int sum = 1;
    const Work pending = comm.async().allreduce({&sum, 1});
    Communicator first = comm.shrink_to({0, 1, 2}, kKeepingParent);
    Communicator second = comm.shrink_to({2, 1, 0}, kKeepingParent);
    pending.wait();
    EXPECT_EQ(sum, 3);
    all.arrive_and_wait();
    first.abort();
    comm.barrier();
    comm = std::move(second);
    EXPECT_EQ(members_of(comm, rank), (std::vector{0, 1, 2}));
  });
}

TEST(ShrinkingBesideAParent, MakesAPartThatMayBeShrunkInEveryWay) {
  std::barrier all(3);
  run_ranks(3, {}, [&](Communicator& comm) {
    Communicator part = comm.shrink_to({0, 1, 2}, kKeepingParent);
    expect_part_beside(part, {0, 2});
    all.arrive_and_wait();
    part = part.shrink();
    all.arrive_and_wait();
    part = part.shrink_to({0, 1, 2});
    EXPECT_EQ(members_of(part, comm.rank()), (std::vector{0, 1, 2}));
    comm.barrier();
  });
}

TEST(ShrinkingBesideAParent, WorksAfterAnAbortAndAfterAFinalShrink) {
  std::barrier all(3);
  run_ranks(3, {}, [&](Communicator& comm) {
    all.arrive_and_wait();
    comm.abort();
    expect_part_beside(comm, {0, 2});
    expect_part_beside(comm, {0, 1, 2});
    Communicator successor = comm.shrink_to({0, 1, 2});
    expect_part_beside(comm, {0, 1, 2});
    successor.barrier();
  });
}

TEST(ShrinkingBesideAParent, GoesOnWithoutARankThatIsKilledOrStopped) {
  for (const bool is_killed : {true, false}) {
    KillableGroup group(3, {0}, {});
    std::barrier has_started(2, [&]() noexcept { is_killed ? group.kill(0) : group.stop(0); });
    std::barrier is_done(2, [&]() noexcept { group.kill(0); });
    group.run([&](Communicator& comm) {
      has_started.arrive_and_wait();
      expect_part_beside(comm, {1, 2});
      if (is_killed) {
        EXPECT_THAT_CALL([&] { comm.shrink_to({0, 1, 2}, kKeepingParent); },
                         blames_rank(0, group.name(0)));
      }
      expect_part_beside(comm, {1, 2});
      is_done.arrive_and_wait();
    });
  }
}

TEST(ShrinkingBesideAParent, MayBeTriedAgainAfterATimeoutThatLeavesTheParentUsable) {
  run_ranks(2, {}, [](Communicator& comm) {
    for (const int early : {0, 1}) {
      if (comm.rank() == early) {
        EXPECT_THAT_CALL([&] { comm.shrink_to({0, 1}, {.timeout = 20ms, .keeps_parent = true}); },
                         finds_late({1 - early}, "did not ask"));
      }
      comm.barrier();
      expect_part_beside(comm, {0, 1});
    }
  });
}

TEST(ShrinkingBesideAParent, BlamesADeadMemberEvenIfTheLowestHasLeftBecauseOfIt) {
  KillableGroup group(3, {2}, {});
  std::latch has_left(1);
  group.run([&](Communicator& comm) {
    if (comm.rank() == 0) group.kill(2);
    EXPECT_THROW(comm.barrier(), PeerError);
    if (comm.rank() == 1) has_left.wait();
    EXPECT_THAT_CALL([&] { comm.shrink_to({0, 1, 2}, kKeepingParent); }, blames_rank(2, "rank 2"));
    if (comm.rank() == 1) return;
    {
      const Communicator leaving = std::move(comm);
    }
    has_left.count_down();
  });
}

// The lowest rank cannot make its shared memory. It fails as soon as it has seen all ranks, which
// is before they have heard so.
TEST(ShrinkingBesideAParent, FailsOnAllRanksIfOneFailsHalfwayAndMayBeTriedAgain) {
  KillableGroup group(3, {0}, {.transport = Transport::shm}, [](Communicator& comm) {
    rlimit usual{};
    ASSERT_EQ(::getrlimit(RLIMIT_FSIZE, &usual), 0);
    const rlimit low{1 << 16, usual.rlim_max};
    ASSERT_EQ(::setrlimit(RLIMIT_FSIZE, &low), 0);
    for (int round = 0; round < 5; ++round) {
      EXPECT_THAT_CALL([&] { comm.shrink_to({0, 1, 2}, kKeepingParent); },
                       throws_saying<Error>("ulimit -f"));
    }
    ASSERT_EQ(::setrlimit(RLIMIT_FSIZE, &usual), 0);
    expect_part_beside(comm, {0, 1, 2});
    comm.barrier();
    ::_exit(testing::Test::HasFailure() ? 1 : 0);
  });
  group.run([](Communicator& comm) {
    for (int round = 0; round < 5; ++round) {
      EXPECT_THAT_CALL([&] { comm.shrink_to({0, 1, 2}, {.timeout = 10s, .keeps_parent = true}); },
                       blames_rank(0, "ulimit -f"));
    }
    expect_part_beside(comm, {0, 1, 2});
    comm.barrier();
  });
  EXPECT_TRUE(group.succeeds(0));
}

TEST(Shrinking, ToABadListIsRefusedAndCostsNothing) {
  run_ranks(2, {}, [](Communicator& comm) {
    const auto to = [&](std::vector<int> members) {
      return [&, members] { comm.shrink_to(members); };
    };
    EXPECT_THAT_CALL(to({}), throws_saying("must include this rank"));
    EXPECT_THAT_CALL(to({0, 1, 2}), throws_saying("a member is 2"));
    EXPECT_THAT_CALL(to({0, 1, -1}), throws_saying("a member is -1"));
    EXPECT_THAT_CALL(to({0, 1, 1}), throws_saying("rank 1 is listed twice"));
    EXPECT_THAT_CALL([&] { comm.shrink({.timeout = 0ms}); }, throws_saying("must be positive"));
    EXPECT_THAT_CALL([&] { comm.shrink(kKeepingParent); }, throws_saying("option of shrink_to"));
    comm.barrier();
  });
}

}  // namespace
}  // namespace gloo_rocm
