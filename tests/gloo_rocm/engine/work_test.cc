#include <array>
#include <future>
#include <latch>

#include "tests/fixtures/eventually.h"
#include "tests/fixtures/process.h"
#include "tests/fixtures/ranks.h"
#include "tests/fixtures/throws.h"

namespace gloo_rocm {
namespace {

using testing::Each;
using namespace std::chrono_literals;

class Asynchronous : public PerTransport {};
GLOO_ROCM_FOR_EACH_TRANSPORT(Asynchronous);

TEST_P(Asynchronous, ACallAdvancesWhileItIsOnlyPolled) {
  run_ranks(3, options(), [](Communicator& comm) {
    std::vector<int> data(1'000'000, comm.rank());
    const Work work = comm.async().allreduce(std::span(data));
    ASSERT_TRUE(eventually([&] { return work.is_done(); }));
    EXPECT_EQ(data, std::vector(data.size(), 3));
    work.wait();
    work.wait();
  });
}

TEST_P(Asynchronous, ACallWhoseHandleIsDroppedStillServesTheOtherRanks) {
  std::latch other_is_done(1);
  run_ranks(2, options(), [&](Communicator& comm) {
    std::vector<int> data(1'000'000, 1);
    std::vector<int> message(1'000'000, comm.rank() + 5);
    if (comm.rank() == 0) {
      comm.async().allreduce(std::span(data));
      comm.async().send(std::span(message), 1);
      other_is_done.wait();
    } else {
      comm.recv(std::span(message), 0);
      comm.allreduce(std::span(data));
      other_is_done.count_down();
    }
    comm.barrier();
    EXPECT_EQ(data, std::vector(data.size(), 2));
    EXPECT_EQ(message, std::vector(message.size(), 5));
  });
}

TEST_P(Asynchronous, CallsRunInTheOrderOfTheirStartWhicheverFormEachRankUses) {
  run_ranks(3, options(), [](Communicator& comm) {
    std::uint32_t value = 1;
    std::uint32_t expected = 1;
    for (int call = 0; call < 1000; ++call) {
      const ReduceOp op = call % 3 == 0 ? ReduceOp::product : ReduceOp::sum;
      expected = call % 3 == 0 ? expected * expected * expected : 3 * expected;
      if (call % (7 + 100 * comm.rank()) == 0) {
        comm.allreduce({&value, 1}, op);
        ASSERT_EQ(value, expected);
      } else {
        comm.async().allreduce({&value, 1}, op);
      }
    }
    comm.async().barrier().wait();
    EXPECT_EQ(value, expected);
  });
}

TEST(Work, ACallThatMayBlockRunsOnTheCallersThreadAndReturnsDone) {
  run_ranks(2, {}, [](Communicator& comm) {
    const Reduction sum =
        Reduction::custom<int>([caller = std::this_thread::get_id()](int a, int b) {
          return std::this_thread::get_id() == caller ? a + b : -1;
        });
    std::vector<int> data(1'000'000, 1);
    EXPECT_TRUE(comm.async().allreduce(std::span(data), sum, {.block_for = 1min}).is_done());
    EXPECT_EQ(data, std::vector(data.size(), 2));
  });
}

TEST(Work, ACallThatHasBlockedForItsTimeGoesOnByItself) {
  std::latch has_returned(1);
  run_ranks(2, {}, [&](Communicator& comm) {
    if (comm.rank() == 1) has_returned.wait();
    // The second finds the progress thread at work on the first.
    std::array<int, 2> values{1, 2};
    Work work;
    for (int& value : values) {
      const auto start = std::chrono::steady_clock::now();
      work = comm.async().allreduce({&value, 1}, {}, {.block_for = 20ms});
      if (comm.rank() == 1) continue;
      EXPECT_GE(std::chrono::steady_clock::now() - start, 20ms);
      EXPECT_FALSE(work.is_done());
    }
    if (comm.rank() == 0) has_returned.count_down();
    ASSERT_TRUE(eventually([&] { return work.is_done(); }));
    EXPECT_EQ(values, (std::array{2, 4}));
  });
}

TEST(Work, AWaitThatRunsOutLeavesTheCallToGoOn) {
  std::latch has_tired(1);
  run_ranks(2, {}, [&](Communicator& comm) {
    if (comm.rank() == 1) has_tired.wait();
    int value = 1;
    const Work work = comm.async().allreduce({&value, 1});
    if (comm.rank() == 0) {
      const auto start = std::chrono::steady_clock::now();
      EXPECT_FALSE(work.wait_for(20ms));
      EXPECT_FALSE(work.wait_until(start + 30ms));
      EXPECT_GE(std::chrono::steady_clock::now() - start, 30ms);
      EXPECT_FALSE(work.wait_for(-1ms));
      EXPECT_FALSE(work.wait_until(std::chrono::steady_clock::time_point::min()));
      EXPECT_FALSE(work.is_done());
      has_tired.count_down();
      ASSERT_TRUE(eventually([&] { return work.is_done(); }));
    }
    EXPECT_TRUE(work.wait_for(std::chrono::milliseconds::max()));
    EXPECT_TRUE(work.wait_until(std::chrono::steady_clock::time_point::min()));
    EXPECT_EQ(value, 2);
  });
}

TEST(Work, ManyThreadsWaitForOneCall) {
  run_ranks(2, {}, [](Communicator& comm) {
    for (int repeat = 0; repeat < 20; ++repeat) {
      std::vector<int> data(200'000, 1);
      const Work work = comm.async().allreduce(std::span(data));
      run_threads(3, [&](int /*thread*/) {
        work.wait();
        EXPECT_EQ(data.back(), 2);
      });
    }
  });
}

TEST(Work, CallbacksRunInOrderAndMayStartFurtherCalls) {
  std::latch has_registered(1);
  run_ranks(2, {}, [&](Communicator& comm) {
    int value = 1;
    if (comm.rank() == 1) {
      has_registered.wait();
      for (int call = 0; call < 3; ++call) comm.allreduce({&value, 1});
      return;
    }
    std::vector<int> order;
    std::promise<Work> third;
    const Work first = comm.async().allreduce({&value, 1});
    first.on_done([&](const std::exception_ptr& error) { order.push_back(error ? -1 : 1); });
    first.on_done([](const std::exception_ptr& /*error*/) { throw std::logic_error("ignored"); });
    comm.async().allreduce({&value, 1}).on_done([&](const std::exception_ptr& /*error*/) {
      order.push_back(value);
      third.set_value(comm.async().allreduce({&value, 1}));
    });
    has_registered.count_down();
    third.get_future().get().wait();
    first.on_done([&](const std::exception_ptr& /*error*/) { order.push_back(value); });
    EXPECT_EQ(order, (std::vector{1, 4, 8}));
  });
}

TEST(Work, ACallbackThatBlocksHoldsUpNoCall) {
  std::latch has_registered(1);
  std::latch may_return(1);
  run_ranks(2, {}, [&](Communicator& comm) {
    if (comm.rank() == 1) has_registered.wait();
    const Work first = comm.async().barrier();
    if (comm.rank() == 0) {
      first.on_done([&](const std::exception_ptr& /*error*/) { may_return.wait(); });
      has_registered.count_down();
    }
    const Work second = comm.async().barrier();
    EXPECT_TRUE(eventually([&] { return second.is_done(); }));
    if (comm.rank() == 0) may_return.count_down();
  });
  // The callback may still be reading the latch.
  EXPECT_TRUE(eventually([] { return library_threads() == 0; }));
}

TEST(Work, DestroyingACommunicatorDoesNotWaitForItsCallbacks) {
  std::latch has_registered(1);
  std::latch is_destroyed(1);
  std::promise<void> has_run;
  run_ranks(2, {}, [&](Communicator& comm) {
    if (comm.rank() == 1) return has_registered.wait(), comm.barrier();
    comm.async().barrier().on_done([&](const std::exception_ptr& /*error*/) {
      is_destroyed.wait();
      has_run.set_value();
    });
    has_registered.count_down();
  });
  is_destroyed.count_down();
  EXPECT_EQ(has_run.get_future().wait_for(1min), std::future_status::ready);
  EXPECT_TRUE(eventually([] { return library_threads() == 0; }));
}

TEST(Work, ACallbackMayDestroyItsCommunicator) {
  std::latch has_registered(1);
  std::latch is_destroyed(1);
  const TemporaryDirectory directory;
  run_threads(2, [&](int rank) {
    auto comm = std::make_unique<Communicator>(place(rank, 2, directory));
    if (rank == 1) return has_registered.wait(), comm->barrier();
    comm->async().barrier().on_done([&](const std::exception_ptr& error) {
      EXPECT_FALSE(error);
      comm.reset();
      is_destroyed.count_down();
    });
    has_registered.count_down();
    is_destroyed.wait();
  });
}

TEST_P(Asynchronous, AFailureEndsEveryCallThoughNobodyWaits) {
  std::latch has_failed(1);
  run_ranks(2, options(), [&](Communicator& comm) {
    if (comm.rank() == 1) return has_failed.wait();
    int value = 0;
    int message = 0;
    const Work receive = comm.async().recv({&message, 1}, 1);
    const Work first = comm.async().allreduce({&value, 1}, ReduceOp::sum, {.timeout = 30ms});
    const Work second = comm.async().barrier();
    std::promise<bool> has_error;
    second.on_done([&](const std::exception_ptr& error) { has_error.set_value(error != nullptr); });
    EXPECT_TRUE(has_error.get_future().get());
    for (const Work& work : {first, first, second, receive, comm.async().barrier()}) {
      EXPECT_THAT_CALL([&] { work.wait(); },
                       throws_saying<TimeoutError>("allreduce #1 (", "waited 30 ms", "rank 1 ("));
    }
    has_failed.count_down();
  });
}

TEST(Work, ACallTimesOutWhileAnotherCommunicatorKeepsTheThreadBusy) {
  run_ranks(2, {}, [&](Communicator& comm) {
    Communicator stuck = comm.split(0);
    const Work doomed = comm.rank() == 0 ? stuck.async().barrier({.timeout = 30ms}) : Work();
    std::vector<int> data(100'000);
    for (bool is_over = false; !is_over; comm.allreduce({&is_over, 1}, ReduceOp::bit_and)) {
      Work last;
      for (int call = 0; call < 50; ++call) last = comm.async().allreduce(std::span(data));
      ASSERT_TRUE(eventually([&] { return last.is_done(); }));
      is_over = doomed.is_done();
    }
    if (comm.rank() == 0) {
      EXPECT_THROW(doomed.wait(), TimeoutError);
    }
  });
}

TEST(Work, ARefusedCallThrowsAtOnceAndCountsInItsPlace) {
  run_ranks(2, {}, [](Communicator& comm) {
    int value = 1;
    comm.async().allreduce({&value, 1});
    EXPECT_THAT_CALL([&] { comm.async().broadcast({&value, 1}, 2); },
                     throws_saying("the root is 2"));
    comm.async().allreduce({&value, 1}).wait();
    EXPECT_EQ(value, 4);
    EXPECT_THAT_CALL([&] { comm.async().allreduce({&value, 1}, ReduceOp(comm.rank())).wait(); },
                     throws_saying<MismatchError>("allreduce #4 "));
  });
}

TEST_P(Asynchronous, DestroyingACommunicatorFinishesItsCallsAndCancelsIdleReceives) {
  const TemporaryDirectory directory;
  run_threads(2, [&](int rank) {
    std::vector<int> data(500'000, 1);
    std::vector<int> message(500'000, rank);
    int nothing = 0;
    std::vector<Work> works;
    {
      Communicator comm(place(rank, 2, directory, options()));
      if (rank == 0) comm.async().send(std::span(message), 1);
      works.push_back(comm.async().recv({&nothing, 1}, kAnyRank, 1));
      works.push_back(comm.async().allreduce(std::span(data)));
      if (rank == 1) comm.recv(std::span(message), 0);
    }
    EXPECT_TRUE(works[0].is_done() && works[1].is_done());
    EXPECT_THAT_CALL([&] { works[0].wait(); }, throws_saying<Error>("recv (", "was destroyed"));
    works[1].wait();
    EXPECT_EQ(data, std::vector(data.size(), 2));
    EXPECT_EQ(message, std::vector(message.size(), 0));
  });
}

TEST(Work, OfNoCallIsDoneAndOnlyThatOfAReceiveHasASender) {
  const Work work;
  EXPECT_TRUE(work.is_done() && work.wait_for(0ms));
  EXPECT_THAT_CALL([&] { work.on_done({}); }, throws_saying("the callback is empty"));
  run_ranks(1, {}, [](Communicator& comm) {
    EXPECT_THAT_CALL([&] { comm.async().barrier().sender(); }, throws_saying("not that of a recv"));
  });
}

TEST(Threads, ThatMakeLikeCallsOnOneCommunicatorTakeTurns) {
  run_ranks(2, {}, [](Communicator& comm) {
    run_threads(3, [&](int /*thread*/) {
      for (int call = 0; call < 300; ++call) {
        std::vector<int> data(100, 1);
        comm.allreduce(std::span(data));
        ASSERT_THAT(data, Each(2));
      }
    });
  });
}

}  // namespace
}  // namespace gloo_rocm
