// The two 16-bit floating-point element types. They only store: arithmetic happens in float, to
// which both convert exactly. Their bits are those of __half and of every vendor's bfloat16.
#pragma once

#include <bit>
#include <cstdint>

namespace gloo_rocm {

namespace detail {

/// Rounds float bits, other than a NaN's, to nearest even so that the upper half is the bfloat16.
/// `Bits` is a 32-bit unsigned integer or a vector of them.
template <class Bits>
constexpr Bits round_to_upper_half(Bits bits) noexcept {
  return bits + 0x7fffU + ((bits >> 16) & 1U);
}

/// `value / 2^shift`, rounded to nearest even, for a shift of 1 to 31.
constexpr std::uint32_t shift_right_rounding(std::uint32_t value, std::uint32_t shift) noexcept {
  return (value + (1U << (shift - 1)) - 1U + ((value >> shift) & 1U)) >> shift;
}

}  // namespace detail

/// IEEE 754 binary16: 5 exponent bits and 10 fraction bits.
class Float16 {
 public:
  Float16() = default;

  /// Rounds to nearest even and keeps subnormals. From 65520 up the result is infinite.
  constexpr explicit Float16(float value) noexcept : bits_(narrow(value)) {}

  constexpr operator float() const noexcept {
    const std::uint32_t sign = (bits_ & 0x8000U) << 16;
    const std::uint32_t magnitude = bits_ & 0x7fffU;
    if (magnitude < 0x0400U) {
      const float subnormal = static_cast<float>(magnitude) * 0x1p-24F;
      return std::bit_cast<float>(sign | std::bit_cast<std::uint32_t>(subnormal));
    }
    const std::uint32_t rebias = magnitude < 0x7c00U ? kRebias : 2 * kRebias;
    return std::bit_cast<float>(sign | ((magnitude << 13) + rebias));
  }

  static constexpr Float16 from_bits(std::uint16_t bits) noexcept {
    return std::bit_cast<Float16>(bits);
  }
  constexpr std::uint16_t bits() const noexcept { return bits_; }

 private:
  // The difference of the exponent biases. Twice that takes infinity to infinity.
  static constexpr std::uint32_t kRebias = (127U - 15U) << 23;

  static constexpr std::uint16_t narrow(float value) noexcept {
    const auto bits = std::bit_cast<std::uint32_t>(value);
    const std::uint32_t magnitude = bits & 0x7fffffffU;
    const std::uint32_t exponent = magnitude >> 23;
    std::uint32_t half = 0;
    if (magnitude > 0x7f800000U) {
      half = 0x7e00U;
    } else if (exponent >= 127 + 16) {
      half = 0x7c00U;
    } else if (exponent >= 127 - 14) {
      half = detail::shift_right_rounding(magnitude - kRebias, 13);
    } else if (exponent >= 127 - 25) {
      half = detail::shift_right_rounding((magnitude & 0x7fffffU) | 0x800000U, 126 - exponent);
    }
    return static_cast<std::uint16_t>(((bits >> 16) & 0x8000U) | half);
  }

  std::uint16_t bits_;
};

/// bfloat16, the upper half of a float: 8 exponent bits and 7 fraction bits.
class BFloat16 {
 public:
  BFloat16() = default;

  /// Rounds to nearest even and keeps subnormals.
  constexpr explicit BFloat16(float value) noexcept : bits_(narrow(value)) {}

  constexpr operator float() const noexcept {
    return std::bit_cast<float>(std::uint32_t{bits_} << 16);
  }

  static constexpr BFloat16 from_bits(std::uint16_t bits) noexcept {
    return std::bit_cast<BFloat16>(bits);
  }
  constexpr std::uint16_t bits() const noexcept { return bits_; }

 private:
  static constexpr std::uint16_t narrow(float value) noexcept {
    const auto bits = std::bit_cast<std::uint32_t>(value);
    const bool is_nan = (bits & 0x7fffffffU) > 0x7f800000U;
    const std::uint32_t rounded = is_nan ? bits | 0x00400000U : detail::round_to_upper_half(bits);
    return static_cast<std::uint16_t>(rounded >> 16);
  }

  std::uint16_t bits_;
};

}  // namespace gloo_rocm
