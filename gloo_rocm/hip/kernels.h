// The GPU's reduction: what a launch is told, and what each of its threads does.
//
// A thread reduces 16 bytes of every source, or one of the elements at the ragged ends. Threads
// share nothing, so the size of a wave does not matter.
#pragma once

#include <cstddef>
#include <cstdint>
#include <span>

#include "gloo_rocm/hip/runtime.h"
#include "gloo_rocm/reduce/arithmetic.h"
#include "gloo_rocm/reduce/rules.h"

namespace gloo_rocm {

/// The most that a thread loads at once.
struct alignas(16) Chunk {
  std::uint32_t words[4];
};

/// A kernel's argument.
struct Combination {
  /// This many sources travel in the argument. More need a table in device memory.
  static constexpr int kInlineSources = 16;

  /// `device_table` holds a copy of `all` if those are more than kInlineSources.
  Combination(std::byte* to, std::span<const std::byte* const> all, std::size_t size, DataType type,
              Scaling scaling, const std::byte* const* device_table = nullptr)
      : target(to),
        table(device_table),
        given{scaling, float8_format_of(type)},
        element_bytes(static_cast<unsigned>(size_of(type))),
        count(static_cast<int>(all.size())) {
    const auto phase = [](const std::byte* address) {
      return reinterpret_cast<std::uintptr_t>(address) % sizeof(Chunk);
    };
    // Chunks need every operand to reach a 16-byte boundary at the same element.
    bool can_chunk = phase(target) % size_of(type) == 0;
    for (int i = 0; i < count; ++i) {
      if (i < kInlineSources) sources[i] = all[i];
      can_chunk = can_chunk && phase(all[i]) == phase(target);
    }
    head = (sizeof(Chunk) - phase(target)) % sizeof(Chunk);
    if (can_chunk && size > head) chunks = (size - head) / sizeof(Chunk);
    threads = chunks + (size - chunks * sizeof(Chunk)) / size_of(type);
  }

  GLOO_ROCM_KERNEL_INLINE const std::byte* operator[](int i) const {
    const std::byte* source = sources[i % kInlineSources];
    if (i >= kInlineSources) source = table[i];
    return source;
  }

  std::byte* target;
  const std::byte* sources[kInlineSources] = {};
  const std::byte* const* table;
  std::size_t head = 0;  ///< The bytes before the first chunk.
  std::size_t chunks = 0;
  std::size_t threads = 0;
  KernelParameters given;
  unsigned element_bytes;
  int count;
};

/// Queues a combination of at least one element and at most 2 GiB per source. The pair of type
/// and operator must have a kernel: it is defined, and not `custom`.
hipError_t launch(const Combination& combination, DataType type, ReduceOp op, hipStream_t stream);

#if defined(__HIP_DEVICE_COMPILE__)
// Told that memory is global, the compiler spares the address checks of a flat access.
using Words = std::uint32_t __attribute__((ext_vector_type(4)));
using GlobalWords = __attribute__((address_space(1))) Words;
GLOO_ROCM_KERNEL_INLINE Chunk load_chunk(const std::byte* from) {
  const Words words = *reinterpret_cast<const GlobalWords*>(reinterpret_cast<std::uintptr_t>(from));
  return reinterpret<Chunk>(words);
}
GLOO_ROCM_KERNEL_INLINE void store_chunk(std::byte* to, const Chunk& chunk) {
  *reinterpret_cast<GlobalWords*>(reinterpret_cast<std::uintptr_t>(to)) = reinterpret<Words>(chunk);
}
#elif defined(__CUDA_ARCH__)
GLOO_ROCM_KERNEL_INLINE Chunk load_chunk(const std::byte* from) {
  return reinterpret<Chunk>(__ldcg(reinterpret_cast<const uint4*>(from)));
}
GLOO_ROCM_KERNEL_INLINE void store_chunk(std::byte* to, const Chunk& chunk) {
  __stcg(reinterpret_cast<uint4*>(to), reinterpret<uint4>(chunk));
}
#else
GLOO_ROCM_KERNEL_INLINE Chunk load_chunk(const std::byte* from) {
  return load<Chunk>(from);
}
GLOO_ROCM_KERNEL_INLINE void store_chunk(std::byte* to, const Chunk& chunk) {
  store(to, chunk);
}
#endif

#if defined(__HIP_DEVICE_COMPILE__) || defined(__CUDA_ARCH__)
#define GLOO_ROCM_UNROLL \
  _Pragma("unroll")  // Arrays that are indexed by constants stay in registers.
#else
#define GLOO_ROCM_UNROLL
#endif

/// The reduction of one chunk of every source.
template <class T, ReduceOp op>
class ChunkReduction {
 public:
  GLOO_ROCM_KERNEL_INLINE static void run(const Combination& job, std::size_t offset) {
    ChunkReduction self;
    self.take_batch</*is_first=*/true>(job, 0, offset);
    for (int first = kBatch; first < job.count; first += kBatch) {
      self.take_batch</*is_first=*/false>(job, first, offset);
    }
    Elements results = {};
    GLOO_ROCM_UNROLL
    for (int e = 0; e < kElements; ++e) results.at[e] = self.totals_[e].result(job.given);
    store_chunk(job.target + offset, reinterpret<Chunk>(results));
  }

 private:
  static constexpr int kElements = sizeof(Chunk) / sizeof(T);

  // Memory is only kept busy if a thread asks for several chunks before it waits for the first.
  // For 8-bit floats the conversions set the pace, and a longer batch would only be more code.
  static constexpr int kBatch = std::is_same_v<T, AnyFloat8> ? 2 : 4;

  struct Elements {
    T at[kElements];
  };

  template <bool is_first>
  GLOO_ROCM_KERNEL_INLINE void take_batch(const Combination& job, int first, std::size_t offset) {
    Chunk batch[kBatch] = {};
    GLOO_ROCM_UNROLL
    for (int i = 0; i < kBatch; ++i) {
      if (i == 0 || first + i < job.count) batch[i] = load_chunk(job[first + i] + offset);
    }
    GLOO_ROCM_UNROLL
    for (int i = 0; i < kBatch; ++i) {
      if (i > 0 && first + i >= job.count) return;
      const auto elements = reinterpret<Elements>(batch[i]);
      GLOO_ROCM_UNROLL
      for (int e = 0; e < kElements; ++e) {
        if (is_first && i == 0) {
          totals_[e].start(elements.at[e], job.given);
        } else {
          totals_[e].add(elements.at[e], first + i, job.given);
        }
      }
    }
  }

  Accumulator<T, op> totals_[kElements] = {};
};

template <class T, ReduceOp op>
GLOO_ROCM_KERNEL_INLINE void run_thread(const Combination& job, std::size_t thread) {
  if (thread < job.chunks) {
    ChunkReduction<T, op>::run(job, job.head + thread * sizeof(Chunk));
  } else if (thread < job.threads) {
    std::size_t offset = (thread - job.chunks) * job.element_bytes;
    if (offset >= job.head) offset += job.chunks * sizeof(Chunk);
    // T may be a part of the element: half of a complex number, or a byte of an integer.
    const std::size_t end = offset + job.element_bytes;
    do {
      reduce_element<T, op>(job.target, job, job.count, offset, job.given);
      offset += sizeof(T);
    } while (offset < end);
  }
}

}  // namespace gloo_rocm
