// Slots, which label messages, and the half-precision element type.
#pragma once

#include <cstddef>
#include <cstdint>
#include <iostream>
#include <type_traits>

#include "gloo/common/common.h"
#include "gloo/common/error.h"
#include "gloo/compat/export.h"
#include "gloo/config.h"

namespace gloo {

// Collectives use no slots here, so programs may use these prefixes freely.
constexpr std::uint8_t kGatherSlotPrefix = 1;
constexpr std::uint8_t kAllgatherSlotPrefix = 2;
constexpr std::uint8_t kReduceSlotPrefix = 3;
constexpr std::uint8_t kAllreduceSlotPrefix = 4;
constexpr std::uint8_t kScatterSlotPrefix = 5;
constexpr std::uint8_t kBroadcastSlotPrefix = 6;
constexpr std::uint8_t kBarrierSlotPrefix = 7;
constexpr std::uint8_t kAlltoallSlotPrefix = 8;

/// A prefix in bits 56 to 63, a tag in bits 24 to 55, and an offset in the lowest eight.
class Slot {
 public:
  static Slot build(std::uint8_t prefix, std::uint32_t tag) {
    return Slot(std::uint64_t{prefix} << 56 | std::uint64_t{tag} << 24);
  }

  operator std::uint64_t() const { return bits_; }

  /// A template, or `slot + 1` would be as good a match for the sum of two integers.
  template <class Integer, class = std::enable_if_t<std::is_integral<Integer>::value>>
  Slot operator+(Integer offset) const {
    const auto step = static_cast<std::uint64_t>(offset);
    if (step > 255 - (bits_ & 255)) {
      throw Exception(
          MakeString("the offset of a slot must be 0 to 255, not ", bits_ & 255, " + ", +offset));
    }
    return Slot(bits_ + step);
  }

 private:
  explicit Slot(std::uint64_t bits) : bits_(bits) {}

  std::uint64_t bits_;
};

namespace compat {

GLOO_COMPAT_API std::uint16_t narrow_to_half(float value) noexcept;
GLOO_COMPAT_API float widen_half(std::uint16_t bits) noexcept;

}  // namespace compat

/// IEEE 754 binary16. Each operation is done in float, and rounded to nearest even.
struct float16 {
  std::uint16_t x = 0;

  float16() = default;

  template <class Number, class = std::enable_if_t<std::is_arithmetic<Number>::value>>
  explicit float16(Number value) : x(compat::narrow_to_half(static_cast<float>(value))) {}

  float16& operator=(int value) { return *this = float16(value); }
};

inline float16 cpu_float2half_rn(float value) {
  return float16(value);
}

inline float cpu_half2float(float16 value) {
  return compat::widen_half(value.x);
}

inline std::ostream& operator<<(std::ostream& stream, float16 value) {
  return stream << cpu_half2float(value);
}

/// Equality is that of the bits: a NaN equals itself, and the two zeros differ.
inline bool operator==(float16 a, float16 b) {
  return a.x == b.x;
}

inline bool operator!=(float16 a, float16 b) {
  return a.x != b.x;
}

template <class Number, class = std::enable_if_t<std::is_arithmetic<Number>::value>>
bool operator==(float16 a, Number b) {
  return a == float16(b);
}

// NOLINTBEGIN(bugprone-macro-parentheses)
#define GLOO_COMPAT_ARITHMETIC(op)                          \
  inline float16 operator op(float16 a, float16 b) {        \
    return float16(cpu_half2float(a) op cpu_half2float(b)); \
  }                                                         \
  inline float16& operator op##=(float16 & a, float16 b) {  \
    return a = a op b;                                      \
  }
#define GLOO_COMPAT_ORDER(op)                      \
  inline bool operator op(float16 a, float16 b) {  \
    return cpu_half2float(a) op cpu_half2float(b); \
  }
// NOLINTEND(bugprone-macro-parentheses)

GLOO_COMPAT_ARITHMETIC(+)
GLOO_COMPAT_ARITHMETIC(-)
GLOO_COMPAT_ARITHMETIC(*)
GLOO_COMPAT_ARITHMETIC(/)
GLOO_COMPAT_ORDER(<)
GLOO_COMPAT_ORDER(<=)
GLOO_COMPAT_ORDER(>)
GLOO_COMPAT_ORDER(>=)

#undef GLOO_COMPAT_ARITHMETIC
#undef GLOO_COMPAT_ORDER

}  // namespace gloo
