// The shared memory of one channel of the plan kernel. Such memory can have no initializers.
#pragma once

#include <cstddef>
#include <cstdint>

#include "gloo_rocm/core/plan_table.h"
#include "gloo_rocm/hip/block_kernels.h"

namespace gloo_rocm {

struct PlanShared {
  std::uint64_t table[PlanArguments::kInlineWords];  ///< The start of the table.

  // The launch.
  std::uint32_t rail;
  std::uint32_t piece_index;  ///< The channel's number within its rail.
  std::uint32_t calls;        ///< Including this launch's call.
  std::uint32_t refusals;     ///< Those that the label does not count.
  std::uint32_t runs;         ///< Including this run.
  std::uint32_t exit;         ///< What this channel adds to QueueState::exits.
  std::uint32_t has_turn;
  std::uint32_t is_called_off;
  std::uint32_t has_failed;
  ChannelPosition next;  ///< After the last phase that has been found.

  struct Neighbour {
    std::byte* window;
    NeighbourGates* gates;
    QueueState::Counts counts;
    std::uint32_t acked;  ///< As it was when last read.
  } neighbours[kMaxNeighbours];

  struct Slice {
    std::uint64_t offset;  ///< In the caller's buffers.
    std::uint32_t block_bytes;
    std::uint32_t piece_bytes;
    std::uint32_t start;  ///< Of this channel's piece within a block.
    std::uint32_t bytes;  ///< Of that piece, in a whole block.
    std::uint32_t lane;
  };

  // The running phase and the next, which take turns in this array.
  struct Phase {
    std::uint32_t start;  ///< The index of the word after the header.
    std::uint32_t end;    ///< 0 if no phase is left.
    std::uint32_t transfers;
    std::uint32_t puts;

    /// The proxy's count that the phase waits for, and the count that it then gives the proxy; or
    /// 0.
    std::uint32_t steps_moved;
    std::uint32_t steps_put;

    Slice slice;
    ChannelPosition before;  ///< Only in a kernel that yields.
  } phases[2];

  static constexpr std::uint32_t kSkipped = UINT32_MAX;  ///< In place of a neighbour.

  struct BegunTransfer {
    std::uint32_t neighbour;
    std::uint32_t label_hash;
  } transfers[kMaxNeighbours];

  /// These are signalled while the next phase begins its transfers.
  struct EndedTransfer {
    std::uint32_t neighbour;
    std::uint32_t slot;
    std::uint64_t signal;  ///< As in Signal::filled.
  } ended_transfers[kMaxNeighbours];

  // The instruction.
  Piece pieces[kMostStagedPlaces];
  std::uint32_t reduced_bytes;
  std::uint32_t next_instruction;
  std::uint32_t ended_phases;
  std::uint32_t instance;
  alignas(KernelParameters) std::byte parameters[sizeof(KernelParameters)];
};

/// `start` is the start of the table: that in the arguments, or its faster copy in shared memory.
template <class Block, class Entry>
GLOO_ROCM_DEVICE Entry table_entry(const PlanArguments& args, const std::uint64_t* start,
                                   std::uint32_t index) {
  struct {
    std::uint64_t at[kWordsOf<Entry>];
  } words;
  if (index + kWordsOf<Entry> <= PlanArguments::kInlineWords) [[likely]] {
    GLOO_ROCM_UNROLL
    for (unsigned i = 0; i < kWordsOf<Entry>; ++i) words.at[i] = start[index + i];
  } else {
    GLOO_ROCM_UNROLL
    for (unsigned i = 0; i < kWordsOf<Entry>; ++i)
      words.at[i] = Block::read(args.far_table + index + i);
  }
  return reinterpret<Entry>(words);
}

}  // namespace gloo_rocm
