// Waiting for whichever call ends first.
#include <array>
#include <atomic>
#include <numeric>

#include "tests/fixtures/ranks.h"
#include "tests/fixtures/throws.h"

namespace gloo_rocm {
namespace {

using namespace std::chrono_literals;

CompletionQueue::Entry next_of(CompletionQueue& queue) {
  std::optional<CompletionQueue::Entry> entry = queue.wait_for(1min);
  if (!entry) throw std::runtime_error("no call has ended");
  return *entry;
}

class CompletionQueues : public PerTransport {};
GLOO_ROCM_FOR_EACH_TRANSPORT(CompletionQueues);

TEST_P(CompletionQueues, HandOutCallsInTheOrderInWhichTheyEnd) {
  run_ranks(2, options(), [](Communicator& comm) {
    CompletionQueue queue;
    std::array<int, 3> values{};
    for (int tag = 0; tag < 3 && comm.rank() == 0; ++tag)
      queue.add(comm.async().recv({&values[tag], 1}, 1, tag), tag);
    EXPECT_FALSE(queue.wait_for(5ms));
    for (const int tag : {2, 0, 1}) {
      comm.barrier();
      if (comm.rank() == 1) {
        comm.send({&tag, 1}, 0, tag);
        continue;
      }
      const auto [work, id] = next_of(queue);
      EXPECT_EQ(id, tag);
      EXPECT_TRUE(work.is_done());
      EXPECT_EQ(values[tag], tag);
    }
    EXPECT_FALSE(queue.wait_for(0ms));
  });
}

TEST_P(CompletionQueues, GiveEachCallToOneOfSeveralThreads) {
  constexpr int kThreads = 3;
  constexpr int kCallsEach = 200;
  run_ranks(2, options(), [](Communicator& comm) {
    CompletionQueue queue;
    std::array<std::atomic<int>, std::size_t{kThreads} * kCallsEach> seen{};
    run_threads(kThreads, [&](int thread) {
      for (int id = thread; id < std::ssize(seen); id += kThreads) {
        queue.add(comm.rank() == 0 ? comm.async().recv({}, 1)
                                   : comm.async().send({}, 0, 0, {.is_synchronous = true}),
                  id);
        ++seen.at(next_of(queue).id);
      }
    });
    for (const std::atomic<int>& count : seen) EXPECT_EQ(count, 1);
  });
}

TEST_P(CompletionQueues, CountAsAWaitSoThatALeavingPeerFailsTheCall) {
  run_ranks(2, options(), [](Communicator& comm) {
    if (comm.rank() == 1) {
      comm.async().send({}, 0, 1, {.is_synchronous = true});
      return;  // It stays until that send has its receive.
    }
    CompletionQueue queue;
    queue.add(comm.async().recv({}, 1, 0));
    EXPECT_THROW(next_of(queue).work.wait(), PeerError);
    comm.recv({}, 1, 1);
  });
}

TEST(ACompletionQueue, IsWokenByACallThatIsDone) {
  run_ranks(1, {}, [](Communicator& comm) {
    for (const auto pause : {0ms, 20ms}) {
      CompletionQueue queue;
      const Work pending = comm.async().recv({}, 0);
      queue.add(pending, 1);
      run_threads(2, [&](int thread) {
        if (thread == 0) {
          EXPECT_EQ(next_of(queue).id, 2);
          return;
        }
        std::this_thread::sleep_for(pause);
        queue.add(Work(), 2);
      });
      EXPECT_TRUE(pending.cancel());
      EXPECT_EQ(next_of(queue).id, 1);
    }
  });
}

TEST(ACompletionQueue, RefusesACallTwiceOrOfAnotherCommunicatorAndMayGoFirst) {
  run_ranks(1, {}, [](Communicator& comm) {
    Communicator other = comm.split(0);
    const Work own = comm.async().recv({}, 0);
    const Work foreign = other.async().recv({}, 0);
    {
      CompletionQueue queue;
      queue.add(own);
      EXPECT_THAT_CALL([&] { queue.add(own); }, throws_saying("in a CompletionQueue already"));
      EXPECT_THAT_CALL([&] { queue.add(foreign); }, throws_saying("of another communicator"));
    }
    comm.send({}, 0);
    EXPECT_EQ(own.sender(), 0);
  });
}

}  // namespace
}  // namespace gloo_rocm
