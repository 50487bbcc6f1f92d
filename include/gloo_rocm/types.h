// Element types and reduction operators. Enumerators keep their values from release to release.
#pragma once

#include <concepts>
#include <cstddef>
#include <cstdint>
#include <string_view>
#include <type_traits>

#include "gloo_rocm/export.h"
#include "gloo_rocm/float16.h"
#include "gloo_rocm/float8.h"

namespace gloo_rocm {

/// The type of a buffer's elements.
enum class DataType : std::uint8_t {
  int8,
  uint8,
  int16,
  uint16,
  int32,
  uint32,
  int64,
  uint64,
  float16,
  bfloat16,
  float32,
  float64,
  boolean,           ///< One byte. Any but zero is true; a reduction gives 0 or 1.
  complex64,         ///< Two float32: the real part, then the imaginary part.
  complex128,        ///< Two float64.
  float8_e4m3,       ///< OCP's E4M3, which PyTorch calls float8_e4m3fn.
  float8_e5m2,       ///< OCP's E5M2.
  float8_e4m3_fnuz,  ///< E4M3 as gfx942 has it: another bias, and no -0.
  float8_e5m2_fnuz,  ///< E5M2 as gfx942 has it: another bias, no -0 and no infinity.
};

/// How a reduction combines the ranks' elements. docs/arithmetic.md gives the exact rules.
enum class ReduceOp : std::uint8_t {
  sum,         ///< Integers wrap.
  product,     ///< Integers wrap.
  min,         ///< NaN if any input is NaN.
  max,         ///< NaN if any input is NaN.
  average,     ///< Divides before the last rounding. Integers give the exact mean, toward zero.
  bit_and,     ///< For integers and bool.
  bit_or,      ///< For integers and bool.
  bit_xor,     ///< For integers and bool.
  scaled_sum,  ///< Multiplies each input by a factor, then sums. For floating-point and complex.
  custom,      ///< A function of the caller's.
};

/// The enumerator's name, or "unknown" for a value that is no enumerator.
GLOO_ROCM_API std::string_view to_string(DataType type) noexcept;
GLOO_ROCM_API std::string_view to_string(ReduceOp op) noexcept;

/// The bytes in one element, or 0 for a value that is no enumerator.
constexpr std::size_t size_of(DataType type) noexcept {
  switch (type) {
    case DataType::boolean:
    case DataType::float8_e4m3:
    case DataType::float8_e5m2:
    case DataType::float8_e4m3_fnuz:
    case DataType::float8_e5m2_fnuz:
    case DataType::int8:
    case DataType::uint8: return 1;
    case DataType::int16:
    case DataType::uint16:
    case DataType::float16:
    case DataType::bfloat16: return 2;
    case DataType::int32:
    case DataType::uint32:
    case DataType::float32: return 4;
    case DataType::int64:
    case DataType::uint64:
    case DataType::float64:
    case DataType::complex64: return 8;
    case DataType::complex128: return 16;
  }
  return 0;
}

namespace detail {

template <class T, class... Choices>
concept OneOf = (std::same_as<T, Choices> || ...);

/// std::complex<Part>, known by its shape so that not every program has to compile <complex>.
template <class T, class Part>
concept ComplexOf =
    std::same_as<typename T::value_type, Part> && std::same_as<T, std::remove_cv_t<T>> &&
    std::is_trivially_copyable_v<T> && sizeof(T) == 2 * sizeof(Part) &&
    requires(const T& value) { T(value.real(), value.imag()); };

}  // namespace detail

/// A C++ type that has a DataType: bool, an integer, a floating-point type of the language's or of
/// this library's, or std::complex of float or double. Plain `char` and `std::byte` count as uint8
/// on every platform.
template <class T>
concept Element = (std::integral<T> && sizeof(T) <= 8) ||
                  detail::OneOf<T, std::byte, float, double, Float16, BFloat16, Float8E4M3,
                                Float8E5M2, Float8E4M3Fnuz, Float8E5M2Fnuz> ||
                  detail::ComplexOf<T, float> || detail::ComplexOf<T, double>;

/// The DataType of a C++ type.
template <Element T>
constexpr DataType data_type_of() noexcept {
  constexpr bool kSigned = std::is_signed_v<T> && !std::same_as<T, char>;
  if (std::same_as<T, Float16>) return DataType::float16;
  if (std::same_as<T, BFloat16>) return DataType::bfloat16;
  if (std::same_as<T, float>) return DataType::float32;
  if (std::same_as<T, double>) return DataType::float64;
  if (std::same_as<std::remove_cv_t<T>, bool>) return DataType::boolean;
  if (detail::ComplexOf<T, float>) return DataType::complex64;
  if (detail::ComplexOf<T, double>) return DataType::complex128;
  if (std::same_as<T, Float8E4M3>) return DataType::float8_e4m3;
  if (std::same_as<T, Float8E5M2>) return DataType::float8_e5m2;
  if (std::same_as<T, Float8E4M3Fnuz>) return DataType::float8_e4m3_fnuz;
  if (std::same_as<T, Float8E5M2Fnuz>) return DataType::float8_e5m2_fnuz;
  if (sizeof(T) == 1) return kSigned ? DataType::int8 : DataType::uint8;
  if (sizeof(T) == 2) return kSigned ? DataType::int16 : DataType::uint16;
  if (sizeof(T) == 4) return kSigned ? DataType::int32 : DataType::uint32;
  return kSigned ? DataType::int64 : DataType::uint64;
}

}  // namespace gloo_rocm
