// Ranks that fork.
#include <gmock/gmock.h>
#include <poll.h>

#include <array>
#include <atomic>

#include "gloo_rocm/completion_queue.h"
#include "support/deadline.h"
#include "support/descriptor.h"
#include "tests/fixtures/child_process.h"
#include "tests/fixtures/ranks.h"
#include "tests/fixtures/throws.h"

namespace gloo_rocm {
namespace {

using namespace std::chrono_literals;

class Forking : public PerTransport {};
GLOO_ROCM_FOR_EACH_TRANSPORT(Forking);

TEST_P(Forking, AChildDoesNotHideItsParentsDeath) {
  // The rank's child sleeps until this test closes the pipe.
  std::array<int, 2> ends{};
  ASSERT_EQ(::pipe(ends.data()), 0);
  Descriptor sleepers_end(ends[0]);
  Descriptor tests_end(ends[1]);

  const TemporaryDirectory directory;
  ChildProcess victim([&] {
    tests_end = {};
    Communicator comm(place(1, 2, directory, options()));
    std::array<int, 1> word{};
    comm.recv(std::span(word), 0);
    if (::fork() == 0) ::_exit(static_cast<int>(::read(sleepers_end.get(), word.data(), 1)));
    comm.send(std::span(word), 0);
    ::pause();
  });
  sleepers_end = {};

  Communicator comm(place(0, 2, directory, options()));
  std::array<int, 1> word{};
  comm.send(std::span(word), 1);
  comm.recv(std::span(word), 1);
  victim.kill();
  const RealClock::time_point killed = RealClock::now();
  EXPECT_THAT_CALL([&] { comm.barrier({.timeout = 5s}); },
                   testing::Throws<PeerError>(testing::Property(&PeerError::rank, 1)));
  EXPECT_LT(RealClock::now() - killed, 1s);

  pollfd hung_up{tests_end.get(), 0, 0};
  EXPECT_EQ(::poll(&hung_up, 1, 0), 0) << "the child should still be alive";
}

TEST_P(Forking, AChildIsToldNotToUseItsParentsCommunicator) {
  run_ranks(2, options(), [](Communicator& comm) {
    if (comm.rank() == 0) {
      ChildProcess child([&comm] {
        const auto is_refused = throws_saying<InvalidArgument>("a forked child cannot use");
        EXPECT_THAT_CALL([&] { comm.barrier(); }, is_refused);
        EXPECT_THAT_CALL([&] { comm.async().send({}, 1); }, is_refused);
        EXPECT_THAT_CALL([&] { comm.abort(); }, is_refused);
        EXPECT_THAT_CALL([&] { std::ignore = comm.shrink(); }, is_refused);
      });
      EXPECT_TRUE(child.succeeds());
    }
    comm.barrier();
  });
}

TEST_P(Forking, AChildIsToldNotToWaitForItsParentsCalls) {
  run_ranks(2, options(), [](Communicator& comm) {
    if (comm.rank() == 1) return comm.barrier(), comm.send({}, 0);
    const Work work = comm.async().recv({}, 1);
    ChildProcess child([&work] {
      const auto is_refused = throws_saying<InvalidArgument>("a forked child cannot use");
      EXPECT_THAT_CALL([&] { work.wait(); }, is_refused);
      EXPECT_THAT_CALL([&] { work.cancel(); }, is_refused);
      EXPECT_THAT_CALL([&] { work.on_done([](const auto& /*error*/) {}); }, is_refused);
      CompletionQueue queue;
      queue.add(work);
      EXPECT_THAT_CALL([&] { queue.wait_for(std::chrono::hours(1)); }, is_refused);
    });
    EXPECT_TRUE(child.succeeds());
    comm.barrier();
    work.wait();
  });
}

TEST_P(Forking, FromAnotherThreadChangesNoResult) {
  std::atomic<int> forks = 0;
  const std::jthread forker([&](const std::stop_token& stop) {
    while (!stop.stop_requested()) {
      const pid_t child = ::fork();
      if (child == 0) ::_exit(0);
      int status = 1;
      EXPECT_TRUE(child > 0 && ::waitpid(child, &status, 0) == child && status == 0);
      ++forks;
    }
  });
  run_ranks(3, options(), [&](Communicator& comm) {
    const int enough = forks + 5;
    std::array<int, 1> goes_on{1};
    for (int round = 0; goes_on[0] != 0; ++round) {
      std::vector<int> data(20'000, round + comm.rank());
      comm.async().allreduce(std::span(data)).wait();
      EXPECT_TRUE(data == std::vector(data.size(), 3 * round + 3)) << "round " << round;
      goes_on[0] = round < 3 || forks < enough ? 1 : 0;
      comm.allreduce(std::span(goes_on), ReduceOp::max);
    }
  });
}

}  // namespace
}  // namespace gloo_rocm
