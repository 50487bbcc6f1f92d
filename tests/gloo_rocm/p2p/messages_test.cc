#include <array>
#include <latch>
#include <map>
#include <random>

#include "tests/fixtures/ranks.h"
#include "tests/fixtures/reference.h"
#include "tests/fixtures/throws.h"
#include "tests/gloo_rocm/p2p/letters.h"

namespace gloo_rocm {
namespace {

using namespace std::chrono_literals;

class Messages : public PerTransport {};
GLOO_ROCM_FOR_EACH_TRANSPORT(Messages);

TEST_P(Messages, OfAnySizeArriveWholeAndInOrder) {
  std::vector<std::size_t> sizes{3'000'001};
  for (const std::size_t edge : {1, 32, 2016, 16 << 10, 255 << 10, 510 << 10}) {
    for (const std::size_t size : {edge - 1, edge, edge + 1}) sizes.push_back(size);
  }
  for (std::size_t i = 0; i < 600; ++i) sizes.push_back(i * 37 % 901);
  run_ranks(2, options(), [&](Communicator& comm) {
    for (const int sender : {0, 1}) {
      for (std::size_t i = 0; i < sizes.size(); ++i) {
        comm.rank() == sender ? post_letter(comm, 1 - sender, 7, sizes[i], i)
                              : expect_letter(comm, sender, 7, sizes[i], i);
      }
    }
  });
}

// Far more is sent than a receiver keeps, and it asks for the tags in the opposite order.
TEST_P(Messages, NoTagHoldsUpAnother) {
  constexpr std::uint64_t kTags = 300;
  const auto size_for = [](std::uint64_t tag) { return tag % 10 == 0 ? 300'000 : tag * 50; };
  const auto tag_of = [](std::uint64_t index) { return index << 55 | index; };
  run_ranks(2, options(), [&](Communicator& comm) {
    if (comm.rank() == 1) {
      for (std::uint64_t i = kTags; i-- > 0;) expect_letter(comm, 0, tag_of(i), size_for(i), i);
      return;
    }
    std::vector<Bytes> letters;
    std::vector<Work> works;
    for (std::uint64_t i = 0; i < kTags; ++i) {
      letters.push_back(letter(size_for(i), i));
      works.push_back(comm.async().send(std::span(letters.back()), 1, tag_of(i)));
    }
    for (const Work& work : works) work.wait();
  });
}

TEST_P(Messages, RandomTrafficKeepsItsOrderPerPeerAndTagBesideCollectives) {
  constexpr int kSize = 4;
  struct Letter {
    int from;
    int to;
    std::uint64_t tag;
    std::size_t size;
  };
  std::mt19937_64 random(4);
  std::vector<Letter> all;
  while (all.size() < 500) {
    const std::size_t magnitude = std::size_t{2} << random() % 19;
    all.push_back(
        {int(random() % kSize), int(random() % kSize), random() % 3, random() % magnitude});
  }
  run_ranks(kSize, options(), [&](Communicator& comm) {
    std::map<std::size_t, Bytes> sent;
    std::map<std::size_t, Bytes> received;
    std::vector<Work> works;
    // Receives are posted tag by tag, so many come before their messages and many after.
    for (const std::uint64_t tag : {2, 0, 1}) {
      for (std::size_t i = 0; i < all.size(); ++i) {
        const auto& [from, to, its_tag, size] = all[i];
        if (tag == 0 && from == comm.rank())
          works.push_back(comm.async().send(std::span(sent[i] = letter(size, i)), to, its_tag));
        if (tag == its_tag && to == comm.rank())
          works.push_back(comm.async().recv(std::span(received[i] = Bytes(size)), from, tag));
      }
      int total = 1;
      comm.allreduce({&total, 1});
      EXPECT_EQ(total, kSize);
    }
    for (const Work& work : works) work.wait();
    for (const auto& [i, bytes] : received) EXPECT_TRUE(bytes == letter(all[i].size, i)) << i;
  });
}

TEST_P(Messages, FromAnyRankSayWhoSentThem) {
  for (const std::size_t count : {2, 100'000}) {
    run_ranks(4, options(), [&](Communicator& comm) {
      std::vector<int> data(count, comm.rank());
      if (comm.rank() != 2) {
        for (data.back() = 0; data.back() < 3; ++data.back()) comm.send(std::span(data), 2, 9);
        return;
      }
      std::map<int, int> seen;
      for (int i = 0; i < 9; ++i) {
        const int sender = i % 2 == 0 ? comm.recv(std::span(data), kAnyRank, 9)
                                      : comm.async().recv(std::span(data), kAnyRank, 9).sender();
        EXPECT_EQ(data.front(), sender);
        EXPECT_EQ(data.back(), seen[sender]++);
      }
      EXPECT_EQ(seen, (std::map<int, int>{{0, 3}, {1, 3}, {3, 3}}));
    });
  }
}

TEST(Message, ToOneselfArrivesWhicheverComesFirst) {
  run_ranks(1, {}, [](Communicator& comm) {
    for (const std::size_t size : {0, 5, 20'000'001}) {
      post_letter(comm, 0, 1, size, 1);
      expect_letter(comm, 0, 1, size, 1);

      Bytes bytes(size);
      const Work receive = comm.async().recv(std::span(bytes), kAnyRank);
      EXPECT_FALSE(receive.is_done());
      post_letter(comm, 0, 0, size, 2);
      EXPECT_EQ(receive.sender(), 0);
      EXPECT_TRUE(bytes == letter(size, 2));
    }
  });
}

TEST_P(Messages, LargeSendsToEachOtherBeforeTheReceivesDoNotDeadlock) {
  constexpr std::size_t kSize = 20 << 20;
  run_ranks(2, options(), [](Communicator& comm) {
    const int peer = 1 - comm.rank();
    const Bytes mine = letter(kSize, comm.rank());
    const Work posted = comm.async().send(std::span(mine), peer);
    expect_letter(comm, peer, 0, kSize, peer);
    posted.wait();

    comm.send(std::span(mine), peer);
    expect_letter(comm, peer, 0, kSize, peer);

    comm.async().send(std::span(mine), peer).wait();
    expect_letter(comm, peer, 0, kSize, peer);
  });
}

// Rank 0's own send is soon done, and it must still go on buffering the other rank's message.
TEST_P(Messages, ThatAreBufferedAsUnexpectedNeedNoFurtherCall) {
  run_ranks(2, options(), [&](Communicator& comm) {
    const std::array<std::size_t, 2> sizes{32 << 10, 7 << 20};
    const int peer = 1 - comm.rank();
    post_letter(comm, peer, 0, sizes[comm.rank()], 0);
    comm.barrier();
    expect_letter(comm, peer, 0, sizes[peer], 0);
  });
}

TEST(Message, GoesToTheEarliestReceiveThatTakesIt) {
  run_ranks(2, {}, [](Communicator& comm) {
    std::array<int, 4> values{};
    std::vector<Work> works;
    for (int i = 0; comm.rank() == 0 && i < 4; ++i)
      works.push_back(comm.async().recv({&values[i], 1}, i % 3 == 0 ? kAnyRank : 1));
    comm.barrier();
    for (int i = 0; comm.rank() == 1 && i < 4; ++i) comm.send({&i, 1}, 0);
    for (int i = 0; i < std::ssize(works); ++i)
      EXPECT_TRUE(works[i].sender() == 1 && values[i] == i);
  });
}

TEST(Message, TimesOutOnlyIfNothingAheadOfItMoves) {
  run_ranks(2, {}, [](Communicator& comm) {
    std::array<int, 8> values{};
    const auto exchange = [&](std::uint64_t tag) {
      std::vector<Work> works;
      for (int& value : values) {
        if (comm.rank() == 0) {
          works.push_back(comm.async().recv({&value, 1}, kAnyRank, tag, {.timeout = 400ms}));
        } else {
          std::this_thread::sleep_for(70ms);
          comm.send({&value, 1}, 0, 0);
        }
      }
      return works;
    };
    for (const Work& work : exchange(0)) work.wait();
    comm.barrier();
    for (const Work& work : exchange(1))
      EXPECT_THAT_CALL([&] { work.wait(); }, throws_saying<TimeoutError>("400 ms in a recv"));
    comm.barrier();
  });
}

TEST_P(Messages, ARingOfRanksThatAllSendFirstDoesNotDeadlock) {
  run_ranks(3, options(), [](Communicator& comm) {
    const int next = (comm.rank() + 1) % 3;
    const int previous = (comm.rank() + 2) % 3;
    const auto size_for = [](int i) { return i % 100 == 99 ? 1 << 20 : 8; };
    for (int i = 0; i < 300; ++i) post_letter(comm, next, 0, size_for(i), i);
    for (int i = 0; i < 300; ++i) expect_letter(comm, previous, 0, size_for(i), i);
    post_letter(comm, next, 0, (9 + comm.rank()) << 20, 0);
    expect_letter(comm, previous, 0, (9 + previous) << 20, 0);
  });
}

TEST_P(Messages, SmallOnesDoNotWaitForARankThatIsBusyElsewhere) {
  std::latch has_sent(1);
  run_ranks(2, options(), [&](Communicator& comm) {
    if (comm.rank() == 1) has_sent.wait();
    for (int i = 0; i < 32; ++i) {
      comm.rank() == 0 ? post_letter(comm, 1, 0, 512, i) : expect_letter(comm, 0, 0, 512, i);
    }
    if (comm.rank() == 0) has_sent.count_down();
  });
}

// The receiver returns credit while the sender is leaving, which would reset a closed socket.
TEST_P(Messages, OfARankThatLeavesAtOnceAreAllDelivered) {
  for (int repeat = 0; repeat < 3; ++repeat) {
    run_ranks(2, options(), [](Communicator& comm) {
      for (int i = 0; i < 6; ++i) {
        const std::size_t size = i == 2 ? 4 << 20 : 16 << 10;
        comm.rank() == 0 ? post_letter(comm, 1, 0, size, i) : expect_letter(comm, 0, 0, size, i);
      }
    });
  }
}

TEST_P(Messages, OfAnotherSizeThanTheReceiveAreAnErrorWithBoth) {
  for (const std::size_t sent : {4, 12, 400'000}) {
    run_ranks(2, options(), [&](Communicator& comm) {
      const std::string both = "sent " + std::to_string(sent) + " bytes with tag 5";
      Bytes bytes(comm.rank() == 0 ? sent : 8);
      const auto exchange = [&] {
        if (comm.rank() == 0) comm.send(std::span(bytes), 1, 5);
        comm.rank() == 0 ? comm.barrier() : void(comm.recv(std::span(bytes), 0, 5));
      };
      EXPECT_THAT_CALL(exchange, throws_saying<MismatchError>(both, "receives 8"));
    });
  }
}

TEST_P(Messages, ToOrFromARankThatHasLeftNameIt) {
  for (const bool has_link : {false, true}) {
    std::latch has_left(1);
    const TemporaryDirectory directory;
    run_threads(2, [&](int rank) {
      std::optional<Communicator> comm(place(rank, 2, directory, options()));
      if (has_link) rank == 0 ? post_letter(*comm, 1, 0, 1, 0) : expect_letter(*comm, 0, 0, 1, 0);
      if (rank == 1) return comm.reset(), has_left.count_down();
      has_left.wait();
      EXPECT_THAT_CALL(
          [&] { has_link ? expect_letter(*comm, 1, 3, 4, 0) : post_letter(*comm, 1, 3, 4, 0); },
          throws_saying<PeerError>("(uint8 x 4, ", " rank 1, tag 3) failed on rank 0: rank 1 (",
                                   "left"));
    });
  }
}

TEST(Message, FromAnyRankStillComesAfterAnotherHasLeft) {
  std::latch has_left(1);
  const TemporaryDirectory directory;
  run_threads(3, [&](int rank) {
    std::optional<Communicator> comm(place(rank, 3, directory));
    int value = rank;
    if (rank == 2) has_left.wait();
    if (rank > 0) comm->send({&value, 1}, 0);
    if (rank == 1) comm.reset(), has_left.count_down();
    if (rank > 0) return;
    const int first = comm->recv({&value, 1}, kAnyRank);
    EXPECT_EQ(first + comm->recv({&value, 1}, kAnyRank), 3);
  });
}

TEST(Message, ThatNeverComesOrIsNeverAskedForTimesOut) {
  for (const int peer : {1, kAnyRank, 0}) {
    std::latch has_failed(1);
    run_ranks(2, {}, [&](Communicator& comm) {
      if (comm.rank() == 1) return has_failed.wait();
      Bytes bytes(1 << 20);
      const auto call = [&] {
        peer == 0 ? comm.send(std::span(bytes), 1, 6, {.timeout = 30ms})
                  : void(comm.recv(std::span(bytes), peer, 6, {.timeout = 30ms}));
      };
      EXPECT_THAT_CALL(call,
                       throws_saying<TimeoutError>("waited 30 ms in a ", "with tag 6 for ",
                                                   peer == kAnyRank ? "any rank" : "rank 1 ("));
      has_failed.count_down();
    });
  }
}

TEST(Message, WithABadArgumentIsRefusedAndCostsNothing) {
  run_ranks(2, {}, [](Communicator& comm) {
    int value = 1;
    if (comm.rank() == 0) {
      EXPECT_THAT_CALL([&] { comm.send({&value, 1}, 2); }, throws_saying("send: the peer is 2"));
      EXPECT_THAT_CALL([&] { comm.send({&value, 1}, kAnyRank); }, throws_saying("the peer is -1"));
      EXPECT_THAT_CALL([&] { comm.async().recv({&value, 1}, -2); },
                       throws_saying("recv: the peer is -2"));
      EXPECT_THAT_CALL([&] { comm.recv({nullptr, 1, DataType::int8}, 1); }, throws_saying("null"));
      EXPECT_THAT_CALL([&] { comm.send({&value, 1}, 1, 0, {.timeout = 0ms}); },
                       throws_saying("positive"));
      EXPECT_THAT_CALL([&] { comm.send({&value, 1}, 1, 0, {.algorithm = Algorithm::ring}); },
                       throws_saying("ring does not apply"));
    }
    comm.allreduce({&value, 1});
    EXPECT_EQ(value, 2);
  });
}

TEST_P(Messages, ThreadsExchangeThemOnOneCommunicatorWhileAnotherReduces) {
  run_ranks(2, options(), [](Communicator& comm) {
    const int peer = 1 - comm.rank();
    run_threads(3, [&](int thread) {
      for (int i = 0; i < 100; ++i) {
        const std::size_t size = i % 25 == 0 ? 500'000 : 10;
        if (int total = i; thread == 0) {
          comm.allreduce({&total, 1});
          EXPECT_EQ(total, 2 * i);
        } else if (i % 2 == comm.rank()) {
          post_letter(comm, peer, thread, size, i);
        } else {
          expect_letter(comm, peer, thread, size, i);
        }
      }
    });
  });
}

}  // namespace
}  // namespace gloo_rocm
