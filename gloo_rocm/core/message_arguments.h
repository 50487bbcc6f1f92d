// The arguments of the kernels that run enqueued messages, and what they share with the host.
#pragma once

#include <cstddef>
#include <cstdint>

#include "gloo_rocm/core/queue_memory.h"

namespace gloo_rocm {

/// Where a message's kernel exchanges its chunks: with the host, or with a neighbour's kernel.
struct MessageRoute {
  std::byte* ring;  ///< Null if the message is empty, or has been cancelled.
  ChunkCounts* own;
  ChunkCounts* other;
  std::uint64_t base;  ///< The counts of this message start here.
  std::uint32_t slots;
  std::uint32_t slot;  ///< Of the next chunk.
};

/// What the host and the kernel of one enqueued message share, in pinned memory.
struct Mailbox {
  // For the runs of the kernel that the host matches. These numbers count such runs, of which a
  // graph makes many.

  std::uint32_t started;
  std::uint32_t routed;
  std::uint32_t ended[kMaxMessageChannels];
  MessageRoute route;

  // For the other runs.

  std::uint64_t last_ended;  ///< The number of the last message that has ended; or 0.

  /// During a long wait for the neighbour, the last heartbeat that the kernel has seen; else 0.
  std::uint32_t awaited;
  std::uint32_t long_waits;  ///< Those that have ended.
  std::uint64_t reached;     ///< MessageSignals::reached, as a waiting kernel has last seen it.

  /// The host writes `long_waits` + 1 here to end a wait for the other end's start. A send then
  /// goes through the host, and a receive is cancelled.
  std::uint32_t recalled;
};

/// What a message's kernel needs to meet a neighbour's kernel without the host.
struct PairArguments {
  QueueState* state;  ///< Null if the host matches the message.
  MessageOrder* order;
  MessageSignals* own;  ///< In this rank's window.
  MessageSignals* other;
  std::byte* ring;
  Gate* gate;        ///< The receiver's, if the two take turns on a GPU.
  std::uint64_t id;  ///< Never 0, and unique in the communicator.
  std::uint32_t slots;
  std::uint32_t neighbour;
};

/// The one parameter of the message kernel.
struct MessageArguments {
  FailureArguments failure;
  PairArguments pair;
  Mailbox* mailbox;
  std::byte* data;
  std::uint64_t bytes;
  std::uint64_t chunks;  ///< Even an empty message has one.
  std::uint32_t channels;
  std::uint8_t is_send;
  std::uint8_t is_captured;
  Alignment alignment;
};

/// A message of a batch, in pinned memory. It may be freed as soon as the message has ended, so a
/// channel must read only the messages in which it takes part.
struct LaneEntry {
  /// A lane's next message for its first channel, and its next message that has all channels.
  struct Next {
    const LaneEntry* for_first;
    const LaneEntry* for_others;
  };

  MessageArguments message;
  Next next;
};

/// The one parameter of the kernel that runs a batch of messages. The lanes run side by side, and
/// each takes its messages in turn.
struct BatchArguments {
  static constexpr unsigned kMostLanes = 32;

  LaneEntry::Next first[kMostLanes];
  std::uint32_t lanes;
  std::uint32_t channels;  ///< The most that any message has.
};

}  // namespace gloo_rocm
