// One thread of the kernel that multiplies a rank's input by the rank's own factor, before an
// enqueued sum. A thread handles 16 bytes of one share.
#pragma once

#include <cstddef>
#include <cstdint>
#include <type_traits>

#include "gloo_rocm/core/premultiply_arguments.h"
#include "gloo_rocm/hip/block_kernels.h"

namespace gloo_rocm {

/// The kernel has an instance for each product of integers or real numbers.
template <class T, ReduceOp op>
inline constexpr bool kCanPremultiply =
    op == ReduceOp::product && !std::is_same_v<T, Complex<float>> &&
    !std::is_same_v<T, Complex<double>>;

inline std::size_t premultiply_threads(const PremultiplyArguments& args) {
  return (args.bytes + sizeof(Pack) - 1) / sizeof(Pack);
}

template <class Block, class T>
GLOO_ROCM_DEVICE void premultiply(const PremultiplyArguments& args, unsigned share,
                                  std::size_t thread) {
  const std::size_t offset = thread * sizeof(Pack);
  // A replay may come after the target has been freed. The kernel that follows fails in that case.
  if (offset >= args.bytes || Block::read(&Block::reach(args.state)->has_failed) != 0) return;
  const std::size_t bytes = args.bytes - offset < sizeof(Pack) ? args.bytes - offset : sizeof(Pack);
  const std::byte* from = Block::reach(args.source + share * args.source_stride + offset, bytes);
  std::byte* to = Block::reach(args.target + share * args.target_stride + offset, bytes);

  const std::uint64_t bits = args.factor;
  const auto* on_device = static_cast<const std::byte*>(args.factor_on_device);
  const T factor =
      on_device != nullptr ? load<T>(Block::reach(on_device, sizeof(T))) : load<T>(&bits);
  const KernelParameters parameters{{}, args.format};
  const auto times_factor = [&](T element) {
    Accumulator<T, ReduceOp::product> product;
    product.start(element, parameters);
    product.add(factor, 1, parameters);
    return product.result(parameters);
  };

  if (bytes == sizeof(Pack) && misalignment_of(from) == 0 && misalignment_of(to) == 0) {
    struct Elements {
      T at[sizeof(Pack) / sizeof(T)];
    };
    auto elements = reinterpret<Elements>(load_pack(from));
    GLOO_ROCM_UNROLL
    for (T& element : elements.at) element = times_factor(element);
    return store_pack(to, reinterpret<Pack>(elements));
  }
  GLOO_ROCM_KEEP_LOOP
  for (unsigned i = 0; i < bytes; i += sizeof(T)) store(to + i, times_factor(load<T>(from + i)));
}

}  // namespace gloo_rocm
