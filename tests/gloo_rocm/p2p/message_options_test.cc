// Receives that may be shorter, from some ranks or cancelled, and sends that are synchronous,
// detached or given up on leaving.

#include <array>
#include <barrier>
#include <latch>
#include <memory>
#include <random>

#include "gloo_rocm/completion_queue.h"
#include "tests/fixtures/killable_group.h"
#include "tests/fixtures/throws.h"
#include "tests/gloo_rocm/p2p/letters.h"

namespace gloo_rocm {
namespace {

using namespace std::chrono_literals;

// Empty, eager, in one chunk, and in several.
constexpr std::array<std::size_t, 4> kSizes{0, 100, 50'000, 700'000};

constexpr CallOptions kSynchronous{.is_synchronous = true};

class MessageOptions : public PerTransport {};
GLOO_ROCM_FOR_EACH_TRANSPORT(MessageOptions);

TEST_P(MessageOptions, AShorterMessageLeavesTheRestOfTheBufferAlone) {
  run_ranks(2, options(), [](Communicator& comm) {
    for (const bool is_posted_first : {false, true}) {
      for (const std::size_t size : kSizes) {
        Bytes expected = letter(size, size);
        Bytes bytes(size + 9, std::byte{7});
        const auto start = [&] {
          return comm.rank() == 0
                     ? comm.async().send(std::span(expected), 1)
                     : comm.async().recv(std::span(bytes), 0, 0, {.accepts_shorter = true});
        };
        const bool is_first = (comm.rank() == 1) == is_posted_first;
        Work work = is_first ? start() : Work();
        comm.barrier();
        if (!is_first) work = start();
        work.wait();
        if (comm.rank() == 0) continue;
        EXPECT_EQ(work.received_bytes(), size);
        expected.resize(bytes.size(), std::byte{7});
        EXPECT_TRUE(bytes == expected) << size;
      }
    }
  });
}

TEST_P(MessageOptions, ALongerMessageIsStillAMismatch) {
  run_ranks(2, options(), [](Communicator& comm) {
    Bytes bytes(comm.rank() == 0 ? 5 : 4, std::byte(comm.rank()));
    EXPECT_THAT_CALL(
        [&] {
          comm.rank() == 0 ? comm.send(std::span(bytes), 1, 0, kSynchronous)
                           : void(comm.recv(std::span(bytes), 0, 0, {.accepts_shorter = true}));
        },
        throws_saying<MismatchError>("sent 5 bytes", "receives 4"));
    EXPECT_EQ(bytes.back(), std::byte(comm.rank()));
  });
}

TEST_P(MessageOptions, AReceiveTakesOnlyFromItsSendersAndInItsTurn) {
  run_ranks(4, options(), [](Communicator& comm) {
    std::array<int, 3> values{};
    std::vector<Work> works;
    if (comm.rank() == 0) {
      const std::array<std::vector<int>, 3> senders{{{3, 2, 3}, {1, 3}, {2, 1}}};
      for (std::size_t i = 0; i < senders.size(); ++i)
        works.push_back(comm.async().recv({&values[i], 1}, kAnyRank, 5, {.senders = senders[i]}));
    }
    for (const int sender : {1, 3, 2}) {
      comm.barrier();
      const int value = 10 * sender;
      if (comm.rank() == sender) comm.send({&value, 1}, 0, 5, kSynchronous);
    }
    if (comm.rank() > 0) return;
    EXPECT_THAT((std::array{works[0].sender(), works[1].sender(), works[2].sender()}),
                testing::ElementsAre(3, 1, 2));
    EXPECT_THAT(values, testing::ElementsAre(30, 10, 20));
  });
}

TEST_P(MessageOptions, AReceiveFailsOnceItsSendersHaveGoneAlthoughAnotherRankStays) {
  std::latch has_failed(1);
  run_ranks(4, options(), [&](Communicator& comm) {
    if (comm.rank() == 3) has_failed.wait();
    if (comm.rank() > 0) return;
    const std::array senders{1, 2};
    EXPECT_THAT_CALL([&] { comm.recv({}, kAnyRank, 0, {.senders = senders}); },
                     throws_saying<PeerError>("from any of ranks 1 and 2", "no sender is left"));
    comm.check();
    has_failed.count_down();
  });
}

TEST_P(MessageOptions, AReceiveThatNobodyWaitsForFailsOnceItsSendersHaveGone) {
  std::latch has_failed(1);
  run_ranks(4, options(), [&](Communicator& comm) {
    const std::array senders{1, 2};
    Work work;
    if (comm.rank() == 0) work = comm.async().recv({}, kAnyRank, 0, {.senders = senders});
    comm.barrier();
    if (comm.rank() == 3) has_failed.wait();
    if (comm.rank() > 0) return;
    work.on_done([&](const std::exception_ptr& /*error*/) { has_failed.count_down(); });
    has_failed.wait();
    EXPECT_THAT_CALL([&] { work.wait(); }, throws_saying<PeerError>("no sender is left"));
  });
}

TEST_P(MessageOptions, AReceiveThatTimesOutNamesOnlyItsSenders) {
  run_ranks(4, options(), [](Communicator& comm) {
    const std::array senders{3, 1};
    if (comm.rank() == 0) {
      EXPECT_THAT_CALL([&] { comm.recv({}, kAnyRank, 0, {.timeout = 50ms, .senders = senders}); },
                       throws_saying<TimeoutError>("for any of ranks 1 and 3"));
    }
    comm.barrier();
  });
}

TEST_P(MessageOptions, ACancelledReceiveLeavesItsMessageToTheNext) {
  run_ranks(2, options(), [](Communicator& comm) {
    for (const int peer : {0, kAnyRank}) {
      Bytes bytes(4);
      const Work work = comm.rank() == 1 ? comm.async().recv(std::span(bytes), peer, 3) : Work();
      EXPECT_EQ(work.cancel(), comm.rank() == 1);
      comm.barrier();
      if (comm.rank() == 0) {
        post_letter(comm, 1, 3, 4, 1);
        continue;
      }
      EXPECT_THAT_CALL([&] { work.wait(); }, throws_saying<AbortError>("was cancelled"));
      EXPECT_FALSE(work.cancel());
      expect_letter(comm, 0, 3, 4, 1);
      EXPECT_EQ(bytes, Bytes(4));
    }
  });
}

TEST_P(MessageOptions, ACancelThatRacesWithTheMessageLosesNothing) {
  constexpr int kMessages = 300;
  run_ranks(2, options(), [](Communicator& comm) {
    for (int next = 0; next < kMessages;) {
      const std::size_t size = kSizes[1 + next % 2];
      if (comm.rank() == 0) {
        const Bytes bytes = letter(size, next++);
        comm.send(std::span(bytes), 1, 0, kSynchronous);
        continue;
      }
      Bytes bytes(size);
      const Work work = comm.async().recv(std::span(bytes), 0);
      std::this_thread::yield();
      if (work.cancel()) {
        ASSERT_TRUE(bytes == Bytes(size));
        continue;
      }
      work.wait();
      ASSERT_TRUE(bytes == letter(size, next++));
    }
  });
}

// The receiver waits in barriers, where it would buffer a plain message.
TEST_P(MessageOptions, ASynchronousSendEndsOnlyWithItsReceive) {
  run_ranks(2, options(), [](Communicator& comm) {
    for (const std::size_t size : kSizes) {
      const Bytes bytes = letter(size, 1);
      const Work work =
          comm.rank() == 0 ? comm.async().send(std::span(bytes), 1, 2, kSynchronous) : Work();
      EXPECT_EQ(work.wait_for(20ms), comm.rank() == 1) << size;
      comm.barrier();
      comm.rank() == 0 ? work.wait() : expect_letter(comm, 0, 2, size, 1);
    }
  });
}

TEST_P(MessageOptions, SynchronousMessagesEndInOrderWhateverTheirTags) {
  run_ranks(2, options(), [](Communicator& comm) {
    std::minstd_rand random(1);
    for (int round = 0; round < 10; ++round) {
      std::vector<Bytes> messages(12);
      CompletionQueue queue;
      if (comm.rank() == round % 2) comm.barrier();
      for (std::size_t tag = 0; tag < messages.size(); ++tag) {
        messages[tag].resize(kSizes[random() % kSizes.size()]);
        const std::span message(messages[tag]);
        queue.add(comm.rank() == 0 ? comm.async().send(message, 1, tag, kSynchronous)
                                   : comm.async().recv(message, 0, tag),
                  tag);
      }
      if (comm.rank() != round % 2) comm.barrier();
      for (std::size_t tag = 0; tag < messages.size(); ++tag)
        EXPECT_EQ(queue.wait_for(30s).value_or(CompletionQueue::Entry{{}, messages.size()}).id,
                  tag);
    }
  });
}

TEST_P(MessageOptions, SynchronousSendsSucceedAlthoughTheReceiverLeavesAtOnce) {
  constexpr int kMessages = 200;
  run_ranks(2, options(), [](Communicator& comm) {
    std::vector<Work> works;
    works.reserve(kMessages);
    if (comm.rank() == 1) comm.barrier();
    for (int i = 0; i < kMessages; ++i) {
      works.push_back(comm.rank() == 0 ? comm.async().send({}, 1, 0, kSynchronous)
                                       : comm.async().recv({}, 0));
    }
    if (comm.rank() == 0) comm.barrier();
    for (const Work& work : works) EXPECT_NO_THROW(work.wait());
  });
}

TEST_P(MessageOptions, ADetachedSendGoesOnFromACopy) {
  run_ranks(2, options(), [](Communicator& comm) {
    std::vector<Work> works;
    for (const std::size_t size : kSizes) {
      if (comm.rank() == 1) break;
      Bytes bytes = letter(size, size);
      works.push_back(comm.async().send(std::span(bytes), 1, 0, kSynchronous));
      EXPECT_TRUE(works.back().detach_buffer());
      const Work overwrite = comm.async().recv(std::span(bytes), 0, 1);
      comm.send(std::span<const std::byte>(Bytes(size)), 0, 1);
      overwrite.wait();
    }
    comm.barrier();
    for (const Work& work : works) work.wait();
    for (const std::size_t size : kSizes) {
      if (comm.rank() == 1) expect_letter(comm, 0, 0, size, size);
    }
  });
}

TEST_P(MessageOptions, ALingeringSendDoesNotKeepItsRankForTheTimeout) {
  const TemporaryDirectory directory;
  std::latch has_left(1);
  run_threads(2, [&](int rank) {
    std::optional<Communicator> comm(place(rank, 2, directory, options()));
    if (rank == 1) return has_left.wait();
    const Bytes bytes(kSizes.back());
    std::vector<Work> works;
    for (const std::size_t size : kSizes) {
      works.push_back(comm->async().send(std::span(bytes).first(size), 1, 0,
                                         {.linger = 30ms, .is_synchronous = true}));
    }
    EXPECT_FALSE(works.front().wait_for(60ms));
    comm.reset();
    has_left.count_down();
    for (const Work& work : works)
      EXPECT_THAT_CALL([&] { work.wait(); }, throws_saying<Error>("left before the receive came"));
  });
}

// Its pages stay untouched, since only the start of the message travels.
constexpr std::size_t kHuge = 512 << 20;

Work start_huge(Communicator& comm, bool sends, std::byte* memory, const CallOptions& options) {
  const std::span data(memory, kHuge);
  const int peer = 1 - comm.rank();
  return sends ? comm.async().send(data, peer, 1, options)
               : comm.async().recv(data, peer, 1, options);
}

TEST_P(MessageOptions, ALingeringTransferDoesNotWaitForAPeerThatHasStopped) {
  // NOLINTNEXTLINE(*-avoid-c-arrays)
  const auto memory = std::make_unique_for_overwrite<std::byte[]>(kHuge);
  for (const bool sends : {true, false}) {
    in_child_process([&] {
      KillableGroup group(2, {1}, options(), [&](Communicator& comm) {
        comm.recv({}, 0);
        start_huge(comm, !sends, memory.get(), {}).wait_for(5ms);
        ::raise(SIGSTOP);
      });
      Work work;
      group.run([&](Communicator& comm) {
        work = start_huge(comm, sends, memory.get(), {.timeout = 24h, .linger = 50ms});
        comm.send({}, 1);
        group.await_stop(1);
      });
      EXPECT_THROW(work.wait(), Error);
    });
  }
}

TEST(MessageOption, TheTimeoutOfAPendingMessageCanBeChanged) {
  run_ranks(2, {}, [](Communicator& comm) {
    if (comm.rank() == 1) return comm.barrier(), comm.send({}, 0);
    const Work longer = comm.async().recv({}, 1, 0, {.timeout = 1ms, .is_timed_from_wait = true});
    const Work shorter = comm.async().recv({}, 1, 1, {.timeout = 24h});
    EXPECT_THAT_CALL([&] { longer.set_timeout(0ms); }, throws_saying("must be positive"));
    EXPECT_TRUE(longer.set_timeout(24h));
    EXPECT_FALSE(longer.wait_for(20ms));
    EXPECT_TRUE(shorter.set_timeout(30ms));
    EXPECT_THAT_CALL([&] { shorter.wait(); }, throws_saying<TimeoutError>("waited 30 ms"));
    EXPECT_FALSE(shorter.set_timeout(1s));
    comm.barrier();
    longer.wait();
  });
}

TEST(MessageOption, MayOverlapLetsAReceiveEndBeforeASendFromItsBuffer) {
  run_ranks(2, {}, [](Communicator& comm) {
    int value = comm.rank();
    if (comm.rank() == 1) {
      comm.send({&value, 1}, 0);
      comm.barrier();
      return void(comm.recv({&value, 1}, 0));
    }
    const Work send = comm.async().send({&value, 1}, 1, 0, kSynchronous);
    comm.recv({&value, 1}, 1, 0, {.may_overlap = true});
    EXPECT_EQ(value, 1);
    comm.barrier();
    send.wait();
  });
}

TEST(MessageOption, MayOverlapLetsASendReadTheBufferOfItsReply) {
  run_ranks(2, {}, [](Communicator& comm) {
    int value = 1;
    if (comm.rank() == 1) {
      comm.recv({&value, 1}, 0);
      ++value;
      return comm.send({&value, 1}, 0);
    }
    const Work reply = comm.async().recv({&value, 1}, 1);
    EXPECT_THAT_CALL([&] { comm.send({&value, 1}, 1); }, throws_saying("overlaps"));
    comm.send({&value, 1}, 1, 0, {.may_overlap = true});
    reply.wait();
    EXPECT_EQ(value, 2);
  });
}

TEST(MessageOption, ThatDoesNotFitIsRefused) {
  run_ranks(1, {}, [](Communicator& comm) {
    const std::array senders{0, 1};
    const auto send = [&](const CallOptions& options) {
      return [&comm, options] { comm.send({}, 0, 0, options); };
    };
    const auto recv = [&](int peer, const CallOptions& options) {
      return [&comm, peer, options] { comm.recv({}, peer, 0, options); };
    };
    EXPECT_THAT_CALL(send({.accepts_shorter = true}), throws_saying("options of a recv"));
    EXPECT_THAT_CALL(send({.senders = senders}), throws_saying("options of a recv"));
    EXPECT_THAT_CALL(send({.linger = -1ms}), throws_saying("linger must not be negative"));
    EXPECT_THAT_CALL(recv(0, kSynchronous), throws_saying("an option of a send"));
    EXPECT_THAT_CALL(recv(0, {.senders = senders}), throws_saying("the peer must be kAnyRank"));
    EXPECT_THAT_CALL(recv(kAnyRank, {.senders = senders}), throws_saying("a sender is 1"));
    EXPECT_THAT_CALL([&] { comm.enqueue().send({}, 0, 1, kSynchronous); },
                     throws_saying("an enqueued message cannot have"));
    EXPECT_THAT_CALL([&] { std::ignore = comm.async().barrier().received_bytes(); },
                     throws_saying("not that of a recv"));
  });
}

}  // namespace
}  // namespace gloo_rocm
