// From a type and an operator known at run time to the kernel instance that serves them. Pairs that
// do the same to the same bytes share an instance, since each instance is compiled for many
// processors.
#pragma once

#include <cstdint>
#include <type_traits>

#include "gloo_rocm/reduce/arithmetic.h"
#include "gloo_rocm/reduce/rules.h"
#include "gloo_rocm/types.h"

namespace gloo_rocm {

/// `Kernels::instance<T, op>()` gives a pointer for the kernel that applies `op` to elements T.
template <class Kernels>
class Dispatch {
 public:
  using Instance = decltype(Kernels::template instance<float, ReduceOp::sum>());

  /// Null for `custom` and for a pair that is undefined. The instance's T may be only a part of an
  /// element of `type`.
  static constexpr Instance find(DataType type, ReduceOp op) {
    if (op == ReduceOp::custom || why_undefined(type, op) != nullptr) return {};
    switch (type) {
      case DataType::int8: return for_integer<std::int8_t>(op);
      case DataType::uint8: return for_integer<std::uint8_t>(op);
      case DataType::int16: return for_integer<std::int16_t>(op);
      case DataType::uint16: return for_integer<std::uint16_t>(op);
      case DataType::int32: return for_integer<std::int32_t>(op);
      case DataType::uint32: return for_integer<std::uint32_t>(op);
      case DataType::int64: return for_integer<std::int64_t>(op);
      case DataType::uint64: return for_integer<std::uint64_t>(op);
      case DataType::float16: return for_real<Float16>(op);
      case DataType::bfloat16: return for_real<BFloat16>(op);
      case DataType::float32: return for_real<float>(op);
      case DataType::float64: return for_real<double>(op);
      case DataType::boolean: return for_bool(op);
      case DataType::complex64: return for_complex<float>(op);
      case DataType::complex128: return for_complex<double>(op);
      case DataType::float8_e4m3: return for_real<Float8E4M3>(op);
      case DataType::float8_e5m2: return for_real<Float8E5M2>(op);
      case DataType::float8_e4m3_fnuz: return for_real<Float8E4M3Fnuz>(op);
      case DataType::float8_e5m2_fnuz: return for_real<Float8E5M2Fnuz>(op);
    }
    return {};
  }

 private:
  template <class T, ReduceOp op>
  static constexpr Instance instance() {
    return Kernels::template instance<T, op>();
  }

  template <class T>
  static constexpr Instance for_integer(ReduceOp op) {
    // Signed sums and products wrap, so the unsigned kernels serve them.
    using Unsigned = std::make_unsigned_t<T>;
    switch (op) {
      case ReduceOp::sum: return instance<Unsigned, ReduceOp::sum>();
      case ReduceOp::product: return instance<Unsigned, ReduceOp::product>();
      case ReduceOp::min: return instance<T, ReduceOp::min>();
      case ReduceOp::max: return instance<T, ReduceOp::max>();
      case ReduceOp::average: return instance<T, ReduceOp::average>();
      case ReduceOp::bit_and: return instance<std::uint8_t, ReduceOp::bit_and>();
      case ReduceOp::bit_or: return instance<std::uint8_t, ReduceOp::bit_or>();
      case ReduceOp::bit_xor: return instance<std::uint8_t, ReduceOp::bit_xor>();
      default: return {};
    }
  }

  static constexpr Instance for_bool(ReduceOp op) {
    switch (op) {
      case ReduceOp::product:
      case ReduceOp::min:
      case ReduceOp::bit_and: return instance<BoolByte, ReduceOp::bit_and>();
      case ReduceOp::sum:
      case ReduceOp::max:
      case ReduceOp::bit_or: return instance<BoolByte, ReduceOp::bit_or>();
      case ReduceOp::bit_xor: return instance<BoolByte, ReduceOp::bit_xor>();
      default: return {};
    }
  }

  template <class T>
  static constexpr Instance for_real(ReduceOp op) {
    switch (op) {
      case ReduceOp::sum: return instance<T, ReduceOp::sum>();
      case ReduceOp::product: return instance<T, ReduceOp::product>();
      case ReduceOp::min: return instance<T, ReduceOp::min>();
      case ReduceOp::max: return instance<T, ReduceOp::max>();
      case ReduceOp::average: return instance<T, ReduceOp::average>();
      case ReduceOp::scaled_sum: return instance<T, ReduceOp::scaled_sum>();
      default: return {};
    }
  }

  // Only a product mixes the two parts.
  template <class Part>
  static constexpr Instance for_complex(ReduceOp op) {
    if (op == ReduceOp::product) return instance<Complex<Part>, ReduceOp::product>();
    return for_real<Part>(op);
  }
};

}  // namespace gloo_rocm
