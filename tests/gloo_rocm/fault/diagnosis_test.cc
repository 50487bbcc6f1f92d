// The errors that survivors get. Their timeout is a minute, so any error but a TimeoutError shows
// that they did not wait for it.

#include <array>
#include <barrier>
#include <cstdlib>
#include <latch>

#include "tests/fixtures/eventually.h"
#include "tests/fixtures/killable_group.h"
#include "tests/fixtures/throws.h"

namespace gloo_rocm {
namespace {

using namespace std::chrono_literals;

class Diagnosis : public PerTransport {};
GLOO_ROCM_FOR_EACH_TRANSPORT(Diagnosis);

// In the ring rank 0 hears only from rank 3, which does not come.
TEST_P(Diagnosis, ADeathReachesARankThatWaitsForALateOne) {
  KillableGroup group(4, {2}, options());
  std::barrier has_started(3);
  std::latch has_failed(1);
  group.run([&](Communicator& comm) {
    has_started.arrive_and_wait();
    if (comm.rank() == 0) group.kill(2);
    if (comm.rank() > 0) has_failed.wait();
    std::vector<int> data(8);
    const auto reduce = [&] {
      comm.allreduce(std::span(data), ReduceOp::sum, {.algorithm = Algorithm::ring});
    };
    EXPECT_THAT_CALL(reduce, blames_rank(2, group.name(2) + " has died"));
    if (comm.rank() == 0) has_failed.count_down();
  });
}

TEST_P(Diagnosis, ADeathEndsAReceiveFromAnyRankOnlyInAGroupWithoutAnotherSender) {
  KillableGroup group(4, {2}, options(), [](Communicator& comm) {
    static Communicator part = comm.split(comm.rank() % 2);
  });
  std::barrier has_started(3);
  group.run([&](Communicator& comm) {
    Communicator part = comm.split(comm.rank() % 2);
    int value = 0;
    const Work in_part = part.async().recv({&value, 1}, kAnyRank);
    has_started.arrive_and_wait();
    if (comm.rank() == 0) group.kill(2);
    int other = 0;
    if (comm.rank() == 0) {
      EXPECT_THAT_CALL([&] { in_part.wait(); }, blames_rank(1, "has died"));
      for (const int peer : {1, 3}) comm.send({&other, 1}, peer);
    } else {
      EXPECT_EQ(comm.recv({&other, 1}, kAnyRank), 0);
      part.send({&other, 1}, 1 - part.rank());
      EXPECT_EQ(in_part.sender(), 1 - part.rank());
    }
  });
}

// Rank 2 is done at once and exits without a goodbye, while rank 0 still waits long for rank 1.
TEST_P(Diagnosis, ARankThatExitsStraightAfterItsLastCallFailsNobody) {
  KillableGroup group(3, {2}, options(), [](Communicator& comm) {
    int value = 1;
    comm.reduce({&value, 1}, 0);
    ::_exit(0);
  });
  group.run([&](Communicator& comm) {
    if (comm.rank() == 1) {
      EXPECT_TRUE(group.succeeds(2));
      std::this_thread::sleep_for(400ms);
    }
    int value = 1;
    comm.reduce({&value, 1}, 0);
    EXPECT_EQ(value, comm.rank() == 0 ? 3 : 1);
  });
}

TEST_P(Diagnosis, ExitDeliversPendingSendsAndIsNoDeath) {
  constexpr std::size_t kCount = 3'000'000;
  // So the library's first exit handler is older than OpenSSL's.
  run_ranks(1, {}, [](Communicator& /*comm*/) {});
  KillableGroup group(3, {2}, options(), [](Communicator& comm) {
    const std::vector<int> data(kCount, 7);
    comm.async().send(std::span(data), 0);
    std::exit(0);  // NOLINT(concurrency-mt-unsafe)
  });
  group.run([&](Communicator& comm) {
    std::vector<int> data(kCount, comm.rank());
    if (comm.rank() == 1) {
      EXPECT_TRUE(group.succeeds(2));
      std::this_thread::sleep_for(300ms);
      return comm.send(std::span(data), 0);
    }
    for (const int sender : {2, 1}) {
      EXPECT_EQ(comm.recv(std::span(data), kAnyRank), sender);
      EXPECT_TRUE(data == std::vector(kCount, sender == 2 ? 7 : 1));
    }
  });
}

// The split cannot end before rank 1 is in exit(), nor the send before the split has.
TEST_P(Diagnosis, ExitDeliversPendingSendsWhileASplitGoesOn) {
  constexpr std::size_t kCount = 3'000'000;
  KillableGroup group(2, {1}, options(), [](Communicator& comm) {
    const std::vector<int> data(kCount, 7);
    comm.async().split(0);
    comm.async().send(std::span(data), 0);
    std::exit(0);  // NOLINT(concurrency-mt-unsafe)
  });
  group.run([&](Communicator& comm) {
    std::this_thread::sleep_for(100ms);
    comm.split(0);
    std::vector<int> data(kCount);
    comm.recv(std::span(data), 1);
    EXPECT_TRUE(data == std::vector(kCount, 7));
    EXPECT_TRUE(group.succeeds(1));
  });
}

// In the ring, only rank 4 waits for rank 3 itself.
TEST_P(Diagnosis, EveryRankNamesTheLateOneAndItsLastCall) {
  std::latch has_failed(5);
  run_ranks(6, options(), [&](Communicator& comm) {
    std::vector<int> data(12);
    const CallOptions ring{.timeout = comm.rank() == 1 ? 400ms : 1min,
                           .algorithm = Algorithm::ring};
    comm.allreduce(std::span(data), ReduceOp::max, {.algorithm = Algorithm::ring});
    if (comm.rank() == 3) return has_failed.wait();
    const auto reduce = [&] { comm.allreduce(std::span(data), ReduceOp::sum, ring); };
    EXPECT_THAT(
        reduce,
        finds_late({3}, ") has not entered it; its last call was allreduce #1 (int32 x 12, max"));
    EXPECT_THAT_CALL(reduce, throws_saying<TimeoutError>(concat("Before that, rank ", comm.rank(),
                                                                " called allreduce #1")));
    has_failed.count_down();
  });
}

TEST_P(Diagnosis, EveryRankNamesTheStoppedOne) {
  KillableGroup group(4, {1}, options());
  std::barrier has_started(3, [&]() noexcept { group.stop(1); });
  group.run([&](Communicator& comm) {
    has_started.arrive_and_wait();
    std::vector<int> data(12);
    const auto reduce = [&] {
      comm.async()
          .allreduce(std::span(data), ReduceOp::sum,
                     {.timeout = 400ms, .algorithm = Algorithm::ring})
          .wait();
    };
    EXPECT_THAT_CALL(reduce, finds_late({1}, group.name(1) + " does not answer"));
  });
}

TEST(Timeout, OfAReceiveFollowsItsSenderToTheRankThatHoldsThatUp) {
  std::latch has_failed(1);
  run_ranks(3, {}, [&](Communicator& comm) {
    if (comm.rank() == 2) return has_failed.wait(), comm.send({}, 1);
    if (comm.rank() == 1) return void(comm.recv({}, 2));
    EXPECT_THAT_CALL([&] { comm.recv({}, 1, 0, {.timeout = 400ms}); },
                     finds_late({2}, "is waiting for no rank"));
    has_failed.count_down();
  });
}

TEST(Timeout, NamesALateRankEvenIfThatHasAReceivePosted) {
  std::latch has_failed(2);
  run_ranks(3, {}, [&](Communicator& comm) {
    if (int value = 0; comm.rank() == 2) {
      const Work posted = comm.async().recv({&value, 1}, 0);
      has_failed.wait();
      EXPECT_THROW(posted.wait(), TimeoutError);
      return;
    }
    EXPECT_THAT_CALL([&] { comm.barrier({.timeout = 400ms}); },
                     finds_late({2}, "has not entered it"));
    has_failed.count_down();
  });
}

TEST(Timeout, DoesNotNameARankThatIsLateOnlyBecauseOfAStoppedOne) {
  KillableGroup group(3, {2}, {});
  std::barrier has_started(2, [&]() noexcept { group.stop(2); });
  group.run([&](Communicator& comm) {
    has_started.arrive_and_wait();
    int value = 0;
    const auto wait = [&] {
      comm.rank() == 0 ? comm.broadcast({&value, 1}, 1, {.timeout = 400ms})
                       : void(comm.recv({&value, 1}, 2));
    };
    EXPECT_THAT_CALL(wait, finds_late({2}, "does not answer"));
  });
}

TEST(Timeout, OfAReceiveFromAnyRankNamesTheStoppedOne) {
  KillableGroup group(3, {2}, {});
  std::barrier has_started(2, [&]() noexcept { group.stop(2); });
  group.run([&](Communicator& comm) {
    has_started.arrive_and_wait();
    int value = 0;
    EXPECT_THAT_CALL([&] { comm.recv({&value, 1}, kAnyRank, 0, {.timeout = 50ms}); },
                     finds_late({2}, "does not answer"));
  });
}

TEST(Leaving, OfAllOtherRanksEndsAReceiveFromAnyRank) {
  run_ranks(3, {}, [](Communicator& comm) {
    if (int value = 0; comm.rank() == 1) {
      EXPECT_THAT_CALL([&] { comm.recv({&value, 1}, kAnyRank); },
                       throws_saying<PeerError>("left the group"));
    }
  });
}

TEST(Timeout, OfRanksThatWaitForEachOtherSaysSo) {
  run_ranks(2, {}, [&](Communicator& comm) {
    int value = 0;
    const auto wait = [&] {
      comm.rank() == 0 ? comm.barrier({.timeout = 400ms}) : void(comm.recv({&value, 1}, 0));
    };
    EXPECT_THAT_CALL(wait, finds_late({1}, "has a message pending with rank 0"));
  });
}

TEST_P(Diagnosis, RanksThatDisagreeFindOutThoughNoneSendsAnything) {
  run_ranks(2, options(), [](Communicator& comm) {
    int value = 0;
    EXPECT_THAT_CALL([&] { comm.broadcast({&value, 1}, 1 - comm.rank()); },
                     throws_saying<MismatchError>("rank 0 (", "rank 1 (", "root 0)", "root 1)"));
  });
  run_ranks(3, options(), [](Communicator& comm) {
    int value = 0;
    const auto call = [&] {
      comm.rank() == 0 ? comm.reduce({&value, 1}, 0)
                       : comm.async().broadcast({&value, 1}, 0).wait();
    };
    EXPECT_THAT_CALL(call, throws_saying<MismatchError>("reduce #1 (", "broadcast #1 ("));
  });
}

TEST_P(Diagnosis, ARootWhosePartWasCompleteLearnsAtItsNextCall) {
  std::latch is_complete(1);
  std::latch has_failed(1);
  run_ranks(2, options(), [&](Communicator& comm) {
    std::array<int, 2> values{};
    const auto broadcast = [&] { comm.broadcast({values.data(), 1 + comm.rank()}, 0); };
    if (comm.rank() == 0) {
      broadcast();
      is_complete.count_down();
      has_failed.wait();
      // The notice may still be in flight, and these calls need no other rank.
      EXPECT_THAT_CALL([&] { eventually([&] { return comm.send({values.data(), 0}, 0), false; }); },
                       throws_saying<MismatchError>("(int32 x 1, root 0)", "(int32 x 2, root 0)"));
    }
    is_complete.wait();
    EXPECT_THROW(broadcast(), MismatchError);
    if (comm.rank() == 1) has_failed.count_down();
  });
}

TEST_P(Diagnosis, AbortWakesEveryWaiterAndLeavesTheirBuffersAlone) {
  std::latch has_aborted(1);
  run_ranks(2, options(), [&](Communicator& comm) {
    std::vector<int> data(100'000, comm.rank() + 1);
    std::array<int, 2> values{};
    if (comm.rank() == 1) {
      has_aborted.wait();
      const auto go_on = [&] { comm.allreduce(std::span(data)), comm.barrier(); };
      EXPECT_THAT_CALL(go_on, blames_rank(0, "failed: the communicator was aborted"));
      return;
    }
    const Work queued = comm.async().allreduce(std::span(data));
    std::latch is_about_to_wait(3);
    run_threads(4, [&](int thread) {
      if (thread == 3) return is_about_to_wait.wait(), comm.abort(), comm.abort();
      is_about_to_wait.count_down();
      const auto wait = [&] {
        thread == 2 ? queued.wait() : void(comm.recv({&values[thread], 1}, 1));
      };
      EXPECT_THAT_CALL(wait,
                       throws_saying<AbortError>("failed on rank 0: the communicator was aborted"));
    });
    // The sanitizers would see any further use.
    data = std::vector<int>();
    has_aborted.count_down();
    EXPECT_THROW(comm.barrier(), AbortError);
  });
}

TEST(Abort, EndsACallThatIsMakingProgress) {
  run_ranks(2, {}, [](Communicator& comm) {
    std::vector<int> data(1'000'000);
    std::vector<Work> works;
    while (works.size() < 5000) works.push_back(comm.async().allreduce(std::span(data)));
    if (comm.rank() == 0) works[1].wait(), comm.abort("the loss is NaN");
    EXPECT_THAT_CALL([&] { works.back().wait(); },
                     throws_saying<Error>("was aborted: the loss is NaN"));
  });
}

}  // namespace
}  // namespace gloo_rocm
