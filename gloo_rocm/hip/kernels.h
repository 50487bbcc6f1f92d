// The GPU's reduction and its copy: what a launch is told, and what each of its threads does.
//
// A thread handles 16 bytes of every source, or one of the elements at the ragged ends. Threads
// share no data, so the size of a wave does not matter.
#pragma once

#include <algorithm>
#include <cstddef>
#include <cstdint>
#include <span>

#include "gloo_rocm/hip/cancellation.h"
#include "gloo_rocm/hip/runtime.h"
#include "gloo_rocm/reduce/arithmetic.h"
#include "gloo_rocm/reduce/rules.h"

namespace gloo_rocm {

/// The 16 bytes that a thread loads with one instruction.
struct alignas(16) Pack {
  std::uint32_t words[4];
};

/// How far an address lies past the start of a pack.
GLOO_ROCM_KERNEL_INLINE std::size_t misalignment_of(const std::byte* address) {
  return reinterpret_cast<std::uintptr_t>(address) % sizeof(Pack);
}

/// The one parameter of a reduction kernel.
struct KernelArguments {
  /// This many sources fit in this struct. More sources need a table in device memory.
  static constexpr int kInlineSources = 16;

  /// `device_table` holds a copy of `all` if there are more than kInlineSources sources.
  KernelArguments(const CancelToken& cancel_token, std::byte* to,
                  std::span<const std::byte* const> all, std::size_t size, DataType type,
                  Scaling scaling, const std::byte* const* device_table = nullptr)
      : token(cancel_token),
        target(to),
        table(device_table),
        parameters{scaling, float8_format_of(type)},
        element_bytes(static_cast<unsigned>(size_of(type))),
        count(static_cast<int>(all.size())) {
    // Packs need every operand to reach a 16-byte boundary at the same element.
    bool can_pack = misalignment_of(target) % size_of(type) == 0;
    for (int i = 0; i < count; ++i) {
      if (i < kInlineSources) sources[i] = all[i];
      can_pack = can_pack && misalignment_of(all[i]) == misalignment_of(target);
    }
    head = (sizeof(Pack) - misalignment_of(target)) % sizeof(Pack);
    if (can_pack && size > head) packs = (size - head) / sizeof(Pack);
    threads = packs + (size - packs * sizeof(Pack)) / size_of(type);
  }

  GLOO_ROCM_KERNEL_INLINE const std::byte* operator[](int i) const {
    const std::byte* source = sources[i % kInlineSources];
    if (i >= kInlineSources) source = table[i];
    return source;
  }

  CancelToken token;
  std::byte* target;
  const std::byte* sources[kInlineSources] = {};
  const std::byte* const* table;
  std::size_t head = 0;  ///< The bytes before the first pack.
  std::size_t packs = 0;
  std::size_t threads = 0;
  KernelParameters parameters;
  unsigned element_bytes;
  int count;
};

/// A copy between places that do not overlap. Both may have any alignment.
struct Copy {
  std::byte* to = nullptr;
  const std::byte* from = nullptr;
  std::size_t bytes = 0;

  /// The bytes before the target's first pack.
  GLOO_ROCM_KERNEL_INLINE std::size_t head() const {
    return (sizeof(Pack) - misalignment_of(to)) % sizeof(Pack);
  }
  GLOO_ROCM_KERNEL_INLINE std::size_t packs() const {
    return bytes > head() ? (bytes - head()) / sizeof(Pack) : 0;
  }
  GLOO_ROCM_KERNEL_INLINE std::size_t threads() const {
    return packs() + (bytes - packs() * sizeof(Pack));
  }
};

/// The one parameter of the copy kernel. It makes all its copies at once, which keeps the links to
/// all peers busy.
struct CopyArguments {
  static constexpr unsigned kMostCopies = 16;

  CopyArguments(const CancelToken& cancel_token, std::span<const Copy> all)
      : token(cancel_token), count(static_cast<unsigned>(all.size())) {
    std::copy(all.begin(), all.end(), copies);
  }

  CancelToken token;
  Copy copies[kMostCopies];
  unsigned count;
};

/// Hands the kernels to the runtime. Call it before launch(), and only after require_kernels().
void register_kernels();

/// Loads all kernels onto the current GPU, or as many as it can. This may wait for the whole GPU.
void load_kernels();

/// Queues a reduction of at least one element and at most 2 GiB per source. The pair of type
/// and operator must be defined, and the operator must not be `custom`.
hipError_t launch(const KernelArguments& arguments, DataType type, ReduceOp op, hipStream_t stream);

/// Queues 1 to kMostCopies copies, of 1 byte to 2 GiB each.
hipError_t launch(const CopyArguments& arguments, hipStream_t stream);

/// The kernels of enqueued calls, in plan_kernel.h, message_kernel.h and premultiply_kernel.h.
struct PlanArguments;
struct MessageArguments;
struct BatchArguments;
struct PremultiplyArguments;
hipError_t launch(const PlanArguments& arguments, unsigned channels, hipStream_t stream);
hipError_t launch(const MessageArguments& arguments, hipStream_t stream);
hipError_t launch(const BatchArguments& arguments, hipStream_t stream);
hipError_t launch(const PremultiplyArguments& arguments, hipStream_t stream);

#if defined(__HIP_DEVICE_COMPILE__)
// Told that memory is global, the compiler omits the address checks of a flat access.
using Words = std::uint32_t __attribute__((ext_vector_type(4)));
using GlobalWords = __attribute__((address_space(1))) Words;
GLOO_ROCM_KERNEL_INLINE Pack load_pack(const std::byte* from) {
  const Words words = *reinterpret_cast<const GlobalWords*>(reinterpret_cast<std::uintptr_t>(from));
  return reinterpret<Pack>(words);
}
GLOO_ROCM_KERNEL_INLINE void store_pack(std::byte* to, const Pack& pack) {
  *reinterpret_cast<GlobalWords*>(reinterpret_cast<std::uintptr_t>(to)) = reinterpret<Words>(pack);
}
#elif defined(__CUDA_ARCH__)
GLOO_ROCM_KERNEL_INLINE Pack load_pack(const std::byte* from) {
  return reinterpret<Pack>(__ldcg(reinterpret_cast<const uint4*>(from)));
}
GLOO_ROCM_KERNEL_INLINE void store_pack(std::byte* to, const Pack& pack) {
  __stcg(reinterpret_cast<uint4*>(to), reinterpret<uint4>(pack));
}
#else
GLOO_ROCM_KERNEL_INLINE Pack load_pack(const std::byte* from) {
  return load<Pack>(from);
}
GLOO_ROCM_KERNEL_INLINE void store_pack(std::byte* to, const Pack& pack) {
  store(to, pack);
}
#endif

#if defined(__HIP_DEVICE_COMPILE__) || defined(__CUDA_ARCH__)
#define GLOO_ROCM_UNROLL \
  _Pragma("unroll")  // Arrays that are indexed by constants stay in registers.
#else
#define GLOO_ROCM_UNROLL
#endif

/// The reduction of one pack of every source.
template <class T, ReduceOp op>
class PackReduction {
 public:
  GLOO_ROCM_KERNEL_INLINE static void run(const KernelArguments& args, std::size_t offset) {
    PackReduction self;
    self.take_batch</*is_first=*/true>(args, 0, offset);
    for (int first = kBatch; first < args.count; first += kBatch) {
      self.take_batch</*is_first=*/false>(args, first, offset);
    }
    Elements results = {};
    GLOO_ROCM_UNROLL
    for (int e = 0; e < kElements; ++e) results.at[e] = self.totals_[e].result(args.parameters);
    store_pack(args.target + offset, reinterpret<Pack>(results));
  }

 private:
  static constexpr int kElements = sizeof(Pack) / sizeof(T);

  // Memory is only kept busy if a thread asks for several packs before it waits for the first.
  // For 8-bit floats the conversions limit the speed, so a longer batch would only add code.
  static constexpr int kBatch = std::is_same_v<T, AnyFloat8> ? 2 : 4;

  struct Elements {
    T at[kElements];
  };

  template <bool is_first>
  GLOO_ROCM_KERNEL_INLINE void take_batch(const KernelArguments& args, int first,
                                          std::size_t offset) {
    Pack batch[kBatch] = {};
    GLOO_ROCM_UNROLL
    for (int i = 0; i < kBatch; ++i) {
      if (i == 0 || first + i < args.count) batch[i] = load_pack(args[first + i] + offset);
    }
    GLOO_ROCM_UNROLL
    for (int i = 0; i < kBatch; ++i) {
      if (i > 0 && first + i >= args.count) return;
      const auto elements = reinterpret<Elements>(batch[i]);
      GLOO_ROCM_UNROLL
      for (int e = 0; e < kElements; ++e) {
        if (is_first && i == 0) {
          totals_[e].start(elements.at[e], args.parameters);
        } else {
          totals_[e].add(elements.at[e], first + i, args.parameters);
        }
      }
    }
  }

  Accumulator<T, op> totals_[kElements] = {};
};

template <class T, ReduceOp op>
GLOO_ROCM_KERNEL_INLINE void run_thread(const KernelArguments& args, std::size_t thread) {
  if (thread < args.packs) {
    PackReduction<T, op>::run(args, args.head + thread * sizeof(Pack));
  } else if (thread < args.threads) {
    std::size_t offset = (thread - args.packs) * args.element_bytes;
    if (offset >= args.head) offset += args.packs * sizeof(Pack);
    // T may be a part of the element: half of a complex number, or a byte of an integer.
    const std::size_t end = offset + args.element_bytes;
    do {
      reduce_element<T, op>(args.target, args, args.count, offset, args.parameters);
      offset += sizeof(T);
    } while (offset < end);
  }
}

GLOO_ROCM_KERNEL_INLINE void run_thread(const Copy& copy, std::size_t thread) {
  if (thread < copy.packs()) {
    const std::size_t offset = copy.head() + thread * sizeof(Pack);
    const std::byte* from = copy.from + offset;
    store_pack(copy.to + offset, misalignment_of(from) == 0 ? load_pack(from) : load<Pack>(from));
  } else if (thread < copy.threads()) {
    std::size_t offset = thread - copy.packs();
    if (offset >= copy.head()) offset += copy.packs() * sizeof(Pack);
    copy.to[offset] = copy.from[offset];
  }
}

}  // namespace gloo_rocm
