// The types that instructions compute with, named as in the mnemonics, and their bits.
#pragma once

#include <algorithm>
#include <array>
#include <bit>
#include <cmath>
#include <cstdint>
#include <cstring>
#include <type_traits>

namespace gloo_rocm::amd_isa {

using I16 = std::int16_t;
using I32 = std::int32_t;
using I64 = std::int64_t;
using U16 = std::uint16_t;
using U32 = std::uint32_t;
using U64 = std::uint64_t;
using F32 = float;
using F64 = double;

/// IEEE binary16. It shares no code with the library's Float16, which is under test.
struct F16 {
  /// Rounds to nearest even.
  static F16 from(F32 value) {
    const int sign = std::signbit(value) ? 0x8000 : 0;
    if (std::isnan(value)) {
      const U32 payload = std::bit_cast<U32>(value) >> 13 & 0x1ff;
      return {static_cast<U16>(sign | 0x7e00 | payload)};
    }
    const F32 magnitude = std::min(std::abs(value), 0x1p16F);
    const int exponent = std::ilogb(std::max(magnitude, 0x1p-14F));
    const auto significand = static_cast<int>(std::nearbyint(std::ldexp(magnitude, 10 - exponent)));
    // The leading 1 of the significand adds to the exponent, and so does a carry from rounding.
    return {static_cast<U16>(sign | (((exponent + 14) << 10) + significand))};
  }

  operator F32() const {
    const int exponent = bits >> 10 & 31;
    const int fraction = bits & 0x3ff;
    F32 magnitude = std::ldexp(static_cast<F32>(exponent == 0 ? fraction : 0x400 + fraction),
                               std::max(exponent, 1) - 25);
    if (exponent == 31)
      magnitude = fraction == 0 ? INFINITY : std::bit_cast<F32>(0x7fc00000 | fraction << 13);
    return (bits & 0x8000) != 0 ? -magnitude : magnitude;
  }

  U16 bits;
};

static_assert(std::endian::native == std::endian::little, "the GPU's memory is the host's memory");

template <class T>
T from_bits(U64 bits) {
  T value;
  std::memcpy(&value, &bits, sizeof value);
  return value;
}

template <class T>
U64 to_bits(T value) {
  U64 bits = 0;
  std::memcpy(&bits, &value, sizeof value);
  return bits;
}

/// The `width` bits that start at bit `shift`. The width is from 0 to 63.
inline U64 bit_field(U64 bits, unsigned shift, unsigned width) {
  return bits >> shift & ((U64{1} << width) - 1);
}

/// Takes the low `width` bits as a signed number. The width is from 1 to 64.
inline I64 sign_extend(U64 bits, unsigned width) {
  return static_cast<I64>(bits << (64 - width)) >> (64 - width);
}

inline U32 reverse_bits(U32 bits) {
  U32 reversed = 0;
  for (int bit = 0; bit < 32; ++bit) reversed |= (bits >> bit & 1) << (31 - bit);
  return reversed;
}

/// How an instruction takes an operand, which decides what a constant means.
struct Format {
  unsigned bits;
  bool is_float;
};

template <class T>
constexpr Format kFormatOf{8 * sizeof(T), !std::is_integral_v<T>};

constexpr int kMaxLanes = 64;
using LaneBits = std::array<U64, kMaxLanes>;

/// A T for each lane of a wave.
template <class T>
struct Lanes {
  T operator[](int lane) const { return from_bits<T>(bits[lane]); }
  void set(int lane, T value) { bits[lane] = to_bits(value); }

  LaneBits bits = {};
};

}  // namespace gloo_rocm::amd_isa
