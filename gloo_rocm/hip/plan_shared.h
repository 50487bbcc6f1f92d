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
  std::uint32_t has_failed;
  ChannelPosition next;     ///< After the phase.
  ChannelPosition current;  ///< Before the phase.
  std::uint32_t phases;     ///< The phases that this kernel has begun.

  struct Neighbour {
    std::byte* window;
    NeighbourGates* gates;
    QueueState::Counts counts;
    std::uint32_t acked;  ///< As it was when last read.
  } neighbours[kMaxNeighbours];

  // The phase.
  struct Phase {
    std::uint32_t start;  ///< The index of the word after the header.
    std::uint32_t end;
    std::uint32_t transfers;
    std::uint32_t puts;

    /// The proxy's count that the phase waits for, and the count that it then gives the proxy; or
    /// 0.
    std::uint32_t steps_moved;
    std::uint32_t steps_put;
  } phase;

  struct Slice {
    std::uint64_t offset;  ///< In the caller's buffers.
    std::uint32_t block_bytes;
    std::uint32_t piece_bytes;
    std::uint32_t start;  ///< Of this channel's piece within a block.
    std::uint32_t bytes;  ///< Of that piece, in a whole block.
    std::uint32_t lane;
  } slice;

  struct BegunTransfer {
    static constexpr std::uint32_t kSkipped = UINT32_MAX;

    std::uint32_t neighbour;
    std::uint32_t label_hash;
  } transfers[kMaxNeighbours];

  // The instruction.
  Piece pieces[kMostStagedPlaces];
  std::uint32_t reduced_bytes;
  std::uint32_t instance;
  alignas(KernelParameters) std::byte parameters[sizeof(KernelParameters)];
};

template <class Block, class Entry>
GLOO_ROCM_DEVICE Entry table_entry(const PlanArguments& args, const PlanShared& shared,
                                   std::uint32_t index) {
  struct {
    std::uint64_t at[kWordsOf<Entry>];
  } words;
  if (index + kWordsOf<Entry> <= PlanArguments::kInlineWords) [[likely]] {
    GLOO_ROCM_UNROLL
    for (unsigned i = 0; i < kWordsOf<Entry>; ++i) words.at[i] = shared.table[index + i];
  } else {
    GLOO_ROCM_UNROLL
    for (unsigned i = 0; i < kWordsOf<Entry>; ++i)
      words.at[i] = Block::read(args.far_table + index + i);
  }
  return reinterpret<Entry>(words);
}

}  // namespace gloo_rocm
