// A send or a receive that fails must leave the communicator usable. The timeout is a minute unless
// a test sets it, so a PeerError shows that the call did not wait for it.

#include <array>
#include <barrier>
#include <latch>

#include "tests/fixtures/eventually.h"
#include "tests/fixtures/killable_group.h"
#include "tests/fixtures/throws.h"
#include "tests/gloo_rocm/p2p/letters.h"

namespace gloo_rocm {
namespace {

using namespace std::chrono_literals;

// More than a rank buffers, so a send of this size waits for its receive.
constexpr std::size_t kUnbuffered = 9 << 20;

void expect_usable(Communicator& comm) {
  int total = 1;
  comm.allreduce({&total, 1});
  EXPECT_EQ(total, comm.size());
}

class LoneFailures : public PerTransport {};
GLOO_ROCM_FOR_EACH_TRANSPORT(LoneFailures);

TEST_P(LoneFailures, AReceiveTimesOutBesideCollectivesAndItsMessageGoesToTheNext) {
  for (const int peer : {1, kAnyRank}) {
    run_ranks(2, options(), [&](Communicator& comm) {
      Bytes bytes(4);
      const Work receive = comm.rank() == 0
                               ? comm.async().recv(std::span(bytes), peer, 3, {.timeout = 30ms})
                               : Work();
      for (bool is_over = false; !is_over; comm.allreduce({&is_over, 1}, ReduceOp::bit_and))
        is_over = receive.is_done();
      if (comm.rank() == 1) return post_letter(comm, 0, 3, 4, 1);
      EXPECT_THAT_CALL([&] { receive.wait(); }, finds_late({1}, "waited 30 ms in a recv"));
      expect_letter(comm, 1, 3, 4, 1);
      EXPECT_EQ(bytes, Bytes(4));
    });
  }
}

TEST_P(LoneFailures, ASendThatTimesOutIsNeverDelivered) {
  for (const bool reads_meanwhile : {false, true}) {
    std::latch has_failed(1);
    run_ranks(2, options(), [&](Communicator& comm) {
      comm.rank() == 0 ? post_letter(comm, 1, 0, 1, 0) : expect_letter(comm, 0, 0, 1, 0);
      if (comm.rank() == 0) {
        const Bytes bytes(kUnbuffered);
        EXPECT_THAT_CALL([&] { comm.send(std::span(bytes), 1, 5, {.timeout = 50ms}); },
                         throws_saying<TimeoutError>("50 ms in a send", "the limit is 8 MiB"));
        has_failed.count_down();
      }
      reads_meanwhile ? expect_usable(comm) : has_failed.wait();
      comm.rank() == 0 ? post_letter(comm, 1, 5, kUnbuffered, 2)
                       : expect_letter(comm, 0, 5, kUnbuffered, 2);
      expect_usable(comm);
    });
  }
}

// The link fills up, so the sends are at every stage when they time out.
TEST_P(LoneFailures, OfManySendsToABusyRankOnlyThoseThatSucceededArrive) {
  constexpr int kCount = 1000;
  std::latch have_ended(1);
  std::vector<int> delivered;
  run_ranks(2, options(), [&](Communicator& comm) {
    comm.rank() == 0 ? post_letter(comm, 1, 0, 1, 0) : expect_letter(comm, 0, 0, 1, 0);
    if (comm.rank() == 1) {
      have_ended.wait();
      expect_letter(comm, 0, kCount + 1, 1, 0);
      for (const int tag : delivered) expect_letter(comm, 0, tag, 8, 1);
      return expect_letter(comm, 0, kCount, 8, 2);
    }
    const Bytes bytes = letter(8, 1);
    std::vector<Work> sends;
    for (int tag = 1; tag <= kCount; ++tag)
      sends.push_back(comm.async().send(std::span(bytes), 1, tag, {.timeout = 100ms}));
    for (int tag = 1; tag <= kCount; ++tag) {
      try {
        sends[tag - 1].wait();
        delivered.push_back(tag);
      } catch (const TimeoutError& error) {
        EXPECT_EQ(error.ranks(), std::vector{1});
      }
    }
    EXPECT_THAT(delivered.size(), testing::AllOf(testing::Gt(0), testing::Lt(kCount)));
    have_ended.count_down();
    post_letter(comm, 1, kCount, 8, 2);
    post_letter(comm, 1, kCount + 1, 1, 0);
  });
}

TEST(LoneFailure, OfASendDoesNotGiveItsReceiveALaterMessage) {
  std::latch has_failed(1);
  run_ranks(2, {}, [&](Communicator& comm) {
    Bytes bytes(kUnbuffered);
    if (comm.rank() == 0) {
      post_letter(comm, 1, 0, 1, 0);
      const Work first = comm.async().send(std::span(bytes), 1, 5, {.timeout = 50ms});
      post_letter(comm, 1, 5, 4, 1);
      EXPECT_THROW(first.wait(), TimeoutError);
      has_failed.count_down();
    } else {
      has_failed.wait();
      expect_letter(comm, 0, 0, 1, 0);
      EXPECT_THAT_CALL([&] { comm.recv(std::span(bytes), 0, 5); },
                       blames_rank(0, "has given up its send"));
      expect_letter(comm, 0, 5, 4, 1);
    }
    expect_usable(comm);
  });
}

// Rank 1 reads nothing until all sends have timed out. Their retries have another size.
TEST(LoneFailure, OfSeveralSendsLeavesNoTraceForTheirRetries) {
  constexpr int kCount = 20;
  std::latch have_failed(1);
  std::latch is_linked(1);
  run_ranks(2, {}, [&](Communicator& comm) {
    if (comm.rank() == 1) {
      expect_letter(comm, 0, 0, 1, 0);
      is_linked.count_down();
      have_failed.wait();
      for (int i = 0; i < kCount; ++i) expect_letter(comm, 0, 5, 100, i);
      return;
    }
    post_letter(comm, 1, 0, 1, 0);
    is_linked.wait();
    const Bytes bytes(kUnbuffered);
    std::vector<Work> sends(kCount);
    for (Work& send : sends) send = comm.async().send(std::span(bytes), 1, 5, {.timeout = 50ms});
    for (const Work& send : sends) EXPECT_THROW(send.wait(), TimeoutError);
    for (int i = 0; i < kCount; ++i) post_letter(comm, 1, 5, 100, i);
    have_failed.count_down();
  });
}

// Rank 1 requests two sends, and rank 0 stops it before it asks for them.
void request_two_sends(Communicator& comm) {
  static const Bytes kBytes(kUnbuffered);
  post_letter(comm, 0, 0, 1, 0);
  expect_letter(comm, 0, 0, 1, 0);
  for (int i = 0; i < 2; ++i) comm.async().send(std::span(kBytes), 0, 5);
  post_letter(comm, 0, 0, 1, 0);
}

void await_two_requests(Communicator& comm, KillableGroup& group) {
  expect_letter(comm, 1, 0, 1, 0);
  post_letter(comm, 1, 0, 1, 0);
  expect_letter(comm, 1, 0, 1, 0);
  group.stop(1);
}

TEST(LoneFailure, OfAWorkerWithUnfinishedSendsLeavesAReceiveFromAnyRankToTheOthers) {
  KillableGroup group(3, {1}, {}, request_two_sends);
  std::latch is_dead(1);
  group.run([&](Communicator& comm) {
    if (comm.rank() == 2) {
      is_dead.wait();
      return post_letter(comm, 0, 5, kUnbuffered, 2);
    }
    await_two_requests(comm, group);
    Bytes bytes(kUnbuffered);
    const Work receive = comm.async().recv(std::span(bytes), kAnyRank, 5);
    group.kill(1);
    is_dead.count_down();
    EXPECT_EQ(receive.sender(), 2);
    EXPECT_TRUE(bytes == letter(kUnbuffered, 2));
  });
}

// Otherwise the first receive would get rank 2's second message, and the last receive its first.
TEST(LoneFailure, OfAWorkerDoesNotReorderTheMessagesOfAnother) {
  KillableGroup group(3, {1}, {}, request_two_sends);
  std::latch is_stopped(1);
  group.run([&](Communicator& comm) {
    if (comm.rank() == 2) {
      is_stopped.wait();
      for (const int seed : {1, 2}) post_letter(comm, 0, 5, kUnbuffered, seed);
      return;
    }
    await_two_requests(comm, group);
    std::vector<Bytes> buffers(3, Bytes(kUnbuffered));
    std::vector<Work> receives;
    for (Bytes& each : buffers) receives.push_back(comm.async().recv(std::span(each), kAnyRank, 5));
    is_stopped.count_down();
    receives[2].wait();
    group.kill(1);
    for (const int i : {0, 1})
      EXPECT_THAT_CALL([&] { receives[i].wait(); }, blames_rank(1, "died"));
    EXPECT_TRUE(buffers[2] == letter(kUnbuffered, 1));
    expect_letter(comm, 2, 5, kUnbuffered, 2);
  });
}

TEST(LoneFailure, WaitsForTheFirstWaitIfTheCallIsTimedFromThat) {
  run_ranks(2, {}, [](Communicator& comm) {
    std::array<int, 2> values{};
    if (comm.rank() == 0) {
      const CallOptions options{.timeout = 100ms, .is_timed_from_wait = true};
      const Work later = comm.async().recv({&values[0], 1}, 1, 0, options);
      EXPECT_THROW(comm.recv({&values[1], 1}, 1, 1, {.timeout = 300ms}), TimeoutError);
      EXPECT_FALSE(later.is_done());
      const auto start = std::chrono::steady_clock::now();
      EXPECT_FALSE(later.wait_for(0ms));
      EXPECT_TRUE(eventually([&] { return later.is_done(); }));
      EXPECT_GE(std::chrono::steady_clock::now() - start, 100ms);
      EXPECT_THROW(later.wait(), TimeoutError);
    }
    expect_usable(comm);
  });
}

TEST_P(LoneFailures, ARankThatLeavesFailsOnlyTheCallsThatNeedIt) {
  for (const bool has_link : {false, true}) {
    const TemporaryDirectory directory;
    std::latch has_left(1);
    run_threads(3, [&](int rank) {
      std::optional<Communicator> comm(place(rank, 3, directory, options()));
      if (rank == 2) {
        if (has_link) post_letter(*comm, 0, 1, 4, 1);
        comm.reset();
        return has_left.count_down();
      }
      if (rank == 1) return expect_letter(*comm, 0, 0, 4, 2), post_letter(*comm, 0, 0, 4, 3);
      has_left.wait();
      Bytes reply(4);
      const Work from_living = comm->async().recv(std::span(reply), 1);
      Bytes bytes(kUnbuffered);
      for (int repeat = 0; repeat < 2; ++repeat) {
        EXPECT_THAT_CALL([&] { comm->recv(std::span(bytes), 2); }, blames_rank(2, "left"));
        EXPECT_THAT_CALL([&] { comm->send(std::span(bytes), 2); }, blames_rank(2, "left"));
      }
      if (has_link) expect_letter(*comm, 2, 1, 4, 1);
      post_letter(*comm, 1, 0, 4, 2);
      from_living.wait();
      EXPECT_EQ(reply, letter(4, 3));
    });
  }
}

TEST_P(LoneFailures, ADeathInMidMessageFailsThatMessageAndTheSurvivorsShrink) {
  KillableGroup group(3, {2}, options(), [](Communicator& comm) {
    const Bytes bytes(kUnbuffered);
    while (true) comm.send(std::span(bytes), 0);
  });
  group.run([&](Communicator& comm) {
    Bytes bytes(kUnbuffered);
    const auto receive = [&] {
      for (int count = 0;; ++count) {
        const Work work = comm.async().recv(std::span(bytes), comm.rank() == 0 ? 2 : 0);
        if (count == 2) group.kill(2);
        work.wait();
      }
    };
    // Rank 1 is woken by the other rank's shrink.
    EXPECT_THROW(receive(), PeerError);
    Communicator survivors = comm.shrink();
    EXPECT_EQ(survivors.parent_ranks(), (std::vector{0, 1}));
    expect_usable(survivors);
  });
}

TEST(LoneFailure, ByTimeoutLetsAShrinkLeaveOutTheLateRankSoon) {
  std::latch has_shrunk(2);
  run_ranks(3, {}, [&](Communicator& comm) {
    if (comm.rank() == 2) return has_shrunk.wait();
    int value = 0;
    const auto wait = [&] {
      comm.rank() == 1 ? void(comm.recv({&value, 1}, 2, 0, {.timeout = 100ms})) : comm.barrier();
    };
    EXPECT_THAT_CALL(wait, finds_late({2}, "in a recv"));
    EXPECT_EQ(comm.shrink({.timeout = 1h}).parent_ranks(), (std::vector{0, 1}));
    has_shrunk.count_down();
  });
}

// Rank 2 has also announced a message that it will never send.
TEST_P(LoneFailures, AReceiveFromAnyRankIsServedAsLongAsASenderIsLeft) {
  KillableGroup group(3, {2}, options(), [](Communicator& comm) {
    const Bytes bytes(kUnbuffered);
    comm.async().send(std::span(bytes), 0, 1);
    post_letter(comm, 0, 0, 4, 2);
    ::_exit(0);
  });
  std::latch has_timed_out(1);
  group.run([&](Communicator& comm) {
    if (comm.rank() == 1) return has_timed_out.wait(), post_letter(comm, 0, 1, kUnbuffered, 1);
    EXPECT_TRUE(group.succeeds(2));
    Bytes small(4);
    Bytes large(kUnbuffered);
    EXPECT_EQ(comm.recv(std::span(small), kAnyRank), 2);
    EXPECT_THAT_CALL([&] { comm.recv(std::span(large), kAnyRank, 1, {.timeout = 1s}); },
                     finds_late({2}, group.name(2)));
    has_timed_out.count_down();
    EXPECT_EQ(comm.recv(std::span(large), kAnyRank, 1), 1);
    EXPECT_TRUE(large == letter(kUnbuffered, 1));
    EXPECT_THAT_CALL([&] { comm.recv(std::span(small), kAnyRank); },
                     throws_saying<PeerError>("no sender is left"));
  });
}

// All ranks stay in the job, and no link shows that they have left the part.
TEST(LoneFailure, EndsAReceiveFromAnyRankOnceAllHaveLeftASplitCommunicator) {
  std::latch has_asked(1);
  run_ranks(4, {}, [&](Communicator& comm) {
    std::optional<Communicator> part(comm.split(0));
    if (comm.rank() == 2) has_asked.wait();
    if (int value = 0; comm.rank() == 0) {
      EXPECT_THROW(part->recv({&value, 1}, kAnyRank, 0, {.timeout = 500ms}), TimeoutError);
      has_asked.count_down();
      EXPECT_THAT_CALL([&] { part->recv({&value, 1}, kAnyRank); },
                       throws_saying<PeerError>("no sender is left"));
    }
    part.reset();
    expect_usable(comm);
  });
}

}  // namespace
}  // namespace gloo_rocm
