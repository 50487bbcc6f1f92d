// The loops in which all threads of one block copy, reduce or fill a piece of memory.
//
// Memory is only kept busy if each thread asks for several packs before it waits for the first. So
// the loops treat all their operands as one sequence of packs, and load it in batches.
#pragma once

#include <cstddef>
#include <cstdint>

#include "gloo_rocm/core/plan_table.h"
#include "gloo_rocm/hip/kernels.h"
#include "gloo_rocm/reduce/instances.h"

#if defined(__HIP__) || defined(__CUDACC__)
#define GLOO_ROCM_DEVICE __device__ inline __attribute__((always_inline))
#define GLOO_ROCM_KEEP_LOOP _Pragma("unroll 1")
#else
#define GLOO_ROCM_DEVICE inline
#define GLOO_ROCM_KEEP_LOOP
#endif

namespace gloo_rocm {

/// A stretch of memory of less than 2 GiB. It has no initializers, so that it can be __shared__.
struct alignas(16) Piece {
  std::byte* data;
  std::uint32_t bytes;
};

template <class Word>
GLOO_ROCM_DEVICE Word load_word(const std::byte* from) {
  if constexpr (std::is_same_v<Word, Pack>) {
    return load_pack(from);
  } else {
    return load<Word>(__builtin_assume_aligned(from, sizeof(Word)));
  }
}

template <class Word>
GLOO_ROCM_DEVICE void store_word(std::byte* to, const Word& word) {
  if constexpr (std::is_same_v<Word, Pack>) {
    store_pack(to, word);
  } else {
    store(__builtin_assume_aligned(to, sizeof(Word)), word);
  }
}

/// The bytes to copy between a target and its source, which may be the same memory.
GLOO_ROCM_DEVICE unsigned bytes_to_copy(Piece to, Piece from) {
  return to.data == from.data ? 0 : to.bytes < from.bytes ? to.bytes : from.bytes;
}

/// A thread's next word among pairs of pieces.
struct CopyPosition {
  unsigned pair;
  unsigned offset;
};

/// Loads up to `kWords` words before it stores the first, and returns the position after them.
template <class Block, class Word, unsigned kWords>
GLOO_ROCM_DEVICE CopyPosition copy_batch(const Piece* pairs, unsigned count, unsigned longest,
                                         CopyPosition at) {
  constexpr unsigned kWordBytes = sizeof(Word);
  const Piece to = pairs[at.pair];
  const Piece from = pairs[at.pair + 1];
  std::byte* target = nullptr;
  Word word{};
  if (at.offset + kWordBytes <= bytes_to_copy(to, from)) {
    word = load_word<Word>(from.data + at.offset);
    target = to.data + at.offset;
  }
  at.pair = at.pair + 2 == count ? 0 : at.pair + 2;
  if (at.pair == 0) at.offset += Block::kThreads * kWordBytes;
  if constexpr (kWords > 1) {
    if (at.offset < longest) at = copy_batch<Block, Word, kWords - 1>(pairs, count, longest, at);
  }
  if (target != nullptr) store_word(target, word);
  return at;
}

/// Copies the whole words of each pair. The threads serve all pairs at once, and so all neighbours.
template <class Block, class Word>
GLOO_ROCM_DEVICE void copy_words(const Piece* pairs, unsigned count, unsigned longest) {
  constexpr unsigned kWordsPerBatch = 7;  // More would not fit the registers.
  GLOO_ROCM_KEEP_LOOP
  for (CopyPosition at{0, Block::thread() * unsigned{sizeof(Word)}}; at.offset < longest;)
    at = copy_batch<Block, Word, kWordsPerBatch>(pairs, count, longest, at);
}

/// `pairs` has `count` pieces: a target, its source, the next target and so on. None is longer than
/// `longest`.
template <class Block>
GLOO_ROCM_DEVICE void copy_pieces(const Piece* pairs, unsigned count, unsigned longest,
                                  Alignment alignment) {
  if (alignment.of_addresses < 4) return copy_words<Block, std::uint8_t>(pairs, count, longest);
  const unsigned word = alignment.of_addresses == sizeof(Pack) ? sizeof(Pack) : 4;
  word == 4 ? copy_words<Block, std::uint32_t>(pairs, count, longest)
            : copy_words<Block, Pack>(pairs, count, longest);
  if (alignment.of_sizes >= word) return;
  GLOO_ROCM_KEEP_LOOP
  for (unsigned i = Block::thread(); i < count / 2 * sizeof(Pack); i += Block::kThreads) {
    const Piece* pair = pairs + i / sizeof(Pack) * 2;
    const unsigned bytes = bytes_to_copy(pair[0], pair[1]);
    const unsigned offset = (bytes & -word) + i % sizeof(Pack);
    if (offset < bytes) pair[0].data[offset] = pair[1].data[offset];
  }
}

/// `piece` must start at an element of the type whose poison `pattern` repeats.
template <class Block>
GLOO_ROCM_DEVICE void fill_piece(Piece piece, std::uint64_t pattern) {
  GLOO_ROCM_KEEP_LOOP
  for (unsigned i = Block::thread(); i < piece.bytes; i += Block::kThreads)
    piece.data[i] = static_cast<std::byte>(pattern >> i % 8 * 8);
}

/// The operands of one reduction.
struct PieceReduction {
  const Piece* staged;         ///< The target, and then the first sources.
  std::byte* const* unstaged;  ///< The sources beyond kMostStagedPlaces.
  unsigned sources;
  unsigned bytes;
  unsigned packed_bytes;  ///< What is reduced in packs; 0 unless all are aligned and staged.
  const KernelParameters& parameters;

  GLOO_ROCM_KERNEL_INLINE const std::byte* operator[](unsigned source) const {
    if (1 + source < kMostStagedPlaces) return staged[1 + source].data;
    return unstaged[1 + source - kMostStagedPlaces];
  }
};

template <class Block, class T, ReduceOp op>
GLOO_ROCM_DEVICE void reduce_pieces(const PieceReduction& work) {
  constexpr unsigned kElements = sizeof(Pack) / sizeof(T);
  constexpr unsigned kLoadsPerBatch = sizeof(T) == 1 ? 4 : 6;  // Bytes need more accumulators.
  constexpr unsigned kStride = Block::kThreads * sizeof(Pack);
  struct Elements {
    T at[kElements];
  };

  Accumulator<T, op> totals[kElements] = {};
  unsigned offset = Block::thread() * sizeof(Pack);
  unsigned source = 0;
  while (offset < work.packed_bytes) {
    Pack batch[kLoadsPerBatch] = {};
    unsigned next_offset = offset;
    unsigned next_source = source;
    GLOO_ROCM_UNROLL
    for (Pack& pack : batch) {
      if (next_offset < work.packed_bytes)
        pack = load_pack(work.staged[1 + next_source].data + next_offset);
      next_source = next_source + 1 == work.sources ? 0 : next_source + 1;
      if (next_source == 0) next_offset += kStride;
    }
    // One kernel holds this code for every instance, so the batch moves up through one copy of it.
    GLOO_ROCM_KEEP_LOOP
    for (unsigned left = kLoadsPerBatch; left > 0; --left) {
      auto elements = reinterpret<Elements>(batch[0]);
      GLOO_ROCM_UNROLL
      for (unsigned i = 1; i < kLoadsPerBatch; ++i) batch[i - 1] = batch[i];
      if (source == 0) {
        GLOO_ROCM_UNROLL
        for (unsigned e = 0; e < kElements; ++e) totals[e].start(elements.at[e], work.parameters);
      } else {
        GLOO_ROCM_UNROLL
        for (unsigned e = 0; e < kElements; ++e)
          totals[e].add(elements.at[e], static_cast<int>(source), work.parameters);
      }
      if (++source < work.sources) continue;
      GLOO_ROCM_UNROLL
      for (unsigned e = 0; e < kElements; ++e) elements.at[e] = totals[e].result(work.parameters);
      store_pack(work.staged[0].data + offset, reinterpret<Pack>(elements));
      source = 0;
      offset += kStride;
      if (offset >= work.packed_bytes) break;
    }
  }

  GLOO_ROCM_KEEP_LOOP
  for (offset = work.packed_bytes + Block::thread() * unsigned{sizeof(T)}; offset < work.bytes;
       offset += Block::kThreads * sizeof(T)) {
    Accumulator<T, op> total;
    total.start(load<T>(work[0] + offset), work.parameters);
    GLOO_ROCM_KEEP_LOOP
    for (source = 1; source < work.sources; ++source)
      total.add(load<T>(work[source] + offset), static_cast<int>(source), work.parameters);
    store(work.staged[0].data + offset, total.result(work.parameters));
  }
}

/// Runs the instance with this `number`, which it finds by bisection of the list of instances.
template <class Block, unsigned first = 0, unsigned end = kInstances>
GLOO_ROCM_DEVICE void reduce_pieces(unsigned number, const PieceReduction& work) {
  if constexpr (first + 1 == end) {
    using Chosen = Instance<kInstanceAt<first>>;
    reduce_pieces<Block, typename Chosen::Element, Chosen::kOp>(work);
  } else if (constexpr unsigned kMiddle = (first + end) / 2; number < kInstanceAt<kMiddle>) {
    reduce_pieces<Block, first, kMiddle>(number, work);
  } else {
    reduce_pieces<Block, kMiddle, end>(number, work);
  }
}

}  // namespace gloo_rocm
