// Collectives with tags, which ranks start in different orders.
#include <gmock/gmock.h>

#include <algorithm>
#include <array>
#include <ctime>
#include <latch>
#include <numeric>
#include <random>

#include "support/deadline.h"
#include "tests/fixtures/killable_group.h"
#include "tests/fixtures/ranks.h"
#include "tests/fixtures/throws.h"

namespace gloo_rocm {
namespace {

using namespace std::chrono_literals;

class Tags : public PerTransport {};
GLOO_ROCM_FOR_EACH_TRANSPORT(Tags);

// There are more tags than one negotiation takes, and tag 0 is among them.
TEST_P(Tags, PairCallsThatEachRankStartsInAnotherOrder) {
  constexpr int kTags = 100;
  constexpr int kCallsPerTag = 3;
  for (const int size : {1, 2, 5}) {
    run_ranks(size, options(), [size](Communicator& comm) {
      std::vector<int> order(kTags * kCallsPerTag);
      std::iota(order.begin(), order.end(), 0);
      std::ranges::shuffle(order, std::minstd_rand(comm.rank() + 1));
      std::vector<int> started(kTags);
      std::vector<std::vector<int>> data(order.size());
      std::vector<Work> works;
      for (const int drawn : order) {
        const int tag = drawn % kTags;
        const int call = tag * kCallsPerTag + started[tag]++;
        data[call].assign(tag == 7 ? 200'000 : 3, 1000 * call + comm.rank());
        works.push_back(comm.async().allreduce(std::span(data[call]), ReduceOp::sum,
                                               {.tag = static_cast<std::uint64_t>(tag)}));
      }
      for (const Work& work : works) work.wait();
      for (int call = 0; call < std::ssize(data); ++call)
        EXPECT_THAT(data[call], testing::Each(1000 * call * size + size * (size - 1) / 2));
    });
  }
}

// One in-place collective on values that depend on `seed`, which also picks its kind and size.
class SeededCall {
 public:
  SeededCall(Communicator& comm, int seed, std::uint64_t tag) : size_(comm.size()), seed_(seed) {
    constexpr std::array<std::size_t, 6> kCounts{0, 3, 1'000, 1'100, 30'000, 70'000};
    std::minstd_rand random(seed + 1);
    random.discard(2);
    kind_ = random() % 4;
    count_ = kCounts[random() % kCounts.size()];
    const int rank = comm.rank();
    data_.resize(kind_ < 2 ? count_ : count_ * size_);
    for (std::size_t i = 0; i < data_.size(); ++i) data_[i] = value(rank, i);
    const std::span all(data_);
    const CallOptions options{.tag = tag};
    Calls<Work> calls = comm.async();
    work_ = kind_ == 0   ? calls.allreduce(all, ReduceOp::sum, options)
            : kind_ == 1 ? calls.broadcast(all, seed % size_, options)
            : kind_ == 2 ? calls.allgather(all.subspan(rank * count_, count_), all, options)
                         : calls.all_to_all(all, all, options);
  }

  bool ends_right(int rank) const {
    work_.wait();
    for (std::size_t i = 0; i < data_.size(); ++i) {
      const int owner = static_cast<int>(i / count_);
      const int expected = kind_ == 0   ? value(0, i) * size_ + 50 * size_ * (size_ - 1)
                           : kind_ == 1 ? value(seed_ % size_, i)
                           : kind_ == 2 ? value(owner, i)
                                        : value(owner, rank * count_ + i % count_);
      if (data_[i] != expected) return false;
    }
    return true;
  }

 private:
  int value(int rank, std::size_t index) const {
    return 1000 * seed_ + 100 * rank + static_cast<int>(index % 97);
  }

  int size_;
  int seed_;
  std::size_t kind_;
  std::size_t count_;
  std::vector<int> data_;
  Work work_;
};

// Ranks often propose different calls, whose first rounds are then sent in vain.
TEST_P(Tags, KeepTheirValuesWhenRanksSometimesDifferOnTheNext) {
  for (const int size : {2, 3, 4, 9}) {
    run_ranks(size, options(), [size](Communicator& comm) {
      std::minstd_rand random(comm.rank() + 1);
      for (int batch = 0; batch < 160 / size; ++batch) {
        std::array order{0, 1, 2};
        if (batch % 3 != 0) std::ranges::shuffle(order, random);
        std::vector<SeededCall> calls;
        calls.reserve(order.size());
        for (const int index : order) calls.emplace_back(comm, 3 * batch + index, 1 + index);
        for (const SeededCall& call : calls) ASSERT_TRUE(call.ends_right(comm.rank())) << batch;
      }
    });
  }
}

TEST_P(Tags, TellApartCallsThatAreOtherwiseAlike) {
  run_ranks(2, options(), [](Communicator& comm) {
    for (int bit = 1; bit < 64; ++bit) {
      std::array values{1, 100};
      const auto start = [&](int index) {
        return comm.async().allreduce({&values[index], 1}, ReduceOp::sum,
                                      {.tag = 1 | static_cast<std::uint64_t>(index) << bit});
      };
      const Work first = start(comm.rank());
      start(1 - comm.rank()).wait();
      first.wait();
      ASSERT_THAT(values, testing::ElementsAre(2, 200));
    }
  });
}

TEST_P(Tags, MakeARootWaitForAllRanks) {
  run_ranks(2, options(), [](Communicator& comm) {
    int value = comm.rank();
    const auto start = [&] { return comm.async().broadcast({&value, 1}, 0, {.tag = 1}); };
    for (int round = 0; round < 2; ++round) {
      const Work early = comm.rank() == 0 ? start() : Work();
      EXPECT_EQ(early.wait_for(20ms), comm.rank() == 1);
      comm.barrier();
      (comm.rank() == 0 ? early : start()).wait();
    }
    EXPECT_EQ(value, 0);
  });
}

TEST(ATag, ThatWaitsForALateRankLeavesTheProcessorAlone) {
  for (const int size : {2, 9}) {
    run_ranks(size, {}, [](Communicator& comm) {
      comm.barrier({.tag = 1});
      if (comm.rank() == 1) {
        std::this_thread::sleep_for(200ms);
        const std::clock_t before = std::clock();
        std::this_thread::sleep_for(400ms);
        EXPECT_LT(std::clock() - before, CLOCKS_PER_SEC / 10);
      }
      comm.barrier({.tag = 1});
    });
  }
}

TEST_P(Tags, LetThreadsShareACommunicator) {
  run_ranks(3, options(), [](Communicator& comm) {
    run_threads(4, [&comm](int thread) {
      for (int step = 0; step < 30; ++step) {
        int value = comm.rank() == step % 3 ? 100 * thread + step : -1;
        comm.broadcast({&value, 1}, step % 3, {.tag = static_cast<std::uint64_t>(thread)});
        ASSERT_EQ(value, 100 * thread + step);
      }
    });
  });
}

TEST_P(Tags, ThatOnlySomeRanksHaveStartedHoldUpNoOthers) {
  run_ranks(2, options(), [](Communicator& comm) {
    const Work early = comm.async().barrier({.tag = comm.rank() == 0 ? 1U : 2U});
    comm.barrier();
    comm.barrier({.tag = 3});
    EXPECT_FALSE(early.is_done());
    comm.barrier();
    comm.barrier({.tag = comm.rank() == 0 ? 2U : 1U});
    early.wait();
  });
}

TEST_P(Tags, ThatAnotherRankNeverStartsTimeOutAndAreNamed) {
  for (const bool has_other_tag : {false, true}) {
    std::latch failed(1);
    run_ranks(2, options(), [&](Communicator& comm) {
      if (comm.rank() == 1) {
        const Work other = has_other_tag ? comm.async().barrier({.tag = 6}) : Work();
        return failed.wait();
      }
      EXPECT_THAT_CALL([&] { comm.barrier({.timeout = 300ms, .tag = 5}); },
                       throws_saying<TimeoutError>(
                           "for all ranks to start a collective with the tag 5, and rank 1",
                           has_other_tag ? "has started only other tags" : "has not"));
      failed.count_down();
    });
  }
}

TEST_P(Tags, TimeOutAlthoughCallsWithOtherTagsGoOn) {
  run_ranks(2, options(), [](Communicator& comm) {
    const auto go_on = [&] {
      if (comm.rank() == 0) comm.async().barrier({.timeout = 300ms, .tag = 5});
      for (const Deadline end = Deadline::after(30s); !end.has_passed();) comm.barrier({.tag = 6});
    };
    EXPECT_THAT_CALL(go_on, throws_saying<TimeoutError>("with the tag 5, and rank 1"));
  });
}

// Rank 1 lacks the tag 5 at first. By the time that it has the tag, rank 0 is busy reducing.
TEST(Tag, ThatTimesOutDoesNotBlameARankThatHasStartedItSince) {
  std::latch is_reducing(1);
  run_ranks(2, {}, [&](Communicator& comm) {
    int value = 1;
    const Reduction slow = Reduction::custom([&](void* /*sum*/, const void* /*part*/, std::size_t) {
      is_reducing.count_down();
      std::this_thread::sleep_for(1s);
    });
    if (comm.rank() == 0) {
      comm.async().barrier({.tag = 5});
      comm.async().reduce({&value, 1}, 0, slow, {.block_for = 30s, .tag = 6});
      EXPECT_THROW(comm.barrier({.tag = 7}), Error);
      return;
    }
    comm.reduce({&value, 1}, 0, slow, {.tag = 6});
    is_reducing.wait();
    EXPECT_THAT_CALL([&] { comm.barrier({.timeout = 200ms, .tag = 5}); }, finds_late({0}, "tag 5"));
  });
}

TEST_P(Tags, EndWithTheRestOfAFailedCommunicator) {
  run_ranks(2, options(), [](Communicator& comm) {
    const Work work = comm.async().barrier({.tag = comm.rank() + 1U});
    if (comm.rank() == 1) comm.abort("enough");
    EXPECT_THAT_CALL([&] { work.wait(); }, throws_saying<Error>("enough"));
  });
}

TEST_P(Tags, DoNotHideADisagreement) {
  run_ranks(2, options(), [](Communicator& comm) {
    std::vector<int> data(1 + comm.rank());
    EXPECT_THAT_CALL([&] { comm.allreduce(std::span(data), ReduceOp::sum, {.tag = 9}); },
                     throws_saying<MismatchError>("with the tag 9 failed"));
  });
}

TEST_P(Tags, CountACallThatIsRefusedOnOneRank) {
  run_ranks(2, options(), [](Communicator& comm) {
    int value = 1;
    if (comm.rank() == 0) {
      EXPECT_THROW(comm.broadcast({&value, 1}, -1, {.tag = 4}), InvalidArgument);
    }
    comm.barrier({.tag = 3});
    EXPECT_THAT_CALL([&] { comm.allreduce({&value, 1}, ReduceOp::sum, {.tag = 4}); },
                     throws_saying<MismatchError>("calls that were refused count too"));
  });
}

TEST(ATag, IsRefusedForASplitAndAsTheOptionOfAMessage) {
  run_ranks(1, {}, [](Communicator& comm) {
    EXPECT_THAT_CALL([&] { std::ignore = comm.split(0, 0, {.tag = 1}); },
                     throws_saying<InvalidArgument>("split: it cannot have a tag"));
    EXPECT_THAT_CALL([&] { comm.send({}, 0, 0, {.tag = 1}); },
                     throws_saying<InvalidArgument>("is an argument, and not an option"));
  });
}

}  // namespace
}  // namespace gloo_rocm
