// Which operators apply to which element types, and the numbers that some operators take.
#pragma once

#include <cstdint>

#include "gloo_rocm/types.h"

namespace gloo_rocm {

/// An average is the sum divided by `divisor`. A scaled sum multiplies each source by `factor` and
/// by 2 to the power of the source's exponent, sums, and then divides by `divisor`.
struct Scaling {
  int divisor = 1;  ///< With integers it must be the number of sources.
  double factor = 1;

  /// The exponents of the first 32 sources, in 4 bits each. Later sources have 0.
  std::uint64_t low_exponents = 0;
  std::uint64_t high_exponents = 0;

  constexpr void set_exponent(int source, int exponent) {
    (source < 16 ? low_exponents : high_exponents) |= std::uint64_t(exponent) << (source % 16 * 4);
  }
};

/// Whether the type is a float of 8 or 16 bits, which is combined as a float32.
constexpr bool is_narrow_float(DataType type) {
  switch (type) {
    case DataType::float8_e4m3:
    case DataType::float8_e5m2:
    case DataType::float8_e4m3_fnuz:
    case DataType::float8_e5m2_fnuz:
    case DataType::float16:
    case DataType::bfloat16: return true;
    default: return false;
  }
}

constexpr bool is_complex(DataType type) {
  return type == DataType::complex64 || type == DataType::complex128;
}

/// Whether the type is real floating-point or complex.
constexpr bool is_floating(DataType type) {
  return is_narrow_float(type) || type == DataType::float32 || type == DataType::float64 ||
         is_complex(type);
}

/// Null if the operator applies to the type, or else a clause that says why it does not.
constexpr const char* why_undefined(DataType type, ReduceOp op) {
  switch (op) {
    case ReduceOp::min:
    case ReduceOp::max: return is_complex(type) ? "complex numbers have no order" : nullptr;
    case ReduceOp::average:
      return type == DataType::boolean ? "truth values cannot be divided" : nullptr;
    case ReduceOp::bit_and:
    case ReduceOp::bit_or:
    case ReduceOp::bit_xor:
      return is_floating(type) ? "bitwise operators take only integers and bool" : nullptr;
    case ReduceOp::scaled_sum:
      return is_floating(type) ? nullptr : "only floating-point and complex numbers can be scaled";
    case ReduceOp::sum:
    case ReduceOp::product:
    case ReduceOp::custom: break;
  }
  return nullptr;
}

}  // namespace gloo_rocm
