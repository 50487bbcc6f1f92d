// The four 8-bit floating-point element types. They only store: arithmetic happens in float, to
// which all convert exactly. docs/arithmetic.md compares the formats.
#pragma once

#include <bit>
#include <cstdint>

#include "gloo_rocm/float16.h"

namespace gloo_rocm {

namespace detail {

/// What tells the formats apart. Each has a sign bit, then the exponent, then the fraction.
struct Float8Format {
  int fraction_bits;
  int bias;
  int largest;   ///< The bits of the largest finite value. Greater magnitudes are infinite or NaN.
  int overflow;  ///< The bits, before the sign is added, of whatever rounds to more than that.
  int nan;       ///< The bits of the NaN that conversions give. Where it is 0x80 there is no -0.
};

constexpr Float8Format float8_format(int exponent_bits, bool is_fnuz) noexcept {
  if (is_fnuz) return {7 - exponent_bits, 1 << (exponent_bits - 1), 0x7f, 0x80, 0x80};
  if (exponent_bits == 4) return {3, 7, 0x7e, 0x7e, 0x7f};
  return {2, 15, 0x7b, 0x7c, 0x7e};
}

}  // namespace detail

/// Use it by the four names below.
template <int ExponentBits, bool IsFnuz>
  requires(ExponentBits == 4 || ExponentBits == 5)
class BasicFloat8 {
 public:
  BasicFloat8() = default;

  /// Rounds to nearest even and keeps subnormals. Each format says what becomes of large values.
  constexpr explicit BasicFloat8(float value) noexcept : bits_(narrow(value)) {}

  constexpr operator float() const noexcept {
    constexpr auto kFormat = detail::float8_format(ExponentBits, IsFnuz);
    constexpr int kOne = 1 << kFormat.fraction_bits;
    const std::uint32_t sign = (bits_ & 0x80U) << 24;
    const int magnitude = bits_ & 0x7f;
    const int fraction = magnitude % kOne;
    if (bits_ == kFormat.nan || magnitude > kFormat.largest) {
      const bool is_infinite = !IsFnuz && fraction == 0;
      return std::bit_cast<float>(is_infinite ? sign | 0x7f800000U : 0x7fc00000U);
    }
    const int exponent = magnitude < kOne ? 1 : magnitude / kOne;
    const std::uint32_t step = (127 + exponent - kFormat.bias - kFormat.fraction_bits) << 23;
    const int steps = magnitude < kOne ? fraction : kOne + fraction;
    return static_cast<float>(steps) * std::bit_cast<float>(sign | step);
  }

  static constexpr BasicFloat8 from_bits(std::uint8_t bits) noexcept {
    return std::bit_cast<BasicFloat8>(bits);
  }
  constexpr std::uint8_t bits() const noexcept { return bits_; }

 private:
  static constexpr std::uint8_t narrow(float value) noexcept {
    constexpr auto kFormat = detail::float8_format(ExponentBits, IsFnuz);
    constexpr int kDropped = 23 - kFormat.fraction_bits;
    const auto bits = std::bit_cast<std::uint32_t>(value);
    const std::uint32_t magnitude = bits & 0x7fffffffU;
    if (magnitude > 0x7f800000U) return kFormat.nan;
    const int exponent = static_cast<int>(magnitude >> 23) - 127 + kFormat.bias;
    std::uint32_t code = 0;
    if (exponent > 0) {
      code = detail::shift_right_rounding(magnitude - ((127U - kFormat.bias) << 23), kDropped);
    } else if (exponent >= -kFormat.fraction_bits) {
      code = detail::shift_right_rounding((bits & 0x7fffffU) | 0x800000U, kDropped + 1 - exponent);
    }
    if (code > kFormat.largest) code = kFormat.overflow;
    if (IsFnuz && code == 0) return 0;
    return static_cast<std::uint8_t>(((bits >> 24) & 0x80U) | code);
  }

  std::uint8_t bits_;
};

/// OCP's E4M3. It has no infinity, and saturates: anything beyond 448 becomes 448, with its sign.
using Float8E4M3 = BasicFloat8<4, false>;

/// OCP's E5M2, the upper half of a Float16. From 61440 up a value becomes infinite.
using Float8E5M2 = BasicFloat8<5, false>;

/// E4M3 with a bias of 8, one NaN, no infinity and no -0. From 248 up a value becomes NaN.
using Float8E4M3Fnuz = BasicFloat8<4, true>;

/// E5M2 with a bias of 16, one NaN, no infinity and no -0. From 61440 up a value becomes NaN.
using Float8E5M2Fnuz = BasicFloat8<5, true>;

}  // namespace gloo_rocm
