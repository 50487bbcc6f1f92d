// Unbound and bound buffers, and how a context fails and ends.

#include <gloo/barrier.h>
#include <gloo/broadcast.h>

#include "tests/compat/contexts.h"

namespace gloo_test {
namespace {

using Unbound = std::unique_ptr<gloo::transport::UnboundBuffer>;

// The sizes of messages that are eager, and that wait for their receive and go in chunks.
constexpr std::size_t kSizes[] = {1, 1000, 300000};

Unbound buffer_for(const Context& context, std::vector<int>& data) {
  return context->createUnboundBuffer(data.data(), data.size() * sizeof(int));
}

void send_numbers(const Context& context, int peer, std::uint64_t slot, int seed,
                  std::size_t count) {
  std::vector<int> data = numbers(seed, count);
  const Unbound buffer = buffer_for(context, data);
  buffer->send(peer, slot);
  int reported = -1;
  EXPECT_TRUE(buffer->waitSend(&reported));
  EXPECT_EQ(reported, peer);
}

std::vector<int> receive_numbers(const Context& context, int peer, std::uint64_t slot,
                                 std::size_t count) {
  std::vector<int> data(count, -1);
  const Unbound buffer = buffer_for(context, data);
  buffer->recv(peer, slot);
  EXPECT_TRUE(buffer->waitRecv(std::chrono::system_clock::now() + 30s));
  return data;
}

void meet(const Context& context) {
  gloo::BarrierOptions options(context);
  gloo::barrier(options);
}

TEST(Unbound, OneBufferSendsAndReceivesAtOnce) {
  run_contexts(3, [](const Context& context) {
    for (const std::size_t count : kSizes) {
      std::vector<int> data = numbers(context->rank, count);
      data.resize(2 * count);
      const Unbound buffer = buffer_for(context, data);
      const int left = (context->rank + 2) % 3;
      buffer->send((context->rank + 1) % 3, 0, 0, count * sizeof(int));
      buffer->recv(left, 0, count * sizeof(int));
      EXPECT_TRUE(buffer->waitSend());
      EXPECT_TRUE(buffer->waitRecv());
      EXPECT_EQ(std::vector<int>(data.begin() + count, data.end()), numbers(left, count));
    }
  });
}

TEST(Unbound, SlotsDifferInAllBitsAndDoNotBlockEachOther) {
  const std::vector<std::uint64_t> slots{1, 1ULL << 63 | 1, 1ULL << 32 | 1};
  run_contexts(2, [&](const Context& context) {
    if (context->rank == 1) {
      for (int i = 2; i >= 0; --i)
        EXPECT_EQ(receive_numbers(context, 0, slots[i], kSizes[i]), numbers(i, kSizes[i]));
      return;
    }
    run_threads(3, [&](int i) { send_numbers(context, 1, slots[i], i, kSizes[i]); });
  });
}

// The first message is large, and the others are small.
void check_order(std::uint64_t slots) {
  constexpr std::size_t kMessages = 400;
  run_contexts(2, [slots](const Context& context) {
    const auto start_of = [](std::size_t i) { return i == 0 ? 0 : kSizes[2] + i; };
    const std::vector<int> expected = numbers(1, start_of(kMessages));
    std::vector<int> data = context->rank == 0 ? expected : std::vector<int>(expected.size());
    const Unbound buffer = buffer_for(context, data);
    if (context->rank == 1) meet(context);
    for (std::size_t i = 0; i < kMessages; ++i) {
      const std::size_t offset = start_of(i) * sizeof(int), end = start_of(i + 1) * sizeof(int);
      context->rank == 0 ? buffer->send(1, i % slots, offset, end - offset)
                         : buffer->recv(0, i % slots, offset, end - offset);
    }
    if (context->rank == 0) meet(context);
    for (std::size_t i = 0; i < kMessages; ++i) {
      ASSERT_TRUE(context->rank == 0 ? buffer->waitSend() : buffer->waitRecv());
      ASSERT_EQ(data[start_of(i + 1) - 1], expected[start_of(i + 1) - 1]);
      data[start_of(i + 1) - 1] = -1;  // The sender may reuse what it has waited for.
    }
  });
}

TEST(Unbound, ManyMessagesInOneSlotMatchAndCompleteInOrder) {
  check_order(1);
}

TEST(Unbound, MessagesInSeveralSlotsCompleteInOrder) {
  check_order(7);
}

TEST(Unbound, AReceiveIsNotHiddenByAnEarlierOneFromOtherRanks) {
  run_contexts(4, [](const Context& context) {
    if (context->rank == 3) send_numbers(context, 0, 7, 3, 1);
    std::vector<int> data(2);
    const Unbound buffer = buffer_for(context, data);
    int sender = -1;
    if (context->rank == 0) {
      buffer->recv(std::vector<int>{1, 2}, 7, 0, sizeof(int));
      buffer->recv(std::vector<int>{2, 3}, 7, sizeof(int), sizeof(int));
      buffer->waitRecv(&sender);
      EXPECT_EQ(sender, 3);
    }
    meet(context);
    if (context->rank == 1) send_numbers(context, 0, 7, 1, 1);
    if (context->rank == 0) {
      buffer->waitRecv(&sender);
      EXPECT_EQ(sender, 1);
    }
    meet(context);
  });
}

TEST(Unbound, AShorterMessageLeavesTheRestAlone) {
  run_contexts(2, [](const Context& context) {
    for (const std::size_t count : {std::size_t{0}, kSizes[0], kSizes[2]}) {
      std::vector<int> expected = numbers(4, count);
      expected.resize(count + 100, -1);
      if (context->rank == 0) send_numbers(context, 1, 0, 4, count);
      EXPECT_TRUE(context->rank == 0 || receive_numbers(context, 0, 0, count + 100) == expected);
    }
  });
}

TEST(Unbound, AWaitTakesWhicheverReceiveEndsFirst) {
  run_contexts(3, [](const Context& context) {
    std::vector<int> data(3, -1);
    const Unbound buffer = buffer_for(context, data);
    for (int peer = 1; peer < 3 && context->rank == 0; ++peer)
      buffer->recv(peer, 0, peer * sizeof(int), sizeof(int));
    for (const int sender : {2, 1}) {
      if (context->rank == sender) send_numbers(context, 0, 0, sender, 1);
      int reported = -1;
      EXPECT_TRUE(context->rank > 0 || (buffer->waitRecv(&reported) && reported == sender &&
                                        data[sender] == sender * 1000));
      meet(context);
    }
  });
}

TEST(Unbound, ARequestMayBeSentFromTheBufferThatWaitsForItsReply) {
  run_contexts(2, [](const Context& context) {
    std::vector<int> data = numbers(1, kSizes[1]);
    if (context->rank == 1) {
      EXPECT_EQ(receive_numbers(context, 0, 0, kSizes[1]), data);
      return send_numbers(context, 0, 0, 2, kSizes[1]);
    }
    const Unbound buffer = buffer_for(context, data);
    buffer->recv(1, 0);
    buffer->send(1, 0);
    EXPECT_TRUE(buffer->waitSend() && buffer->waitRecv());
    EXPECT_EQ(data, numbers(2, kSizes[1]));
  });
}

TEST(Unbound, ASendGoesOnWhileItsThreadDoesSomethingElse) {
  Gate received(2);
  run_contexts(2, [&](const Context& context) {
    std::vector<int> data = numbers(7, kSizes[2]);
    const Unbound buffer = buffer_for(context, data);
    if (context->rank == 0) buffer->send(1, 0);
    EXPECT_TRUE(context->rank == 0 || receive_numbers(context, 0, 0, kSizes[2]) == data);
    received.pass();
    EXPECT_TRUE(context->rank == 1 || buffer->waitSend());
  });
}

TEST(Unbound, AReceiveFromSomeRanksTakesTheEarliestOfThose) {
  run_contexts(4, [](const Context& context) {
    std::vector<int> data{context->rank};
    const Unbound buffer = buffer_for(context, data);
    for (const int sender : {2, 3, 1}) {
      if (context->rank == sender) buffer->send(0, 9);
      std::this_thread::sleep_for(50ms);
      meet(context);
    }
    if (context->rank > 0) {
      EXPECT_TRUE(buffer->waitSend());
      return;
    }
    for (const int expected : {3, 1}) {
      int sender = -1;
      buffer->recv(std::vector<int>{0, 0, 1, 3, 1}, 9);
      EXPECT_TRUE(buffer->waitRecv(&sender));
      EXPECT_EQ(sender, expected);
      EXPECT_EQ(data[0], expected);
    }
    EXPECT_THAT(receive_numbers(context, 2, 9, 1), testing::ElementsAre(2));
  });
}

TEST(Unbound, AServerFollowsAReceiveFromAnyRankWithOneFromThatRank) {
  run_contexts(4, [](const Context& context) {
    std::vector<int> unused(1);
    const Unbound header = buffer_for(context, unused);
    for (int round = 0; round < (context->rank == 0 ? 30 : 10); ++round) {
      if (context->rank > 0) {
        send_numbers(context, 0, 3, 0, 0);
        send_numbers(context, 0, 3, context->rank, kSizes[1]);
        continue;
      }
      int sender = -1;
      header->recv(std::vector<int>{1, 2, 3}, 3);
      ASSERT_TRUE(header->waitRecv(&sender));
      ASSERT_EQ(receive_numbers(context, sender, 3, kSizes[1]), numbers(sender, kSizes[1]));
    }
  });
}

TEST(Unbound, AnAbortEndsOneWaitAndNoTransfer) {
  run_contexts(2, [](const Context& context) {
    if (context->rank == 1) {
      meet(context);
      return send_numbers(context, 0, 0, 6, 1);
    }
    std::vector<int> data(1);
    const Unbound buffer = buffer_for(context, data);
    buffer->abortWaitSend();
    EXPECT_FALSE(buffer->waitSend());
    buffer->recv(1, 0);
    run_threads(2, [&](int thread) {
      if (thread == 0) {
        EXPECT_FALSE(buffer->waitRecv());
        return;
      }
      std::this_thread::sleep_for(10ms);
      buffer->abortWaitRecv();
    });
    meet(context);
    EXPECT_TRUE(buffer->waitRecv());
    EXPECT_EQ(data, numbers(6, 1));
  });
}

TEST(Unbound, ASendWithoutAReceiveTimesOutAndFailsTheContext) {
  run_contexts(2, [](const Context& context) {
    std::vector<int> data(1);
    const Unbound buffer = buffer_for(context, data);
    if (context->rank == 1) {
      EXPECT_THROW(meet(context), gloo::IoException);
      return;
    }
    buffer->send(1, 0);
    EXPECT_THAT(message_of<gloo::IoException>([&] { buffer->waitSend(200ms); }),
                HasSubstr("Timed out waiting 200ms"));
    EXPECT_THROW(buffer->send(1, 0), gloo::IoException);
  });
}

TEST(Unbound, APeerThatLeavesFailsAWaitAtOnceButNotWhatHasCompleted) {
  Gate posted(2);
  run_contexts(3, [&](const Context& context) {
    if (context->rank == 2) return;
    if (context->rank == 1) {
      posted.pass();
      send_numbers(context, 0, 1, 8, 1);
      return context->closeConnections();
    }
    std::vector<int> served(1), unserved(1);
    const Unbound first = buffer_for(context, served), second = buffer_for(context, unserved);
    first->recv(1, 1);
    second->recv(1, 2);
    posted.pass();
    EXPECT_THAT(message_of<gloo::IoException>([&] { second->waitRecv(); }),
                testing::Not(HasSubstr("Timed out")));
    EXPECT_TRUE(first->waitRecv());
    EXPECT_EQ(served, numbers(8, 1));
  });
}

TEST(Unbound, RanksGoOnWhenOneThatTheyNoLongerNeedHasLeft) {
  Gate has_left(3);
  run_contexts(3, [&](const Context& context) {
    if (context->rank == 2) {
      send_numbers(context, 0, 0, 2, 1);
      context->closeConnections();
    }
    EXPECT_TRUE(context->rank != 0 || receive_numbers(context, 2, 0, 1) == numbers(2, 1));
    has_left.pass();
    std::this_thread::sleep_for(300ms);  // Longer than it takes to pass on a failure.
    if (context->rank == 1) send_numbers(context, 0, 0, 1, 1);
    EXPECT_TRUE(context->rank != 0 || receive_numbers(context, 1, 0, 1) == numbers(1, 1));
  });
}

TEST(Unbound, ABufferOutlivesItsContext) {
  gloo::rendezvous::HashStore store;
  Gate done(2);
  run_threads(2, [&](int rank) {
    std::vector<int> data{rank};
    const Unbound buffer = buffer_for(join(rank, 2, store), data);
    rank == 1 ? buffer->send(0, 0) : buffer->recv(1, 0);
    EXPECT_TRUE(rank == 1 ? buffer->waitSend() : buffer->waitRecv());
    EXPECT_EQ(data[0], 1);
    done.pass();
  });
}

TEST(Bound, ASendWritesAtTheRemoteOffsetAndEachWaitTakesOneArrival) {
  run_contexts(2, [](const Context& context) {
    for (const std::size_t count : kSizes) {
      const int peer = 1 - context->rank, slot = context->nextSlot();
      const std::size_t bytes = count * sizeof(int);
      std::vector<int> own = numbers(context->rank, count), theirs(count + 2, -1);
      auto& pair = context->getPair(peer);
      const auto out = pair->createSendBuffer(slot, own.data(), bytes);
      const auto in = pair->createRecvBuffer(slot, theirs.data(), bytes + 2 * sizeof(int));
      out->send(0, bytes, 2 * sizeof(int));
      out->send(0, sizeof(int));
      for (int i = 0; i < 2; ++i) out->waitSend();
      for (int i = 0; i < 2; ++i) in->waitRecv();
      std::vector<int> expected = numbers(peer, count);
      expected.insert(expected.begin(), {peer * 1000, -1});
      EXPECT_EQ(theirs, expected);
      meet(context);
    }
  });
}

TEST(Bound, WritesLandInOrderAlthoughNobodyWaitsForThem) {
  run_contexts(2, [](const Context& context) {
    const std::vector<int> expected = numbers(5, 3 * kSizes[2]);
    std::vector<int> data = context->rank == 0 ? expected : std::vector<int>(expected.size());
    const std::size_t part = kSizes[2] * sizeof(int);
    int signal = 0;
    auto& pair = context->getPair(1 - context->rank);
    if (context->rank == 1) {
      const auto payload = pair->createRecvBuffer(0, data.data(), 3 * part);
      pair->createRecvBuffer(1, &signal, sizeof signal)->waitRecv();
      EXPECT_TRUE(data == expected);
      return;
    }
    const auto payload = pair->createSendBuffer(0, data.data(), 3 * part);
    const auto done = pair->createSendBuffer(1, &signal, sizeof signal);
    for (std::size_t i = 0; i < 3; ++i) payload->send(i * part, part, i * part);
    done->send();
    for (int i = 0; i < 3; ++i) payload->waitSend();
    done->waitSend();
  });
}

TEST(BeyondGloo, AWriteBeyondItsBufferFailsTheContextAndWritesNothing) {
  run_contexts(2, [](const Context& context) {
    std::vector<int> data(2, context->rank);
    auto& pair = context->getPair(1 - context->rank);
    const auto in = pair->createRecvBuffer(0, data.data(), sizeof(int));
    const auto out = pair->createSendBuffer(0, data.data(), sizeof(int));
    if (context->rank == 0) out->send(0, sizeof(int), 1);
    EXPECT_THAT(message_of<gloo::IoException>([&] { in->waitRecv(); }),
                HasSubstr("rank 0 wrote 4 bytes at offset 1 in slot 0"));
    EXPECT_EQ(data, std::vector<int>(2, context->rank));
  });
}

TEST(BeyondGloo, AWriteThatHoldsUpOthersIsNamed) {
  run_contexts(2, [](const Context& context) {
    auto& pair = context->getPair(1 - context->rank);
    if (context->rank == 0) {
      for (const int slot : {7, 0}) pair->createSendBuffer(slot, nullptr, 0)->send();
      return meet(context);
    }
    const auto in = pair->createRecvBuffer(0, nullptr, 0);
    meet(context);
    context->setTimeout(500ms);
    EXPECT_THAT(message_of<gloo::IoException>([&] { in->waitRecv(); }),
                testing::ContainsRegex("Timed out waiting 500ms.* slot 7, which has no receive"));
  });
}

TEST(Bound, AWriteWaitsForItsBufferToExist) {
  Gate sent(2);
  run_contexts(2, [&](const Context& context) {
    int value = 40 + context->rank;
    auto& pair = context->getPair(1 - context->rank);
    if (context->rank == 0) {
      const auto out = pair->createSendBuffer(0, &value, sizeof value);
      out->send();
      out->waitSend();
      return sent.pass();
    }
    sent.pass();
    pair->createRecvBuffer(0, &value, sizeof value)->waitRecv();
    EXPECT_EQ(value, 40);
  });
}

// A receive buffer waits for its peer, and so fails when that has left.
TEST(BeyondGloo, ABoundBufferDoesNotFailACollectiveThatItsPeerHasFinished) {
  for (int round = 0; round < 10; ++round) {
    run_contexts(2, [](const Context& context) {
      const auto window = context->getPair(1 - context->rank)->createRecvBuffer(0, nullptr, 0);
      std::vector<int> data = numbers(context->rank, kSizes[1]);
      gloo::BroadcastOptions options(context);
      options.setOutput(data.data(), data.size());
      options.setRoot(0);
      gloo::broadcast(options);
      EXPECT_EQ(data, numbers(0, kSizes[1]));
      if (context->rank == 0) context->closeConnections();
    });
  }
}

TEST(BeyondGloo, ALongerMessageFailsTheContextAndWritesNothing) {
  run_contexts(2, [](const Context& context) {
    std::vector<int> data(3, context->rank);
    const Unbound buffer = buffer_for(context, data);
    context->rank == 0 ? buffer->send(1, 0) : buffer->recv(0, 0, 0, 8);
    EXPECT_THAT(message_of<gloo::IoException>(
                    [&] { context->rank == 0 ? buffer->waitSend() : buffer->waitRecv(); }),
                testing::ContainsRegex("rank 0 .* sent 12 bytes"));
    EXPECT_EQ(data, std::vector<int>(3, context->rank));
  });
}

TEST(BeyondGloo, ADestroyedBufferStillSendsButNoLongerReceives) {
  run_contexts(2, [](const Context& context) {
    std::vector<int> data = numbers(3, kSizes[2]);
    Unbound buffer = buffer_for(context, data);
    if (context->rank == 0) buffer->send(1, 0);
    if (context->rank == 1) buffer->recv(0, 1);
    buffer.reset();
    data.assign(data.size(), 0);
    meet(context);
    if (context->rank == 0) return send_numbers(context, 1, 1, 5, 1);
    EXPECT_EQ(receive_numbers(context, 0, 0, kSizes[2]), numbers(3, kSizes[2]));
    EXPECT_EQ(receive_numbers(context, 0, 1, 1), numbers(5, 1));
    EXPECT_EQ(data[0], 0);
  });
}

TEST(BeyondGloo, BadPeersAndRangesAreRefused) {
  run_contexts(2, [](const Context& context) {
    std::vector<int> data(2);
    const Unbound buffer = buffer_for(context, data);
    const int peer = 1 - context->rank;
    EXPECT_THROW(buffer->send(context->rank, 0), gloo::EnforceNotMet);
    EXPECT_THROW(buffer->recv(2, 0), gloo::EnforceNotMet);
    EXPECT_THROW(buffer->recv(std::vector<int>{}, 0), gloo::EnforceNotMet);
    EXPECT_THROW(buffer->send(peer, 0, 9), gloo::EnforceNotMet);
    EXPECT_THROW(buffer->recv(peer, 0, 4, 5), gloo::EnforceNotMet);
    const auto window = context->getPair(peer)->createRecvBuffer(0, nullptr, 0);
    EXPECT_THROW(context->getPair(peer)->createRecvBuffer(0, nullptr, 0), gloo::EnforceNotMet);
    meet(context);
  });
}

TEST(BeyondGloo, ClosingFailsWhatOtherThreadsWaitFor) {
  run_contexts(2, [](const Context& context) {
    if (context->rank == 1) return;
    run_threads(3, [&](int thread) {
      if (thread == 0) {
        EXPECT_THROW(meet(context), gloo::IoException);
        return;
      }
      if (thread == 1) {
        EXPECT_THROW(receive_numbers(context, 1, 0, 1), gloo::IoException);
        return;
      }
      std::this_thread::sleep_for(20ms);
      context->closeConnections();
    });
  });
}

}  // namespace
}  // namespace gloo_test
