// What only a rank with a GPU has: the order of streams, graphs, and two kinds of memory.

#include "tests/fixtures/eventually.h"
#include "tests/rccl/checked_calls.h"

namespace gloo_rocm {
namespace {

using Streams = RcclTest;

using Graphs = RcclTestPerMachine;
GLOO_ROCM_FOR_MACHINES(Graphs, platform::machines());

// All ranks call this together. It captures stream 0.
const std::function<void()>& capture(TestRank& self, const std::function<void()>& body) {
  self.settle();
  const std::function<void()>& replay = self.keep(platform::capture(self.stream(), body));
  self.meet();
  return replay;
}

TEST_F(Streams, EvenTheFirstCallReturnsBeforeThePeerHasMadeIt) {
  std::deque<TestRank> ranks = all_ranks(2);
  const CheckedCollective first(ranks[0], {});
  const CheckedCollective second(ranks[1], {});
  EXPECT_OK(first.start());
  EXPECT_TRUE(platform::is_busy(ranks[0].stream()));
  EXPECT_OK(async_error(ranks[0].comm()));
  EXPECT_OK(second.start());
  first.check();
  second.check();
}

TEST_F(Streams, TwoRanksOfACommunicatorCannotHaveCollectivesOnOneStream) {
  TestRank self(0, 1);
  std::array<ncclComm_t, 2> comms{};
  ASSERT_OK(ncclCommInitAll(comms.data(), 2, std::array{0, 0}.data()));
  const Array data = self.upload(Bytes(2));
  const auto body = [&] {
    for (const int rank : {0, 1})
      EXPECT_OK(ncclBcast(data.data + rank, 1, ncclInt8, 0, comms[rank], data.stream));
  };
  EXPECT_ERROR(grouped(body), ncclInvalidUsage, "on one stream");
  self.drain();
  for (ncclComm_t comm : comms) EXPECT_OK(ncclCommDestroy(comm));
}

TEST_F(Streams, InitAllRefusesAGpuThatDoesNotExistAndLeavesNoHandle) {
  int stale = 0;
  std::array<ncclComm_t, 2> comms{reinterpret_cast<ncclComm_t>(&stale)};
  EXPECT_ERROR(ncclCommInitAll(comms.data(), 2, std::array{0, 99}.data()), ncclInvalidArgument,
               "GPU 99");
  EXPECT_EQ(comms[0], nullptr);
}

TEST_F(Streams, ACallOnTwoKindsOfMemoryIsRefused) {
  run_joined(2, [](TestRank& self) {
    const Array device = self.upload(Bytes(4));
    int host = 0;
    EXPECT_EQ(ncclAllReduce(&host, device.data, 1, ncclInt32, ncclSum, self.comm(), device.stream),
              ncclInvalidArgument);
    EXPECT_EQ(ncclAllReduce(device.data, &host, 1, ncclInt32, ncclSum, self.comm(), device.stream),
              ncclInvalidArgument);
    run_checked(self);
  });
}

void sum_on_host(TestRank& self) {
  int value = self.rank() + 1;
  EXPECT_OK(ncclAllReduce(&value, &value, 1, ncclInt32, ncclSum, self.comm(), self.stream()));
  EXPECT_EQ(value, self.size() * (self.size() + 1) / 2);
}

TEST_F(Streams, ACallOnHostMemoryWaitsForItsStreamAndCannotBeCaptured) {
  run_joined(1, [](TestRank& self) {
    for (int round = 0; round < 20; ++round) {
      self.upload(Bytes(50'000));
      sum_on_host(self);
      EXPECT_FALSE(platform::is_busy(self.stream()));
    }
    capture(self, [&] {
      int value = 0;
      EXPECT_ERROR(ncclBcast(&value, 1, ncclInt32, 0, self.comm(), self.stream()), ncclInvalidUsage,
                   "cannot be captured");
    });
  });
}

// The communicator refuses calls once its destruction has begun.
TEST_F(Streams, AWatchdogMayAbortWhatDestroyIsWaitingFor) {
  std::deque<TestRank> ranks = all_ranks(2);
  const CheckedCollective unmatched(ranks[0], {});
  EXPECT_OK(unmatched.start());
  ncclComm_t comm = std::exchange(ranks[0].comm(), nullptr);
  const std::jthread watchdog([&] {
    EXPECT_TRUE(eventually(
        [&] { return ncclSend(nullptr, 1, ncclInt8, 1, comm, nullptr) == ncclInvalidUsage; }));
    EXPECT_OK(ncclCommAbort(comm));
  });
  EXPECT_ERROR(ncclCommDestroy(comm), ncclInvalidUsage, "aborted");
}

TEST_F(Streams, CallsOnHostMemoryAndOnDeviceMemoryMayAlternate) {
  run_joined(2, [](TestRank& self) {
    for (int seed = 0; seed < 2; ++seed) {
      sum_on_host(self);
      run_checked(self, {.seed = seed});
    }
  });
}

TEST_F(Streams, AnEmptyCallMatchesWhateverPointersTheRanksGive) {
  run_joined(3, [](TestRank& self) {
    int host = 0;
    void* data = std::array<void*, 3>{nullptr, &host, self.upload(Bytes(4)).data}[self.rank()];
    for (int round = 0; round < 2; ++round) {
      EXPECT_OK(ncclAllReduce(data, data, 0, ncclInt32, ncclSum, self.comm(), self.stream()));
      self.drain();
      sum_on_host(self);
    }
  });
}

TEST_F(Streams, ARankWithOnlyEmptySharesJoinsAnAllToAllvOnHostMemory) {
  run_joined(3, [](TestRank& self) {
    const int sent = self.rank() + 10;
    int received = 0;
    std::array<std::size_t, 3> counts{};
    const std::array<std::size_t, 3> starts{};
    if (self.rank() < 2) counts.at(1 - self.rank()) = 1;
    EXPECT_OK(ncclAllToAllv(&sent, counts.data(), starts.data(), &received, counts.data(),
                            starts.data(), ncclInt32, self.comm(), self.stream()));
    EXPECT_EQ(received, (std::array{11, 10, 0}[self.rank()]));
    run_checked(self);
  });
}

TEST_P(Graphs, AGroupOfCollectivesAndMessagesOnTwoCommunicatorsAndStreamsIsReplayed) {
  run_joined(3, [](TestRank& self) {
    ncclComm_t other = self.duplicate();
    std::array calls{
        CheckedCollective(self, {}),
        CheckedCollective(self, {.function = Function::allgather, .stream = 1}, other)};
    std::array messages{CheckedMessages(self, self.next(), self.previous(), 70'001),
                        CheckedMessages(self, self.previous(), self.next(), 9, 0, other, 1),
                        CheckedMessages(self, self.rank(), self.rank(), 100)};
    const auto& replay = capture(self, [&] {
      platform::order_after(self.stream(1), self.stream(0));
      EXPECT_OK(grouped([&] {
        for (const CheckedMessages& each : messages) EXPECT_OK(each.recv());
        for (const int index : {0, 1}) EXPECT_OK(calls[(index + self.rank()) % 2].start());
        for (const CheckedMessages& each : messages) EXPECT_OK(each.send());
      }));
      platform::order_after(self.stream(0), self.stream(1));
    });
    calls[0].expect_untouched();
    for (int seed = 1; seed <= 3; ++seed) {
      for (CheckedCollective& call : calls) call.reload(seed);
      for (CheckedMessages& each : messages) each.reload(seed);
      self.drain();
      replay();
      self.drain();
      for (const CheckedCollective& call : calls) call.check();
      for (const CheckedMessages& each : messages) each.check();
    }
  });
}

TEST_P(Graphs, TheCollectivesOfAGroupMayHaveABranchForEachCommunicator) {
  run_joined(2, [](TestRank& self) {
    ncclComm_t other = self.duplicate();
    std::array calls{CheckedCollective(self, {}), CheckedCollective(self, {.stream = 1}, other)};
    const auto& replay = capture(self, [&] {
      platform::order_after(self.stream(1), self.stream(0));
      EXPECT_OK(grouped([&] {
        for (const CheckedCollective& call : calls) EXPECT_OK(call.start());
      }));
      platform::order_after(self.stream(0), self.stream(1));
    });
    for (int round = 0; round < 10; ++round) replay();
    self.drain();
    for (const CheckedCollective& call : calls) call.check();
  });
}

TEST_F(Streams, AGroupMayFeedASeparateCaptureForEachCommunicator) {
  run_joined(2, [](TestRank& self) {
    ncclComm_t other = self.duplicate();
    std::array calls{CheckedCollective(self, {}), CheckedCollective(self, {.stream = 1}, other)};
    std::function<void()> inner;
    const auto& first = capture(self, [&] {
      inner = platform::capture(self.stream(1), [&] {
        EXPECT_OK(grouped([&] {
          for (const CheckedCollective& call : calls) EXPECT_OK(call.start());
        }));
      });
    });
    const auto& second = self.keep(std::move(inner));
    first();
    calls[0].check();
    second();
    calls[1].check();
  });
}

TEST_P(Graphs, EachReplayReadsTheFactorOnTheDeviceAgain) {
  run_joined(2, [](TestRank& self) {
    const Array factor = self.upload(Bytes(2));
    ncclRedOp_t op = ncclSum;
    ASSERT_OK(
        ncclRedOpCreatePreMulSum(&op, factor.data, ncclBfloat16, ncclScalarDevice, self.comm()));
    std::vector<CheckedCollective> calls;
    for (const Function function : kReductions)
      calls.emplace_back(self, Shape{function, 1031, ncclBfloat16, op});
    const auto& replay = capture(self, [&] {
      for (const CheckedCollective& call : calls) EXPECT_OK(call.start());
    });
    EXPECT_OK(ncclRedOpDestroy(op, self.comm()));
    for (int seed = 1; seed <= 3; ++seed) {
      factor.write(factor_of(ncclBfloat16, self.rank(), seed));
      for (CheckedCollective& call : calls) call.reload(seed);
      replay();
      for (const CheckedCollective& call : calls) call.check();
    }
  });
}

TEST_F(Streams, AbortEndsAReplayThatWaitsForAPeer) {
  run_joined(2, [](TestRank& self) {
    const CheckedCollective call(self, {});
    const auto& replay = capture(self, [&] { EXPECT_OK(call.start()); });
    if (self.rank() == 1) return;
    const auto start = std::chrono::steady_clock::now();
    replay();
    EXPECT_OK(ncclCommAbort(std::exchange(self.comm(), nullptr)));
    self.drain();
    EXPECT_LT(std::chrono::steady_clock::now() - start, kLessThanTimeout);
  });
}

}  // namespace
}  // namespace gloo_rocm
