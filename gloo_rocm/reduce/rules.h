// Which operators apply to which element types, and the numbers that some operators take.
#pragma once

#include "gloo_rocm/types.h"

namespace gloo_rocm {

/// Each operator reads only its own field.
struct Scaling {
  int divisor = 1;    ///< For average. With integers it must be the number of sources.
  double factor = 1;  ///< For scaled_sum.
};

constexpr bool is_complex(DataType type) {
  return type == DataType::complex64 || type == DataType::complex128;
}

/// Whether the type is real floating-point or complex.
constexpr bool is_floating(DataType type) {
  switch (type) {
    case DataType::float8_e4m3:
    case DataType::float8_e5m2:
    case DataType::float8_e4m3_fnuz:
    case DataType::float8_e5m2_fnuz:
    case DataType::float16:
    case DataType::bfloat16:
    case DataType::float32:
    case DataType::float64: return true;
    default: return is_complex(type);
  }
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
