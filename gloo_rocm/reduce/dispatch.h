// From a type and an operator known at run time to the kernel instance that serves them.
#pragma once

#include <cstdint>
#include <type_traits>

#include "gloo_rocm/types.h"

namespace gloo_rocm {

/// Signed sums and products wrap, which makes them the unsigned ones.
template <class T, bool = std::is_integral_v<T>>
struct Wrapping : std::type_identity<T> {};
template <class T>
struct Wrapping<T, true> : std::make_unsigned<T> {};

template <class Kernels, class T>
auto find_instance(ReduceOp op) {
  using Unsigned = typename Wrapping<T>::type;
  switch (op) {
    case ReduceOp::sum: return Kernels::template instance<Unsigned, ReduceOp::sum>();
    case ReduceOp::product: return Kernels::template instance<Unsigned, ReduceOp::product>();
    case ReduceOp::min: return Kernels::template instance<T, ReduceOp::min>();
    case ReduceOp::max: return Kernels::template instance<T, ReduceOp::max>();
    case ReduceOp::average: return Kernels::template instance<T, ReduceOp::average>();
    default: return decltype(Kernels::template instance<T, ReduceOp::min>()){};
  }
}

/// Returns `Kernels::instance<T, op>()`. Both arguments must be enumerators.
template <class Kernels>
auto find_instance(DataType type, ReduceOp op) {
  switch (type) {
    case DataType::int8: return find_instance<Kernels, std::int8_t>(op);
    case DataType::uint8: return find_instance<Kernels, std::uint8_t>(op);
    case DataType::int16: return find_instance<Kernels, std::int16_t>(op);
    case DataType::uint16: return find_instance<Kernels, std::uint16_t>(op);
    case DataType::int32: return find_instance<Kernels, std::int32_t>(op);
    case DataType::uint32: return find_instance<Kernels, std::uint32_t>(op);
    case DataType::int64: return find_instance<Kernels, std::int64_t>(op);
    case DataType::uint64: return find_instance<Kernels, std::uint64_t>(op);
    case DataType::float16: return find_instance<Kernels, Float16>(op);
    case DataType::bfloat16: return find_instance<Kernels, BFloat16>(op);
    case DataType::float32: return find_instance<Kernels, float>(op);
    case DataType::float64: return find_instance<Kernels, double>(op);
    default: return decltype(find_instance<Kernels, double>(op)){};
  }
}

}  // namespace gloo_rocm
