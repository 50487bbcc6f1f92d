// What a communicator counts.

#include <array>
#include <barrier>
#include <latch>

#include "tests/fixtures/eventually.h"
#include "tests/fixtures/ranks.h"
#include "tests/fixtures/throws.h"

namespace gloo_rocm {
namespace {

using namespace std::chrono_literals;

class Counting : public PerTransport {};
GLOO_ROCM_FOR_EACH_TRANSPORT(Counting);

TEST(Statistics, EachCollectiveCountsOnceWithAllItsShares) {
  run_ranks(3, {}, [](Communicator& comm) {
    std::vector<int> part(10);
    std::vector<int> all(30);
    std::vector<int> other(30);
    const std::array counts{4, 0, 6};
    const std::span own = std::span(other).first(counts[comm.rank()]);
    const std::array<Buffer, 2> tensors{std::span(part), std::span(all)};
    const std::vector<std::pair<std::function<void()>, std::uint64_t>> calls{
        {[&] { comm.barrier(); }, 0},
        {[&] { comm.allreduce(std::span(part)); }, 40},
        {[&] { comm.async().broadcast(std::span(all), 1).wait(); }, 120},
        {[&] { comm.reduce(std::span(part), 2, ReduceOp::max, {.tag = 5}); }, 40},
        {[&] { comm.allgather(std::span(part), std::span(all)); }, 120},
        {[&] { comm.reduce_scatter(std::span(all), std::span(part)); }, 120},
        {[&] { comm.all_to_all(std::span(all), std::span(other)); }, 120},
        {[&] { comm.gather(std::span(part), std::span(all), 0); }, 120},
        {[&] { comm.allgatherv(own, {std::span(part), counts}); }, 40},
        {[&] { comm.reduce_scatterv({std::span(part), counts}, own); }, 40},
        {[&] { comm.allreduce_fused(tensors); }, 160}};
    std::uint64_t made = 0;
    std::uint64_t bytes = 0;
    for (const auto& [call, size] : calls) {
      call();
      const Statistics counted = comm.statistics();
      EXPECT_EQ(counted.collectives, ++made);
      EXPECT_EQ(counted.collective_bytes, bytes += size) << "after call " << made;
      EXPECT_EQ(counted.sends + counted.receives, 0U);
    }
  });
}

TEST(Statistics, ARefusedCallDoesNotCountAndEachGroupCountsByItself) {
  run_ranks(2, {}, [](Communicator& comm) {
    int value = 0;
    EXPECT_THROW(comm.broadcast({&value, 1}, 7), InvalidArgument);
    Communicator part = comm.split(0);
    const std::uint64_t before = comm.statistics().collectives;
    part.allreduce({&value, 1});
    EXPECT_LE(before, 1U);
    EXPECT_EQ(comm.statistics().collectives, before);
    EXPECT_EQ(part.statistics().collectives, 1U);
  });
}

TEST_P(Counting, MessagesCountAtBothEnds) {
  run_ranks(2, options(), [](Communicator& comm) {
    for (const std::size_t size : {0, 5, 3'000'000}) {
      std::vector<char> data(size);
      if (comm.rank() == 0) comm.send(std::span(data), 1);
      if (comm.rank() == 1) comm.async().recv(std::span(data), kAnyRank).wait();
    }
    const Statistics counted = comm.statistics();
    const std::array sent{counted.sends, counted.sent_bytes};
    const std::array received{counted.receives, counted.received_bytes};
    EXPECT_THAT(comm.rank() == 0 ? sent : received, testing::ElementsAre(3, 3'000'005));
    EXPECT_THAT(comm.rank() == 0 ? received : sent, testing::ElementsAre(0, 0));
  });
}

// The late rank watches the wait grow, so the test needs no sleep and no guess of the load.
TEST_P(Counting, AWaitIsChargedToTheRankThatIsLate) {
  using Call = std::function<void(Communicator&, const Buffer&)>;
  const CallOptions direct{.algorithm = Algorithm::direct};
  const std::vector<Call> calls{
      [&](Communicator& comm, const Buffer& data) { comm.allreduce(data, {}, direct); },
      [&](Communicator& comm, const Buffer& data) {
        comm.async().allreduce(data, {}, direct).wait();
      },
      [](Communicator& comm, const Buffer& data) { comm.allreduce(data, {}, {.tag = 3}); },
      [](Communicator& comm, const Buffer& data) {
        comm.rank() == 0 ? static_cast<void>(comm.recv(data, 1)) : comm.send(data, 0);
      },
      [](Communicator& comm, const Buffer& data) {
        (comm.rank() == 0 ? comm.async().recv(data, 1) : comm.async().send(data, 0)).wait();
      }};
  std::barrier has_begun(2);
  run_ranks(2, options(), [&](Communicator& comm) {
    const auto waited_by_rank_0 = [&comm] {
      return comm.status().ranks[0].statistics.waited_for[1];
    };
    for (const Call& call : calls) {
      const auto start = std::chrono::steady_clock::now();
      const Statistics before = comm.statistics();
      has_begun.arrive_and_wait();
      if (comm.rank() == 1) {
        const auto enough = waited_by_rank_0() + 30ms;
        EXPECT_TRUE(eventually([&] { return waited_by_rank_0() >= enough; }));
      }
      int value = 0;
      call(comm, {&value, 1});
      const Statistics after = comm.statistics();
      EXPECT_LE(after.waited - before.waited, std::chrono::steady_clock::now() - start);
      EXPECT_FALSE(after.waited_for.contains(comm.rank()));
      if (comm.rank() == 0) {
        EXPECT_GE(after.waited - before.waited, 30ms);
        EXPECT_EQ(after.waited_for.at(1), after.waited);
      }
      comm.barrier();
    }
  });
}

TEST(Statistics, NoTimeIsChargedForAReceiveThatNobodyWaitsForNorBetweenCalls) {
  std::latch has_checked(1);
  run_ranks(2, {}, [&](Communicator& comm) {
    int value = 0;
    comm.barrier();
    if (comm.rank() == 1) {
      has_checked.wait();
      return comm.send({&value, 1}, 0);
    }
    const std::chrono::nanoseconds before = comm.statistics().waited;
    const Work work = comm.async().recv({&value, 1}, 1);
    std::this_thread::sleep_for(50ms);
    EXPECT_EQ(comm.statistics().waited, before);
    has_checked.count_down();
    work.wait();
  });
}

TEST(Statistics, AWaitThatWasGivenUpIsNoLongerCounted) {
  for (const bool uses_queue : {false, true}) {
    std::latch has_checked(1);
    run_ranks(2, {}, [&](Communicator& comm) {
      int value = 0;
      if (comm.rank() == 1) {
        has_checked.wait();
        return comm.send({&value, 1}, 0);
      }
      const Work work = comm.async().recv({&value, 1}, 1);
      CompletionQueue queue;
      if (uses_queue) queue.add(work, 1);
      std::this_thread::sleep_for(20ms);
      EXPECT_FALSE(uses_queue ? queue.wait_for(20ms).has_value() : work.wait_for(20ms));
      EXPECT_TRUE(eventually([&] {
        const std::chrono::nanoseconds before = comm.statistics().waited;
        std::this_thread::sleep_for(50ms);
        return comm.statistics().waited == before;
      }));
      has_checked.count_down();
      work.wait();
    });
  }
}

TEST(Statistics, AnotherThreadSeesCountsThatOnlyGrow) {
  constexpr std::uint64_t kCalls = 2000;
  run_ranks(2, {}, [&](Communicator& comm) {
    const std::jthread reader([&](const std::stop_token& stop) {
      for (Statistics last; !stop.stop_requested(); std::this_thread::yield()) {
        const Statistics now = comm.status().ranks[1 - comm.rank()].statistics;
        if (now.collectives == 0) continue;
        EXPECT_GE(now.collectives, last.collectives);
        EXPECT_GE(now.waited, last.waited);
        last = now;
      }
    });
    for (std::uint64_t call = 0; call < kCalls; ++call) {
      int value = 1;
      comm.allreduce({&value, 1});
      EXPECT_EQ(value, 2);
    }
    EXPECT_EQ(comm.statistics().collectives, kCalls);
  });
}

}  // namespace
}  // namespace gloo_rocm
