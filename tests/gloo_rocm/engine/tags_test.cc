// Collectives with tags, which ranks start in different orders.
#include <gmock/gmock.h>

#include <algorithm>
#include <latch>
#include <numeric>
#include <random>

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
      EXPECT_THAT_CALL(
          [&] { comm.barrier({.timeout = 300ms, .tag = 5}); },
          throws_saying<TimeoutError>("for all ranks to start a collective with the tag 5"));
      failed.count_down();
    });
  }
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
