// The C++ type behind each DataType, for code that makes or combines elements one at a time.
#pragma once

#include <complex>
#include <concepts>
#include <cstdint>
#include <type_traits>

#include "gloo_rocm/error.h"
#include "gloo_rocm/types.h"

namespace gloo_rocm::bench {

__extension__ using Int128 = __int128;

template <class T>
concept ComplexNumber = requires(T number) { number.imag(); };

/// The type in which elements are combined.
template <class T>
using Widened =
    std::conditional_t<std::integral<T>, Int128,
                       std::conditional_t<std::same_as<T, double> || ComplexNumber<T>, T, float>>;

/// Returns `visit(T{})`.
template <class Visitor>
auto with_type(DataType type, Visitor visit) {
  switch (type) {
    case DataType::int8: return visit(std::int8_t{});
    case DataType::uint8: return visit(std::uint8_t{});
    case DataType::int16: return visit(std::int16_t{});
    case DataType::uint16: return visit(std::uint16_t{});
    case DataType::int32: return visit(std::int32_t{});
    case DataType::uint32: return visit(std::uint32_t{});
    case DataType::int64: return visit(std::int64_t{});
    case DataType::uint64: return visit(std::uint64_t{});
    case DataType::float16: return visit(Float16{});
    case DataType::bfloat16: return visit(BFloat16{});
    case DataType::float32: return visit(float{});
    case DataType::float64: return visit(double{});
    case DataType::boolean: return visit(bool{});
    case DataType::complex64: return visit(std::complex<float>{});
    case DataType::complex128: return visit(std::complex<double>{});
    case DataType::float8_e4m3: return visit(Float8E4M3{});
    case DataType::float8_e5m2: return visit(Float8E5M2{});
    case DataType::float8_e4m3_fnuz: return visit(Float8E4M3Fnuz{});
    case DataType::float8_e5m2_fnuz: return visit(Float8E5M2Fnuz{});
  }
  throw InvalidArgument("unknown element type");
}

}  // namespace gloo_rocm::bench
