// The memory through which the kernels of enqueued calls talk to each other and to the host.
// docs/architecture.md has the protocol.
#pragma once

#include <cstddef>
#include <cstdint>

#include "gloo_rocm/core/step_cursor.h"
#include "gloo_rocm/plan/tiling.h"
#include "gloo_rocm/reduce/arithmetic.h"

namespace gloo_rocm {

/// Neighbours are the ranks of one host that write to each other's GPU memory. They are numbered in
/// rank order, and a rank counts among its own neighbours.
inline constexpr unsigned kMaxNeighbours = 16;

/// A channel is one thread block of a kernel. It handles the same piece of every block of the plan,
/// and talks only to the channel with its number on other ranks.
inline constexpr unsigned kMaxChannels = 128;
inline constexpr unsigned kMaxMessageChannels = 8;

/// Messages pass through rings of chunks. A link carries one such chunk at a time.
inline constexpr std::size_t kChunkBytes = 255 << 10;
inline constexpr std::size_t kMessageRingsBytes = 8 << 20;

/// A sender may fill this many slots before the receiver has emptied the first.
inline constexpr unsigned kMaxSlots = kMaxLanes + 1;

/// A CallHeader, for device code.
struct LabelWords {
  std::uint64_t words[3];
};

/// What one neighbour tells one channel.
struct alignas(128) Signal {
  /// By slot: a hash of the label, and below it the count of the transfers that the neighbour has
  /// put into this window.
  std::uint64_t filled[kMaxSlots];
  LabelWords labels[kMaxSlots];

  std::uint32_t acked;  ///< The transfers that it has finished reading from its own window.
};

/// The chunks of a message that one channel has written to a ring, or has read from it. A GPU reads
/// one line of the host's memory for one block at a time, so each channel polls a line of its own.
struct alignas(128) ChunkCount {
  std::uint64_t chunks;
};

struct ChunkCounts {
  ChunkCount by_channel[kMaxMessageChannels];
};

/// What one neighbour's message kernels tell this rank's. The messages from one rank to another are
/// numbered from 1, and the counts of their chunks go on from message to message.
struct MessageSignals {
  // As the sender.

  /// The last message for which it has chosen between the window and the host.
  alignas(128) std::uint64_t decided;

  /// A message that comes through the window has an envelope, by the slot of its first chunk.
  struct Envelope {
    std::uint64_t number;
    std::uint64_t bytes;
  } envelopes[kMessageRingsBytes / kChunkBytes];
  ChunkCounts written;

  // As the receiver.

  alignas(128) std::uint64_t reached;  ///< The last message whose receive has started.
  std::uint64_t consumed;              ///< The chunks of the receives that have ended.
  ChunkCounts read;
};

/// The start of a window: GPU memory that its owner only reads, and its neighbours only write. The
/// rings for messages follow, and then the slots for collectives.
struct WindowHeader {
  Signal signals[kMaxChannels][kMaxNeighbours];
  MessageSignals messages[kMaxNeighbours];
};

inline constexpr std::size_t kSlotsStart = sizeof(WindowHeader) + kMessageRingsBytes;

/// A window has no slots and no ring for its owner. This is the index of those for `sender`.
GLOO_ROCM_KERNEL_INLINE unsigned index_in_window(unsigned sender, unsigned owner) {
  return sender > owner ? sender - 1 : sender;
}

/// A count in host memory that a stream can wait for, as one 64-bit word. By setting the upper half
/// the host ends all such waits, and a kernel's write to the count cannot undo that.
struct alignas(8) Gate {
  std::uint32_t count;
  std::uint32_t is_open;
};

/// Semaphores by neighbour, in host memory that the neighbours share. Where processes take turns on
/// a GPU, a stream waits for these, so that no kernel spins away its turn. They are only hints: a
/// kernel still waits for the signals.
struct NeighbourGates {
  Gate filled_slots[kMaxNeighbours];
  Gate free_slots[kMaxNeighbours];
  Gate started_sends[kMaxNeighbours];

  // The rest is for the neighbours' hosts.

  std::uint32_t has_left;  ///< The owner has destroyed its communicator.

  /// A bit for each neighbour that one of the owner's enqueued sends is waiting for.
  std::uint32_t blocked_sends;
  static constexpr std::uint32_t kOtherRank = 1U << kMaxNeighbours;
};

/// How this rank's kernels reach one neighbour.
struct NeighbourMemory {
  std::byte* window = nullptr;
  NeighbourGates* gates = nullptr;  ///< Null unless that neighbour takes turns on this rank's GPU.
};

/// Where the sends to one neighbour have got to, or the receives from it.
struct MessageOrder {
  /// 0, or the ID of the kernel that is running, times 4, plus the path that it has chosen.
  std::uint64_t lock;
  std::uint32_t exits;  ///< The channels of that kernel that have ended.
  std::uint32_t slot;   ///< Of the next chunk.
  std::uint64_t messages;
  std::uint64_t chunks;
  std::uint32_t is_cancelled;  ///< A receive was, so no later receive may take its message.
};

/// What one kernel leaves to the next, in device memory. So a graph's replay needs no host.
struct QueueState {
  /// The first channel adds this to `exits` if the launch is not to tell the host of its end.
  static constexpr std::uint32_t kSilentExit = 1 << 16;

  /// The upper half counts the turns that have ended. The lower half is the ID of the launch that
  /// is running, or 0.
  std::uint64_t lock;
  std::uint32_t exits;  ///< The channels of the running launch that have ended.
  std::uint32_t has_failed;
  std::uint32_t calls;
  std::uint32_t runs;  ///< The launches that have ended, counting every replay.

  NeighbourMemory neighbours[kMaxNeighbours];

  struct Count {
    std::uint32_t transfers;
    std::uint32_t slot;  ///< Of the next transfer.
  };
  struct alignas(16) Counts {
    Count sent;
    Count received;
  } counts[kMaxChannels][kMaxNeighbours];

  /// Where each channel of a kernel that yields is to go on. An `end_action` of 0 means nowhere.
  ChannelPosition positions[kMaxChannels];

  MessageOrder sends[kMaxNeighbours];
  MessageOrder receives[kMaxNeighbours];
};

enum class KernelFailure : std::uint32_t {
  none,
  aborted,
  host_is_silent,
  wrong_label,
  wrong_size,
  yielded
};

/// What a communicator's kernels and its host share, in pinned memory.
struct QueueControl {
  static constexpr std::uint32_t kAbort = UINT32_MAX;

  /// The host counts here while it watches the kernels, or writes kAbort.
  alignas(128) std::uint32_t heartbeat;

  /// Set with kAbort, and before a receive is cancelled. Replays then fail as soon as they start.
  std::uint32_t are_replays_stopped;

  /// The turns that another turn follows on the same stream: their count, and below it the first.
  /// A write to the host delays the stream's next kernel, so these turns may leave it to the next.
  std::uint64_t followed_turns;

  alignas(128) Gate turns;  ///< The turns that have ended, as far as the host has been told.
  std::uint32_t progress;   ///< Changes when a long wait ends, or a kernel that ends no turn.

  /// The launch that last waited long or needed the proxy: its ID, and above it its call's number.
  std::uint64_t current;

  /// Which run last needed the proxy, counting from 1. It is written after `current`.
  std::uint32_t proxied_run;

  /// During a long wait for a neighbour, the last heartbeat that the kernel has seen; else 0.
  std::uint32_t awaited[kMaxNeighbours];

  /// Set by the channels of a kernel that yields: one has work left; one has done some work.
  std::uint32_t has_yielded;
  std::uint32_t has_moved;

  std::uint32_t failure;  ///< A KernelFailure.
  QueueState* state;      ///< Null before the set-up. A message that fails says so there too.

  /// For KernelFailure::wrong_label, which only the first channel to find one reports. For
  /// KernelFailure::wrong_size, the first words are the bytes of a receive and of its message.
  std::uint32_t disagreeing_neighbour;
  LabelWords expected;
  LabelWords found;

  /// By channel: the steps of the running launch whose data it has put into pinned memory, and the
  /// steps whose transfers its rail of the proxy has done.
  struct alignas(128) Steps {
    Gate moved;
    std::uint32_t put;

    /// The collectives that this rank has refused, which count as calls. A replay reads them here.
    std::uint32_t refusals;
  } steps[kMaxChannels];
};

/// The proxy's pinned memory has an outgoing and an incoming buffer for each lane of each rail.
inline constexpr std::size_t kProxyBufferBytes = 2 << 20;

GLOO_ROCM_KERNEL_INLINE std::size_t proxy_buffer_start(unsigned rail, unsigned lane,
                                                       bool is_incoming) {
  return ((rail * kMaxLanes + lane) * 2 + (is_incoming ? 1 : 0)) * kProxyBufferBytes;
}

/// A kernel that has waited for a while polls at most this often.
inline constexpr unsigned kPollsPerMicrosecond = 4;

/// The largest powers of two, up to 16, that divide all of some addresses and all of some sizes.
struct Alignment {
  std::uint8_t of_addresses;
  std::uint8_t of_sizes;
};

/// What bounds a kernel's waits, and what the kernel does when one fails.
struct FailureArguments {
  QueueControl* control;
  std::uint32_t patience;  ///< The kernel gives up after this many polls without a new heartbeat.

  /// The kernel then just returns, to be launched again, and reads no heartbeat: see YieldingRun.
  std::uint32_t yields;

  std::uint64_t poison;  ///< The bytes that fill the output then, repeated.
};

}  // namespace gloo_rocm
