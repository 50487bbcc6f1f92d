// Finalize, destroy and abort, and the errors of ranks that disagree, leave or die.

#include <optional>
#include <thread>

#include "tests/fixtures/eventually.h"
#include "tests/rccl/checked_calls.h"
#include "tests/rccl/other_process.h"

namespace gloo_rocm {
namespace {

using Ending = RcclTest;
using Failures = RcclTest;

// A call on host memory returns its error, and a queued call leaves it to the poll.
ncclResult_t outcome_of(TestRank& self, ncclResult_t returned) {
  self.drain();
  return returned != ncclSuccess ? returned : async_error(self.comm());
}

TEST_F(Ending, FinalizeWaitsForTheCallsAndAllowsNoMore) {
  run_joined(2, [](TestRank& self) {
    const CheckedCollective call(self, {});
    EXPECT_OK(call.start());
    EXPECT_OK(ncclCommFinalize(self.comm()));
    call.check();
    EXPECT_ERROR(call.start(), ncclInvalidUsage, "finalized");
    EXPECT_ERROR(ncclCommFinalize(self.comm()), ncclInvalidUsage, "finalized");
  });
}

TEST_F(Ending, FinalizeIsPolledIfTheCommunicatorDoesNotBlock) {
  const ncclUniqueId id = new_id();
  run_unjoined(2, [&](TestRank& self) {
    ncclConfig_t config = non_blocking();
    EXPECT_EQ(ncclCommInitRankConfig(&self.comm(), 2, id, self.rank(), &config), ncclInProgress);
    ASSERT_OK(await(self.comm()));
    self.meet();
    const CheckedCollective call(self, {});
    EXPECT_OK(call.start());
    EXPECT_EQ(ncclCommFinalize(self.comm()), ncclInProgress);
    EXPECT_OK(await(self.comm()));
    call.check();
  });
}

// On a GPU, rank 0 is on its way into ncclCommDestroy before rank 1 makes any call.
TEST_F(Ending, DestroyLetsPendingCallsEnd) {
  run_joined(2, [](TestRank& self) {
    const Array shared = self.upload(pattern(5000, self.rank()));
    const Array message = self.upload(pattern(5000, self.rank() + 2));
    ncclComm_t comm = std::exchange(self.comm(), nullptr);
    if (self.rank() == 1 && self.has_gpu()) self.meet();
    EXPECT_OK(ncclBcast(shared.data, 5000, ncclInt8, 1, comm, self.stream()));
    EXPECT_OK(self.rank() == 0 ? ncclRecv(message.data, 5000, ncclInt8, 1, comm, self.stream())
                               : ncclSend(message.data, 5000, ncclInt8, 0, comm, self.stream()));
    if (self.rank() == 0 && self.has_gpu()) self.meet();
    EXPECT_OK(ncclCommDestroy(comm));
    EXPECT_TRUE(shared.read() == pattern(5000, 1));
    EXPECT_TRUE(message.read() == pattern(5000, 3));
  });
}

TEST_F(Ending, AGroupMayHoldTheLastCallsOfAllRanksAndTheirEnds) {
  std::deque<TestRank> ranks = all_ranks(3);
  std::vector<Array> arrays;
  for (TestRank& each : ranks) arrays.push_back(each.upload(pattern(100, each.rank())));
  EXPECT_OK(grouped([&] {
    for (TestRank& each : ranks) {
      EXPECT_OK(ncclBcast(arrays[each.rank()].data, 100, ncclInt8, 2, each.comm(), each.stream()));
      EXPECT_OK(ncclCommFinalize(each.comm()));
      EXPECT_OK(ncclCommDestroy(std::exchange(each.comm(), nullptr)));
    }
  }));
  for (const Array& array : arrays) EXPECT_TRUE(array.read() == pattern(100, 2));
}

// Rank 1 takes the message that rank 0's group also holds, and so knows that the group has started.
TEST_F(Ending, AbortFromAnotherThreadEndsACallAndTellsThePeers) {
  ncclComm_t waiting = nullptr;
  run_joined(2, [&](TestRank& self) {
    const CheckedMessages messages(self, self.next(), self.next(), 100);
    if (self.rank() == 0) waiting = self.comm();
    self.meet();
    const auto start = std::chrono::steady_clock::now();
    if (self.rank() == 0) {
      const ncclResult_t result = grouped([&] {
        EXPECT_OK(messages.recv());
        EXPECT_OK(messages.send());
      });
      self.drain();
      self.comm() = nullptr;
      if (!self.has_gpu()) EXPECT_ERROR(result, ncclInvalidUsage, "aborted");
    } else {
      EXPECT_OK(messages.recv());
      messages.check();
      EXPECT_OK(ncclCommAbort(waiting));
      EXPECT_TRUE(eventually([&] { return async_error(self.comm()) != ncclSuccess; }));
      EXPECT_ERROR(async_error(self.comm()), ncclRemoteError, "rank 0");
    }
    EXPECT_LT(std::chrono::steady_clock::now() - start, kLessThanTimeout);
  });
}

TEST_F(Ending, AbortOfAnIdleCommunicatorDoesNotFailTheCallsThatPeersAreFinishing) {
  run_joined(3, [](TestRank& self) {
    const CheckedMessages ring(self, self.next(), self.previous(), 100);
    run_checked(self);
    self.settle();
    if (self.rank() == 2) EXPECT_OK(ncclCommAbort(std::exchange(self.comm(), nullptr)));
    self.meet();
    if (self.rank() == 0) EXPECT_OK(outcome_of(self, ring.send()));
    if (self.rank() == 1) {
      EXPECT_OK(ring.recv());
      ring.check();
    }
  });
}

TEST_F(Ending, AbortEndsASplitThatLacksARank) {
  const ncclUniqueId id = new_id();
  run_unjoined(2, [&](TestRank& self) {
    ncclConfig_t config = non_blocking();
    EXPECT_EQ(ncclCommInitRankConfig(&self.comm(), 2, id, self.rank(), &config), ncclInProgress);
    ASSERT_OK(await(self.comm()));
    self.meet();
    if (self.rank() == 1) return;
    ncclComm_t part = nullptr;
    EXPECT_EQ(ncclCommSplit(self.comm(), 0, 0, &part, nullptr), ncclInProgress);
    EXPECT_OK(ncclCommAbort(std::exchange(self.comm(), nullptr)));
    EXPECT_ERROR(async_error(part), ncclInvalidUsage, "aborted");
    EXPECT_OK(ncclCommAbort(part));
  });
}

TEST_F(Failures, ACallThatNeedsARankThatHasLeftNamesIt) {
  run_joined(2, [](TestRank& self) {
    if (self.rank() == 1) EXPECT_OK(ncclCommDestroy(std::exchange(self.comm(), nullptr)));
    self.meet();
    if (self.rank() == 1) return;
    EXPECT_ERROR(outcome_of(self, CheckedCollective(self, {}).start()), ncclRemoteError, "rank 1");
  });
}

TEST_F(Failures, RanksThatDisagreeGetAnErrorThatStays) {
  run_joined(2, [](TestRank& self) {
    const CheckedCollective call(self, {.count = 100U + self.rank()});
    EXPECT_ERROR(outcome_of(self, call.start()), ncclInvalidUsage, "101");
    EXPECT_ERROR(async_error(self.comm()), ncclInvalidUsage, "101");
    EXPECT_ERROR(call.start(), ncclInvalidUsage, "101");
  });
}

TEST_F(Failures, ACallThatOneRankRefusesIsNotPairedWithItsNext) {
  run_joined(2, [](TestRank& self) {
    if (self.rank() == 0)
      EXPECT_ERROR(ncclBcast(nullptr, 1, ncclInt8, 0, self.comm(), nullptr), ncclInvalidArgument,
                   "null");
    EXPECT_EQ(outcome_of(self, CheckedCollective(self, {}).start()), ncclInvalidUsage);
  });
}

TEST_F(Failures, AFaultThatOnlyTheEndOfAGroupFindsAbortsTheCommunicator) {
  run_joined(2, [](TestRank& self) {
    const std::array calls{CheckedCollective(self, {}), CheckedCollective(self, {.seed = 1})};
    std::byte* data = self.upload(Bytes(16)).data;
    const ncclResult_t result = grouped([&] {
      EXPECT_OK(calls[0].start());
      EXPECT_OK(self.rank() == 0 ? ncclAllReduce(data, data + 1, 8, ncclInt8, ncclSum, self.comm(),
                                                 self.stream())
                                 : calls[1].start());
    });
    EXPECT_ERROR(outcome_of(self, result), self.rank() == 0 ? ncclInvalidArgument : ncclRemoteError,
                 "overlap");
    EXPECT_ERROR(async_error(self.comm()), self.rank() == 0 ? ncclInvalidUsage : ncclRemoteError,
                 "overlap");
  });
}

TEST_F(Failures, AKilledRankIsNamedAndTheOthersShrink) {
  OtherProcess victim(3);
  run_unjoined(2, [&](TestRank& self) {
    ASSERT_OK(ncclCommInitRank(&self.comm(), 3, victim.id(), self.rank()));
    if (self.rank() == 0) victim.await_start();
    self.meet();
    const CheckedCollective call(self, {});
    std::optional<ncclResult_t> returned;
    if (self.has_gpu()) returned = call.start();
    self.meet();
    if (self.rank() == 0) victim.kill();
    EXPECT_ERROR(outcome_of(self, returned ? *returned : call.start()), ncclRemoteError, "rank 2");
    EXPECT_ERROR(async_error(self.comm()), ncclRemoteError, victim.pid_in_words());
    self.meet();

    int dead = 2;
    ncclComm_t& survivors = self.new_comm();
    ASSERT_OK(ncclCommShrink(self.comm(), &dead, 1, &survivors, nullptr, NCCL_SHRINK_ABORT));
    self.meet();
    run_checked(self, {}, survivors);
  });
}

TEST_F(Failures, AWatchdogThreadLearnsWhichRankWasKilled) {
  OtherProcess victim(2);
  TestRank self(0, 2);
  ASSERT_OK(ncclCommInitRank(&self.comm(), 2, victim.id(), 0));
  victim.await_start();
  EXPECT_OK(async_error(self.comm()));
  std::jthread watchdog([&] {
    victim.kill();
    EXPECT_TRUE(eventually([&] { return async_error(self.comm()) != ncclSuccess; }));
    EXPECT_ERROR(async_error(self.comm()), ncclRemoteError, victim.pid_in_words());
  });
  EXPECT_ERROR(outcome_of(self, CheckedCollective(self, {}).start()), ncclRemoteError, "rank 1");
  watchdog.join();

  int dead = 1;
  ncclComm_t& survivor = self.new_comm();
  ASSERT_OK(ncclCommShrink(self.comm(), &dead, 1, &survivor, nullptr, NCCL_SHRINK_DEFAULT));
  EXPECT_OK(ncclCommAbort(std::exchange(self.comm(), nullptr)));
  run_checked(self, {}, survivor);
}

}  // namespace
}  // namespace gloo_rocm
