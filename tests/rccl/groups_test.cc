// Messages, and what ncclGroupStart and ncclGroupEnd promise.

#include "tests/rccl/checked_calls.h"

namespace gloo_rocm {
namespace {

using Groups = RcclTest;

using GroupsPerMachine = RcclTestPerMachine;
GLOO_ROCM_FOR_MACHINES(GroupsPerMachine, platform::machines());

using GroupsWithSeveralQueues = RcclTestPerMachine;
GLOO_ROCM_FOR_MACHINES(GroupsWithSeveralQueues, machines_but({"one_queue"}));

// More than the ring in which a neighbour takes messages ahead of their receives.
constexpr std::size_t kLargeMessage = (8 << 20) + 4099;

void start_all(const std::vector<CheckedMessages>& messages) {
  for (const CheckedMessages& each : messages) EXPECT_OK(each.recv());
  for (const CheckedMessages& each : messages) EXPECT_OK(each.send());
}

TEST_P(GroupsPerMachine, MessagesOutsideAGroupMatchInOrder) {
  run_joined(2, [](TestRank& self) {
    std::vector<CheckedMessages> messages;
    for (int seed = 0; const std::size_t bytes : {0, 1, 70'001, 0, 70'001, 8})
      messages.emplace_back(self, self.next(), self.next(), bytes, seed++);
    for (const int sender : {0, 1}) {
      for (const CheckedMessages& each : messages)
        EXPECT_OK(self.rank() == sender ? each.send() : each.recv());
    }
    for (const CheckedMessages& each : messages) each.check();
  });
}

TEST_F(Groups, TheEndsOfAMessageMayHaveDifferentTypesOfOneTotalSize) {
  run_joined(2, [](TestRank& self) {
    const Array data = self.upload(pattern(800, self.rank()));
    EXPECT_OK(self.rank() == 0 ? ncclSend(data.data, 100, ncclFloat64, 1, self.comm(), data.stream)
                               : ncclRecv(data.data, 800, ncclInt8, 0, self.comm(), data.stream));
    EXPECT_TRUE(data.read() == pattern(800, 0));
  });
}

TEST_F(Groups, OnlyTheOutermostEndStartsAnything) {
  run_joined(2, [](TestRank& self) {
    const CheckedCollective inner(self, {.seed = 1});
    const CheckedCollective outer(self, {.function = Function::allgather});
    EXPECT_OK(grouped([&] {
      EXPECT_OK(grouped([&] { EXPECT_OK(inner.start()); }));
      self.meet();
      inner.expect_untouched();
      EXPECT_OK(outer.start());
    }));
    inner.check();
    outer.check();
  });
}

TEST_F(Groups, AGroupMayBeEmptyButNeedsAStart) {
  EXPECT_OK(grouped([] {}));
  EXPECT_ERROR(ncclGroupEnd(), ncclInvalidUsage, "ncclGroupStart");
  EXPECT_OK(grouped([] {}));
}

TEST_P(GroupsPerMachine, ARingOfLargeMessagesMayListEveryReceiveFirst) {
  const auto body = [](TestRank& self) {
    const CheckedMessages ring(self, self.next(), self.previous(), kLargeMessage);
    EXPECT_OK(grouped([&] { start_all({ring}); }));
    ring.check();
  };
  run_joined(3, body, 17 << 20);
}

TEST_P(GroupsPerMachine, EveryRankMaySendSeveralMessagesToEveryRankAndToItself) {
  const auto body = [](TestRank& self) {
    std::vector<CheckedMessages> messages;
    for (int seed = 0; const std::size_t bytes : {1000, 0, 300'001, 1000}) {
      for (int peer = 0; peer < self.size(); ++peer)
        messages.emplace_back(self, peer, peer, bytes, seed);
      ++seed;
    }
    EXPECT_OK(grouped([&] { start_all(messages); }));
    for (const CheckedMessages& each : messages) each.check();
  };
  run_joined(4, body, 3 << 20);
}

TEST_F(Groups, AGroupMayHoldHundredsOfMessages) {
  run_joined(2, [](TestRank& self) {
    std::vector<CheckedMessages> messages;
    for (int seed = 0; seed < 300; ++seed)
      messages.emplace_back(self, self.next(), self.next(), 100, seed);
    EXPECT_OK(grouped([&] { start_all(messages); }));
    for (const CheckedMessages& each : messages) each.check();
  });
}

TEST_P(GroupsPerMachine, CollectivesAndMessagesMayBeListedInAnyOrder) {
  run_joined(3, [](TestRank& self) {
    const CheckedMessages ring(self, self.next(), self.previous(), 5000);
    std::vector<CheckedCollective> calls;
    for (const Function function : kCollectives) calls.emplace_back(self, Shape{function});
    EXPECT_OK(grouped([&] {
      if (self.rank() == 0) start_all({ring});
      for (const CheckedCollective& call : calls) EXPECT_OK(call.start());
      if (self.rank() != 0) start_all({ring});
    }));
    ring.check();
    for (const CheckedCollective& call : calls) call.check();
  });
}

TEST_P(GroupsPerMachine, AGroupedRankMatchesAPeerThatMakesItsCallsOneByOne) {
  const auto body = [](TestRank& self) {
    const CheckedCollective sum(self, {});
    const CheckedMessages first(self, self.next(), self.next(), 600'001, 1);
    const CheckedMessages second(self, self.next(), self.next(), 33, 2);
    if (self.rank() == 0) {
      EXPECT_OK(grouped([&] {
        start_all({first, second});
        EXPECT_OK(sum.start());
      }));
    } else {
      EXPECT_OK(sum.start());
      EXPECT_OK(first.recv());
      EXPECT_OK(first.send());
      EXPECT_OK(second.send());
      EXPECT_OK(second.recv());
    }
    sum.check();
    first.check();
    second.check();
  };
  run_joined(2, body, 2 << 20);
}

TEST_P(GroupsWithSeveralQueues, AGroupOnTwoCommunicatorsMatchesUngroupedCallsInEitherOrder) {
  run_joined(2, [](TestRank& self) {
    const std::array comms{self.comm(), self.duplicate()};
    for (const int first : {0, 1}) {
      const CheckedCollective earlier(self, {.seed = 1}, comms[first]);
      const CheckedCollective later(self, {.seed = 2}, comms[1 - first]);
      const auto start_both = [&] {
        EXPECT_OK(earlier.start());
        EXPECT_OK(later.start());
      };
      if (self.rank() == 0) {
        EXPECT_OK(grouped(start_both));
      } else {
        start_both();
      }
      earlier.check();
      later.check();
    }
  });
}

TEST_P(GroupsWithSeveralQueues, APeerMayWaitForTheMessagesOfAGroupBeforeItsCollective) {
  run_joined(2, [](TestRank& self) {
    const CheckedCollective sum(self, {});
    const CheckedMessages messages(self, self.next(), self.next(), 5000);
    const auto start_in_order = [&] {
      EXPECT_OK(self.rank() == 0 ? messages.send() : messages.recv());
      EXPECT_OK(self.rank() == 0 ? messages.recv() : messages.send());
      EXPECT_OK(sum.start());
    };
    if (self.rank() == 0) {
      EXPECT_OK(grouped(start_in_order));
    } else {
      start_in_order();
    }
    sum.check();
    messages.check();
  });
}

TEST_P(GroupsPerMachine, RanksMayListTheCollectivesOfCommunicatorsInOppositeOrders) {
  run_joined(2, [](TestRank& self) {
    std::vector<CheckedCollective> calls;
    for (int seed = 0; ncclComm_t comm : {self.comm(), self.duplicate(), self.duplicate()})
      calls.emplace_back(self, Shape{.seed = seed++}, comm);
    EXPECT_OK(grouped([&] {
      for (int index = 0; index < 3; ++index)
        EXPECT_OK(calls[self.rank() == 0 ? index : 2 - index].start());
    }));
    for (const CheckedCollective& call : calls) call.check();
  });
}

void exchange_in_opposite_orders(int streams) {
  const auto body = [&](TestRank& self) {
    std::vector<CheckedMessages> messages;
    for (int index = 0; ncclComm_t comm : {self.comm(), self.duplicate()}) {
      messages.emplace_back(self, self.next(), self.next(), 600'001, index, comm, index % streams);
      ++index;
    }
    if (self.rank() == 1) std::swap(messages[0], messages[1]);
    EXPECT_OK(grouped([&] { start_all(messages); }));
    for (const CheckedMessages& each : messages) each.check();
  };
  run_joined(2, body, 3 << 20);
}

TEST_P(GroupsPerMachine, RanksMayListTheMessagesOfCommunicatorsInOppositeOrders) {
  exchange_in_opposite_orders(/*streams=*/1);
}

TEST_P(GroupsPerMachine, MessagesInOppositeOrdersMayHaveAStreamForEachCommunicator) {
  exchange_in_opposite_orders(/*streams=*/2);
}

// Each call must wait for the upload on its own stream, and each download for its call.
TEST_P(GroupsPerMachine, AGroupMaySpanStreams) {
  run_joined(2, [](TestRank& self) {
    ncclComm_t other = self.duplicate();
    for (int seed = 0; seed < 4; ++seed) {
      const int stream = (self.rank() + seed / 2) % 2;
      const CheckedCollective first(self, {.seed = seed, .stream = stream});
      const CheckedCollective second(self, {.seed = seed + 9, .stream = 1 - stream},
                                     seed % 2 == 0 ? other : self.comm());
      const CheckedMessages ring(self, self.next(), self.next(), 999, seed, nullptr, 1);
      EXPECT_OK(grouped([&] {
        start_all({ring});
        EXPECT_OK(first.start());
        EXPECT_OK(second.start());
      }));
      second.check();
      first.check();
      ring.check();
    }
  });
}

TEST_P(GroupsPerMachine, OneThreadMayDriveAllRanks) {
  std::deque<TestRank> ranks = all_ranks(3);
  std::vector<CheckedCollective> calls;
  std::vector<CheckedMessages> messages;
  for (TestRank& each : ranks) {
    for (const Function function : kCollectives) calls.emplace_back(each, Shape{function});
    for (int peer = 0; peer < 3; ++peer) messages.emplace_back(each, peer, peer, 70'001);
  }
  EXPECT_OK(grouped([&] {
    for (const CheckedCollective& call : calls) EXPECT_OK(call.start());
    start_all(messages);
  }));
  for (const CheckedCollective& call : calls) call.check();
  for (const CheckedMessages& each : messages) each.check();
}

// A real driver holds about a thousand launches of a stream, and then blocks.
TEST_F(Groups, OneThreadMayListAllCallsOfOneRankBeforeThoseOfTheNext) {
  constexpr int kCalls = 1500;
  std::deque<TestRank> ranks = all_ranks(2);
  std::vector<Array> arrays;
  for (TestRank& each : ranks) arrays.push_back(each.upload(Bytes(kCalls, std::byte{3})));
  EXPECT_OK(grouped([&] {
    for (TestRank& each : ranks) {
      std::byte* data = arrays[each.rank()].data;
      for (int i = 0; i < kCalls; ++i)
        EXPECT_OK(
            ncclAllReduce(data + i, data + i, 1, ncclInt8, ncclSum, each.comm(), each.stream()));
    }
  }));
  for (const Array& array : arrays) EXPECT_TRUE(array.read() == Bytes(kCalls, std::byte{6}));
}

TEST_F(Groups, ARefusedCallKeepsItsWholeGroupFromStarting) {
  run_joined(2, [](TestRank& self) {
    const CheckedCollective before(self, {});
    const CheckedCollective refused(self, {.function = Function::reduce, .root = 7});
    const CheckedMessages after(self, self.next(), self.next(), 100);
    const auto body = [&] {
      EXPECT_OK(before.start());
      EXPECT_OK(grouped([&] { EXPECT_ERROR(refused.start(), ncclInvalidArgument, "root is 7"); }));
      start_all({after});
    };
    EXPECT_ERROR(grouped(body), ncclInvalidArgument, "root is 7");
    before.expect_untouched();

    const CheckedMessages fresh(self, self.next(), self.next(), 200, 1);
    EXPECT_OK(grouped([&] { start_all({fresh}); }));
    fresh.check();
    run_checked(self, {.seed = 1});
  });
}

TEST_F(Groups, AMessageToTheRankItselfNeedsTwoEndsOfOneSize) {
  run_joined(1, [](TestRank& self) {
    const CheckedMessages shorter(self, 0, 0, 100);
    const CheckedMessages longer(self, 0, 0, 101);
    EXPECT_ERROR(shorter.send(), ncclInvalidUsage, "in one group");
    EXPECT_ERROR(grouped([&] { EXPECT_OK(shorter.recv()); }), ncclInvalidUsage, "in one group");
    const auto mismatch = [&] {
      EXPECT_OK(longer.send());
      EXPECT_OK(shorter.recv());
    };
    EXPECT_ERROR(grouped(mismatch), ncclInvalidUsage, "101 bytes");
    EXPECT_OK(grouped([&] { start_all({longer}); }));
    longer.check();
  });
}

}  // namespace
}  // namespace gloo_rocm
