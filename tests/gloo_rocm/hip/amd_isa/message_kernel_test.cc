// The AMD machine code of the message kernel, on two GPUs whose caches are as stale as they may be.

#include <algorithm>

#include "tests/gloo_rocm/hip/amd_isa/mutations.h"
#include "tests/gloo_rocm/hip/amd_isa/targets.h"

namespace gloo_rocm::amd_isa {
namespace {

using reference::Bytes;
using testing::AssertionResult;

// The last chunk reuses a slot, and ends within a pack of the second channel.
constexpr std::size_t kRingSlots = 2;
constexpr std::size_t kMessageBytes = kRingSlots * kChunkBytes + 40'003;
constexpr std::uint64_t kFirstCount = 5 << 24;

template <class T>
T& make_pinned(SimulatedRank& rank) {
  return *reinterpret_cast<T*>(rank.allocate_pinned(sizeof(T), {}));
}

// One end of a message, whose kernel has been enqueued.
class MessageEnd {
 public:
  MessageEnd(SimulatedRank& rank, Extent data, bool is_send)
      : mailbox_(make_pinned<Mailbox>(rank)) {
    rank.enqueue_message(mailbox_, data, is_send);
  }

  void route_once_started(const MessageRoute& route) {
    if (mailbox_.started == mailbox_.routed) return;
    mailbox_.route = route;
    mailbox_.routed = mailbox_.started;
  }

  bool has_ended() const { return std::ranges::count(mailbox_.ended, 1U) == kMaxMessageChannels; }

 private:
  Mailbox& mailbox_;
};

struct PinnedRing {
  MessageRoute route() { return {chunks[0], &kernel, &host, kFirstCount, kRingSlots}; }

  bool has_kernel_moved(std::size_t count) const {
    return std::ranges::min(kernel.by_channel, {}, &ChunkCount::chunks).chunks >=
           kFirstCount + count;
  }

  ChunkCounts kernel;
  ChunkCounts host;
  alignas(kLineBytes) std::byte chunks[kRingSlots][kChunkBytes];
};

// Rank 0 sends, and rank 1 receives.
struct Message {
  explicit Message(const Conditions& conditions) : group(conditions, {0, 0}) {}

  AssertionResult has_arrived() const {
    if (!sender.has_ended() || !receiver.has_ended())
      return testing::AssertionFailure() << "a kernel has not said that it has ended";
    return reference::same_elements(DataType::uint8, bytes_in(output), data);
  }

  SimulatedGroup group;
  Bytes data = reference::random_elements(DataType::uint8, kMessageBytes, 1);
  Extent output = group[1].make_buffer(Bytes(kMessageBytes));
  PinnedRing& outgoing = make_pinned<PinnedRing>(group[0]);
  PinnedRing& incoming = make_pinned<PinnedRing>(group[1]);
  MessageEnd sender{group[0], group[0].make_input(data), /*is_send=*/true};
  MessageEnd receiver{group[1], output, /*is_send=*/false};
};

AssertionResult send_through_window(const Conditions& conditions) {
  Message message(conditions);
  WindowHeader& window = message.group[1].window();
  auto* ring = reinterpret_cast<std::byte*>(&window + 1);
  ChunkCounts* written = &window.written[0];
  ChunkCounts* read = &message.group[0].window().read[1];
  message.group.run([&] {
    message.sender.route_once_started({ring, written, read, kFirstCount, kRingSlots});
    message.receiver.route_once_started({ring, read, written, kFirstCount, kRingSlots});
  });
  return message.has_arrived();
}

// The host copies each chunk from the sender's ring to the receiver's ring.
AssertionResult send_through_host(const Conditions& conditions) {
  Message message(conditions);
  PinnedRing& from = message.outgoing;
  PinnedRing& to = message.incoming;
  std::size_t chunk = 0;
  message.group.run([&] {
    message.sender.route_once_started(from.route());
    message.receiver.route_once_started(to.route());
    if (!from.has_kernel_moved(chunk + 1)) return;
    if (chunk >= kRingSlots && !to.has_kernel_moved(chunk + 1 - kRingSlots)) return;
    std::ranges::copy(from.chunks[chunk % kRingSlots], to.chunks[chunk % kRingSlots]);
    ++chunk;
    for (PinnedRing* ring : {&from, &to})
      std::ranges::fill(ring->host.by_channel, ChunkCount{kFirstCount + chunk});
  });
  return message.has_arrived();
}

class MessageKernel : public OnTarget {};
INSTANTIATE_TEST_SUITE_P(AmdIsa, MessageKernel, testing::ValuesIn(built_targets()), OnTarget::name);

TEST_P(MessageKernel, SendsAndReceivesThroughAWindow) {
  EXPECT_TRUE(is_always_right(send_through_window, {target()}));
}

TEST_P(MessageKernel, SendsAndReceivesThroughPinnedMemory) {
  EXPECT_TRUE(is_always_right(send_through_host, {target()}));
}

TEST_P(MessageKernel, WaitsForEachWriteBack) {
  EXPECT_TRUE(send_through_window({target(), 0, require_waits_after_write_backs}));
}

TEST_P(MessageKernel, PoisonsOnlyTheReceiversBufferAtAnAbortOrIfTheHostIsSilent) {
  for (const auto cause : {KernelFailure::aborted, KernelFailure::host_is_silent}) {
    Message message({target()});
    cause == KernelFailure::aborted ? message.group.run({}, /*timeout=*/100'000)
                                    : message.group.machine().finish();
    for (const int rank : {0, 1})
      EXPECT_EQ(static_cast<KernelFailure>(message.group[rank].control().failure), cause);
    EXPECT_TRUE(reference::same_elements(DataType::uint8, bytes_in(message.output),
                                         Bytes(kMessageBytes, std::byte{0xff})));
  }
}

TEST_P(MessageKernel, PoisonsTheBufferOfACancelledReceiveWithoutAFailure) {
  SimulatedGroup group({target()}, {0});
  const Extent output = group[0].make_buffer(Bytes(40'003));
  MessageEnd receiver(group[0], output, /*is_send=*/false);
  group.run([&] { receiver.route_once_started({}); });
  EXPECT_TRUE(receiver.has_ended());
  EXPECT_EQ(group[0].control().failure, 0U);
  EXPECT_TRUE(reference::same_elements(DataType::uint8, bytes_in(output),
                                       Bytes(output.bytes, std::byte{0xff})));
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
