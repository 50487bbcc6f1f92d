// The AMD machine code of the message kernel and the batch kernel, on two GPUs whose caches are as
// stale as they may be.

#include <algorithm>
#include <set>

#include "tests/gloo_rocm/hip/amd_isa/mutations.h"
#include "tests/gloo_rocm/hip/amd_isa/targets.h"

namespace gloo_rocm::amd_isa {
namespace {

using reference::Bytes;
using testing::AssertionResult;

constexpr std::size_t kRingSlots = SimulatedRank::kRingSlots;
constexpr std::uint64_t kFirstCount = 5 << 24;

// The last chunk reuses a slot, and ends within a pack of the second channel.
constexpr std::size_t kLongerThanTheRing = kRingSlots * kChunkBytes + 40'003;

enum class MatchedBy : std::uint8_t { host, kernels };

struct PinnedRing {
  static PinnedRing& make(SimulatedRank& rank) {
    return *reinterpret_cast<PinnedRing*>(rank.allocate_pinned(sizeof(PinnedRing), {}));
  }

  void route_once_started(Mailbox& mailbox) {
    if (mailbox.started == mailbox.routed) return;
    mailbox.route = {chunks[0], &kernel, &host, kFirstCount, kRingSlots, 0};
    mailbox.routed = mailbox.started;
  }

  bool has_kernel_moved(std::size_t count) const {
    return std::ranges::min(kernel.by_channel, {}, &ChunkCount::chunks).chunks >=
           kFirstCount + count;
  }

  ChunkCounts kernel;
  ChunkCounts host;
  alignas(kLineBytes) std::byte chunks[kRingSlots][kChunkBytes];
};

bool has_ended(const Mailbox& mailbox) {
  return mailbox.last_ended != 0 || std::ranges::count(mailbox.ended, 1U) == kMaxMessageChannels;
}

void recall_if_waiting(Mailbox& mailbox) {
  if (mailbox.awaited != 0) mailbox.recalled = mailbox.long_waits + 1;
}

bool is_poisoned(Extent output) {
  return bytes_in(output) == Bytes(output.bytes, std::byte{0xff});
}

// Rank 0 sends, and rank 1 receives.
class Message {
 public:
  Message(SimulatedGroup& group, std::size_t bytes, MatchedBy matcher)
      : group_(group),
        has_neighbour_(matcher == MatchedBy::kernels),
        data_(reference::random_elements(DataType::uint8, bytes, bytes)),
        output_(group[1].make_buffer(Bytes(bytes))),
        sender_(group[0].enqueue_message(group[0].make_input(data_), /*is_send=*/true, peer(1))) {}

  Mailbox& sender() { return sender_; }
  Extent output() const { return output_; }

  void enqueue_receive() {
    receiver_ = &group_[1].enqueue_message(output_, /*is_send=*/false, peer(0));
  }

  // The host copies each chunk from the sender's ring to the receiver's ring.
  void serve(PinnedRing& from, PinnedRing& to) {
    from.route_once_started(sender_);
    to.route_once_started(*receiver_);
    if (!from.has_kernel_moved(chunk_ + 1)) return;
    if (chunk_ >= kRingSlots && !to.has_kernel_moved(chunk_ + 1 - kRingSlots)) return;
    std::ranges::copy(from.chunks[chunk_ % kRingSlots], to.chunks[chunk_ % kRingSlots]);
    ++chunk_;
    for (PinnedRing* ring : {&from, &to})
      std::ranges::fill(ring->host.by_channel, ChunkCount{kFirstCount + chunk_});
  }

  AssertionResult has_arrived() const {
    if (!has_ended(sender_) || !has_ended(*receiver_))
      return testing::AssertionFailure() << "a kernel has not said that it has ended";
    return reference::same_elements(DataType::uint8, bytes_in(output_), data_);
  }

 private:
  std::optional<unsigned> peer(unsigned rank) const {
    return has_neighbour_ ? std::optional(rank) : std::nullopt;
  }

  SimulatedGroup& group_;
  bool has_neighbour_;
  Bytes data_;
  Extent output_;
  Mailbox& sender_;
  Mailbox* receiver_ = nullptr;
  std::size_t chunk_ = 0;
};

AssertionResult have_arrived(const std::deque<Message>& messages) {
  for (const Message& message : messages) {
    if (AssertionResult result = message.has_arrived(); !result)
      return result << " in the message of " << message.output().bytes << " bytes";
  }
  return testing::AssertionSuccess();
}

// Slots and envelopes are reused, by messages with one channel and with several.
AssertionResult send_through_window(const Conditions& conditions) {
  SimulatedGroup group(conditions, {0, 0});
  std::deque<Message> messages;
  for (const std::size_t bytes : std::vector<std::size_t>{4099, 0, 40'001, kLongerThanTheRing, 17})
    messages.emplace_back(group, bytes, MatchedBy::kernels).enqueue_receive();
  group.run();
  return have_arrived(messages);
}

AssertionResult send_through_host(const Conditions& conditions) {
  SimulatedGroup group(conditions, {0, 0});
  PinnedRing& from = PinnedRing::make(group[0]);
  PinnedRing& to = PinnedRing::make(group[1]);
  Message message(group, kLongerThanTheRing, MatchedBy::host);
  message.enqueue_receive();
  group.run([&] { message.serve(from, to); });
  return message.has_arrived();
}

// The third message does not fit. The receives start only once the host has recalled it.
AssertionResult recall_a_send(const Conditions& conditions) {
  SimulatedGroup group(conditions, {0, 0});
  PinnedRing& from = PinnedRing::make(group[0]);
  PinnedRing& to = PinnedRing::make(group[1]);
  std::deque<Message> messages;
  for (const std::size_t bytes : {5, 6, 40'001, 7})
    messages.emplace_back(group, bytes, MatchedBy::kernels);
  Message& recalled = messages[2];
  bool is_receiving = false;
  group.run([&] {
    recall_if_waiting(recalled.sender());
    if (recalled.sender().started == 0) return;
    if (!std::exchange(is_receiving, true)) {
      for (Message& message : messages) message.enqueue_receive();
    }
    recalled.serve(from, to);
  });
  return have_arrived(messages);
}

// Either send may come first, and so may either receive.
AssertionResult send_on_two_streams(const Conditions& conditions) {
  constexpr std::size_t kBytes = 40'001;
  SimulatedGroup group(conditions, {0, 0});
  std::multiset<Bytes> sent;
  std::vector<Extent> outputs;
  for (int i = 0; i < 4; ++i) {
    const Bytes& data = *sent.insert(reference::random_elements(DataType::uint8, kBytes, i));
    group[0].enqueue_message(group[0].make_input(data), /*is_send=*/true, 1, i % 2);
    outputs.push_back(group[1].make_buffer(Bytes(kBytes)));
    group[1].enqueue_message(outputs.back(), /*is_send=*/false, 0, i % 2);
  }
  group.run();
  std::multiset<Bytes> received;
  for (const Extent output : outputs) received.insert(bytes_in(output));
  return AssertionResult(received == sent);
}

class MessageKernel : public OnTarget {};
INSTANTIATE_TEST_SUITE_P(AmdIsa, MessageKernel, testing::ValuesIn(built_targets()), OnTarget::name);

TEST_P(MessageKernel, SendsAndReceivesThroughAWindow) {
  EXPECT_TRUE(is_always_right(send_through_window, {target()}));
}

TEST_P(MessageKernel, SendsAndReceivesThroughPinnedMemory) {
  EXPECT_TRUE(is_always_right(send_through_host, {target()}));
}

TEST_P(MessageKernel, KeepsTheOrderAroundASendThatTheHostRecalls) {
  EXPECT_TRUE(is_always_right(recall_a_send, {target()}));
}

TEST_P(MessageKernel, TakesTurnsWithTheMessagesOfAnotherStream) {
  EXPECT_TRUE(is_always_right(send_on_two_streams, {target()}));
}

TEST_P(MessageKernel, ReportsAMessageOfAnotherSize) {
  SimulatedGroup group({target()}, {0, 0});
  const Message message(group, 5, MatchedBy::kernels);
  const Extent output = group[1].make_buffer(Bytes(40'001));
  group[1].enqueue_message(output, /*is_send=*/false, 0);
  group.run();
  const QueueControl& control = group[1].control();
  EXPECT_EQ(static_cast<KernelFailure>(control.failure), KernelFailure::wrong_size);
  EXPECT_EQ(control.found.words[0], 5U);
  EXPECT_EQ(control.expected.words[0], output.bytes);
  EXPECT_TRUE(is_poisoned(output));
}

TEST_P(MessageKernel, WaitsForEachWriteBack) {
  EXPECT_TRUE(send_through_window({target(), 0, require_waits_after_write_backs}));
}

// Both ranks only receive.
TEST_P(MessageKernel, PoisonsItsBufferAtAnAbortOrIfTheHostIsSilent) {
  for (const auto cause : {KernelFailure::aborted, KernelFailure::host_is_silent}) {
    SimulatedGroup group({target()}, {0, 0});
    const Extent outputs[] = {group[0].make_buffer(Bytes(40'003)),
                              group[1].make_buffer(Bytes(40'003))};
    group[0].enqueue_message(outputs[0], /*is_send=*/false, std::nullopt);
    group[1].enqueue_message(outputs[1], /*is_send=*/false, 0);
    cause == KernelFailure::aborted ? group.run({}, /*timeout=*/100'000) : group.machine().finish();
    for (const int rank : {0, 1}) {
      EXPECT_EQ(static_cast<KernelFailure>(group[rank].control().failure), cause);
      EXPECT_TRUE(is_poisoned(outputs[rank]));
    }
  }
}

// The interpreter faults if a send writes to its buffer.
TEST_P(MessageKernel, EndsASendThatHasNoReceiveAtAnAbortOrIfTheHostIsSilent) {
  for (const MatchedBy matcher : {MatchedBy::host, MatchedBy::kernels}) {
    for (const auto cause : {KernelFailure::aborted, KernelFailure::host_is_silent}) {
      SimulatedGroup group({target()}, {0, 0});
      const Message message(group, kLongerThanTheRing, matcher);
      cause == KernelFailure::aborted ? group.run({}, /*timeout=*/100'000)
                                      : group.machine().finish();
      EXPECT_EQ(static_cast<KernelFailure>(group[0].control().failure), cause);
    }
  }
}

TEST_P(MessageKernel, PoisonsTheBufferOfACancelledReceiveWithoutAFailure) {
  for (const std::optional<unsigned> neighbour : {std::optional<unsigned>(), {1}}) {
    SimulatedGroup group({target()}, {0, 0});
    const Extent output = group[0].make_buffer(Bytes(40'003));
    Mailbox& mailbox = group[0].enqueue_message(output, /*is_send=*/false, neighbour);
    group.run([&] {
      mailbox.routed = mailbox.started;
      recall_if_waiting(mailbox);
    });
    EXPECT_TRUE(has_ended(mailbox));
    EXPECT_EQ(group[0].control().failure, 0U);
    EXPECT_TRUE(is_poisoned(output));
  }
}

TEST_P(MessageKernel, DoesNotTakeTheMessageOfAReceiveThatWasCancelled) {
  SimulatedGroup group({target()}, {0, 0});
  Mailbox& first = group[1].enqueue_message(group[1].make_buffer(Bytes(5)), /*is_send=*/false, 0);
  group.run([&] { recall_if_waiting(first); });
  Message message(group, 5, MatchedBy::kernels);
  group.run();
  message.enqueue_receive();
  group.run();
  EXPECT_TRUE(is_poisoned(message.output()));
  EXPECT_EQ(group[1].control().failure, 0U);
}

TEST_P(MessageKernel, EndsItsRunIfItFailsHalfWay) {
  SimulatedGroup group({target()}, {0, 0});
  PinnedRing& ring = PinnedRing::make(group[0]);
  Message message(group, kLongerThanTheRing, MatchedBy::host);
  group.run([&] {
    ring.route_once_started(message.sender());
    if (ring.has_kernel_moved(kRingSlots)) group[0].control().failure = 1;
  });
  EXPECT_TRUE(has_ended(message.sender()));
}

// Each rank has a lane of receives and a lane of sends, in which the other channels skip the short
// messages. There are more chunks than the ring has slots, so the lanes must run side by side.
AssertionResult exchange_in_batches(const Conditions& conditions) {
  const std::vector<std::size_t> sizes{4099, 33'001, 0, 17, 33'002};
  const auto data_from = [](int rank, std::size_t bytes) {
    return reference::random_elements(DataType::uint8, bytes, bytes + rank);
  };
  SimulatedGroup group(conditions, {0, 0});
  std::vector<std::pair<Extent, Bytes>> outputs;
  for (const int rank : {0, 1}) {
    SimulatedRank& own = group[rank];
    own.start_lane();
    for (const std::size_t bytes : sizes) {
      outputs.emplace_back(own.make_buffer(Bytes(bytes)), data_from(1 - rank, bytes));
      own.enqueue_message(outputs.back().first, /*is_send=*/false, 1 - rank);
    }
    own.start_lane();
    for (const std::size_t bytes : sizes)
      own.enqueue_message(own.make_input(data_from(rank, bytes)), /*is_send=*/true, 1 - rank);
    own.enqueue_batch();
  }
  group.run();
  for (const auto& [output, expected] : outputs) {
    if (AssertionResult result =
            reference::same_elements(DataType::uint8, bytes_in(output), expected);
        !result)
      return result << " in the message of " << output.bytes << " bytes";
  }
  return testing::AssertionSuccess();
}

class BatchKernel : public OnTarget {};
INSTANTIATE_TEST_SUITE_P(AmdIsa, BatchKernel, testing::ValuesIn(built_targets()), OnTarget::name);

TEST_P(BatchKernel, RunsItsLanesSideBySideAndEachInOrder) {
  EXPECT_TRUE(is_always_right(exchange_in_batches, {target()}));
}

TEST_P(BatchKernel, WaitsForEachWriteBack) {
  EXPECT_TRUE(exchange_in_batches({target(), 0, require_waits_after_write_backs}));
}

TEST_P(BatchKernel, FailsWithoutItsReleases) {
  EXPECT_FALSE(is_always_right(exchange_in_batches, {target(), 0, drop_releases}));
}

TEST_P(BatchKernel, MixesMessagesThroughPinnedMemoryAndThroughAWindowInALane) {
  SimulatedGroup group({target()}, {0, 0});
  PinnedRing& from = PinnedRing::make(group[0]);
  PinnedRing& to = PinnedRing::make(group[1]);
  std::deque<Message> messages;
  for (const int rank : {0, 1}) group[rank].start_lane();
  for (const MatchedBy matcher : {MatchedBy::kernels, MatchedBy::host, MatchedBy::kernels})
    messages.emplace_back(group, 40'001 + messages.size(), matcher).enqueue_receive();
  for (const int rank : {0, 1}) group[rank].enqueue_batch();
  group.run([&] { messages[1].serve(from, to); });
  EXPECT_TRUE(have_arrived(messages));
}

TEST_P(BatchKernel, PoisonsEveryReceiveOfEveryLaneAtAnAbort) {
  SimulatedGroup group({target()}, {0, 0});
  std::vector<Extent> outputs;
  for (const std::optional<unsigned> neighbour : {std::optional<unsigned>(), {1}}) {
    group[0].start_lane();
    for (const std::size_t bytes : {5, 40'003, 7}) {
      outputs.push_back(group[0].make_buffer(Bytes(bytes)));
      group[0].enqueue_message(outputs.back(), /*is_send=*/false, neighbour);
    }
  }
  group[0].enqueue_batch();
  group.run({}, /*timeout=*/100'000);
  EXPECT_EQ(static_cast<KernelFailure>(group[0].control().failure), KernelFailure::aborted);
  EXPECT_TRUE(std::ranges::all_of(outputs, is_poisoned));
}

class MutatedMessageKernel : public OnTarget {
 protected:
  static void expect_both_routes_to_fail(const Mutation& mutation) {
    EXPECT_FALSE(is_always_right(send_through_window, {target(), 0, mutation}));
    EXPECT_FALSE(is_always_right(send_through_host, {target(), 0, mutation}));
  }
};
INSTANTIATE_TEST_SUITE_P(AmdIsa, MutatedMessageKernel, testing::ValuesIn(built_targets()),
                         OnTarget::name);

TEST_P(MutatedMessageKernel, FailsWithoutItsReleases) {
  expect_both_routes_to_fail(drop_releases);
}

TEST_P(MutatedMessageKernel, FailsIfOnlyTheSignallingWaveWaitsForItsStores) {
  expect_both_routes_to_fail(drop_waits_before_barriers);
}

TEST_P(MutatedMessageKernel, FailsWithoutItsAcquires) {
  expect_both_routes_to_fail(drop_invalidations);
}

TEST_P(MutatedMessageKernel, FailsWithoutItsWriteBacksWhereL2KeepsPinnedMemory) {
  if (!does_l2_keep_pinned_memory(target())) GTEST_SKIP() << "L2 keeps nothing that others read";
  EXPECT_FALSE(is_always_right(send_through_host, {target(), 0, drop_write_backs}));
}

}  // namespace
}  // namespace gloo_rocm::amd_isa
