// What a reduction does to one element. The CPU's vector kernels and the GPU's kernels both
// compute with these functions, which is why they agree to the bit.
//
// A `Value` is a number or, on the CPU, a vector of numbers.
#pragma once

#include <cstddef>
#include <cstdint>
#include <type_traits>

#include "gloo_rocm/float16.h"
#include "gloo_rocm/float8.h"
#include "gloo_rocm/reduce/rules.h"
#include "gloo_rocm/types.h"

#if defined(__HIP__) || defined(__CUDACC__)
#define GLOO_ROCM_KERNEL_INLINE __host__ __device__ inline __attribute__((always_inline))
#else
// Always inlined, so that the linker cannot pick a copy built for another instruction set.
#define GLOO_ROCM_KERNEL_INLINE inline __attribute__((always_inline))
#endif

namespace gloo_rocm {

/// Reads a T at any alignment.
template <class T>
GLOO_ROCM_KERNEL_INLINE T load(const void* from) {
  T value;
  __builtin_memcpy(&value, from, sizeof value);
  return value;
}

template <class T>
GLOO_ROCM_KERNEL_INLINE void store(void* to, const T& value) {
  __builtin_memcpy(to, &value, sizeof value);
}

template <class To, class From>
GLOO_ROCM_KERNEL_INLINE To reinterpret(const From& value) {
  static_assert(sizeof(To) == sizeof(From));
  return load<To>(&value);
}

/// A bool as it lies in memory, where it may be any byte.
enum class BoolByte : std::uint8_t {};

template <class Part>
struct Complex {
  Part real;
  Part imaginary;
};

/// An 8-bit float whose format is known only at run time, so that one kernel serves all four.
struct AnyFloat8 {
  std::uint8_t bits;
};

/// The element type of the kernel that serves T.
template <class T>
using KernelElement = std::conditional_t<std::is_class_v<T> && sizeof(T) == 1, AnyFloat8, T>;

/// Meaningless, and unused, for a type that is no 8-bit float.
GLOO_ROCM_KERNEL_INLINE constexpr detail::Float8Format float8_format_of(DataType type) {
  const bool is_e4m3 = type == DataType::float8_e4m3 || type == DataType::float8_e4m3_fnuz;
  const bool is_fnuz = type == DataType::float8_e4m3_fnuz || type == DataType::float8_e5m2_fnuz;
  return detail::float8_format(is_e4m3 ? 4 : 5, is_fnuz);
}

/// What a kernel learns at run time, beside its operands.
struct KernelParameters {
  Scaling scaling;
  detail::Float8Format format;
};

// Every Float16 is exactly a float, and GPUs have an instruction for either direction.
GLOO_ROCM_KERNEL_INLINE float widen(Float16 value) {
#if defined(__CUDA_ARCH__)
  float wide;
  asm("cvt.f32.f16 %0, %1;" : "=f"(wide) : "h"(value.bits()));
  return wide;
#elif defined(__HIP_DEVICE_COMPILE__)
  return static_cast<float>(reinterpret<_Float16>(value));
#else
  return value;
#endif
}

/// Rounds to Float16 or BFloat16. A NaN becomes the positive quiet NaN with no payload.
template <class T>
GLOO_ROCM_KERNEL_INLINE T narrow(float value) {
  constexpr bool kIsHalf = std::is_same_v<T, Float16>;
  std::uint16_t bits = 0;
  if constexpr (kIsHalf) {
#if defined(__CUDA_ARCH__)
    asm("cvt.rn.f16.f32 %0, %1;" : "=h"(bits) : "f"(value));
#elif defined(__HIP_DEVICE_COMPILE__)
#if !defined(__SPIRV__)
    // Clang 19 would merge a product and its rounding into a * b + 0, which turns -0 into +0.
    asm("" : "+v"(value));
#endif
    bits = reinterpret<std::uint16_t>(static_cast<_Float16>(value));
#else
    bits = Float16(value).bits();
#endif
  } else {
    bits = static_cast<std::uint16_t>(
        detail::round_to_upper_half(reinterpret<std::uint32_t>(value)) >> 16);
  }
  constexpr std::uint16_t kNan = kIsHalf ? 0x7e00 : 0x7fc0;
  return reinterpret<T>(value == value ? bits : kNan);  // NOLINT(misc-redundant-expression)
}

/// The type in which elements of type T are combined.
template <class T>
using Wide = std::conditional_t<std::is_class_v<T>, float,
                                std::conditional_t<std::is_enum_v<T>, std::uint8_t, T>>;

template <class T>
concept Floating = std::is_floating_point_v<Wide<T>>;

/// The integers that are as wide as the floating-point numbers in a `Value`.
template <class Value>
using BitsOf =
    std::conditional_t<std::is_arithmetic_v<Value>,
                       std::conditional_t<sizeof(Value) == 4, std::uint32_t, std::uint64_t>,
                       decltype(Value{} < Value{})>;

/// The bitwise or of two floating-point values.
template <class Value>
GLOO_ROCM_KERNEL_INLINE Value bitwise_or(Value a, Value b) {
  return reinterpret<Value>(reinterpret<BitsOf<Value>>(a) | reinterpret<BitsOf<Value>>(b));
}

/// The signed integers that are as wide as the floats in a `Value`.
template <class Value>
using IntsOf = std::conditional_t<std::is_arithmetic_v<Value>, std::int32_t, BitsOf<Value>>;

/// The floats that 8-bit floats stand for. No subnormal float, which would be slow, comes up.
template <class Value>
GLOO_ROCM_KERNEL_INLINE Value widen_float8(IntsOf<Value> bytes,
                                           const detail::Float8Format& format) {
  using Ints = IntsOf<Value>;
  const Ints magnitude = bytes & 0x7f;
  const int rebias = (127 - format.bias) << 23;
  const auto as_normal = reinterpret<Value>((magnitude << (23 - format.fraction_bits)) + rebias);
  // Doubles the value and takes its leading 1 away. That is smaller only if the exponent is 0.
  const Value as_subnormal = as_normal + as_normal - reinterpret<float>(rebias + (1 << 23));
  Ints bits = reinterpret<Ints>(as_subnormal < as_normal ? as_subnormal : as_normal);
  // With an exponent of all ones, the fraction decides between infinity and NaN in any format.
  bits = magnitude > format.largest ? bits | 0x7f800000 : bits;
  bits = bytes == format.nan ? bits | 0x7fc00000 : bits;
  return reinterpret<Value>(bits | ((bytes ^ magnitude) << 24));
}

/// The bytes of the nearest 8-bit floats. The processor must be rounding to nearest even.
template <class Value>
GLOO_ROCM_KERNEL_INLINE IntsOf<Value> narrow_float8(Value value,
                                                    const detail::Float8Format& format) {
  using Ints = IntsOf<Value>;
  const auto at_most = [](Ints number, int limit) {
    return number < limit ? number : Ints{} + limit;
  };
  const Ints bits = reinterpret<Ints>(value);
  const Ints magnitude = at_most(bits & 0x7fffffff, (127 + 16) << 23);  // All overflow at 2^16.
  const int least_normal = (128 - format.bias) << 23;
  const Ints binade = magnitude < least_normal ? Ints{} + least_normal : magnitude & 0x7f800000;
  // The last bit of `anchor` is worth one step of the format, so adding it rounds to whole steps.
  const int dropped = 23 - format.fraction_bits;
  const Ints anchor = binade + (dropped << 23);
  const Ints steps =
      reinterpret<Ints>(reinterpret<Value>(anchor) + reinterpret<Value>(magnitude)) - anchor;
  const Ints code = at_most(((binade - least_normal) >> dropped) + steps, format.overflow);
  const int least_signed = format.nan == 0x80 ? 1 : 0;
  const Ints with_sign = code < least_signed ? code : code | ((bits >> 24) & 0x80);
  return value == value ? with_sign : Ints{} + format.nan;  // NOLINT(misc-redundant-expression)
}

/// What a scaled sum multiplies a source by.
template <class T>
GLOO_ROCM_KERNEL_INLINE Wide<T> weight_of(int source, const Scaling& scaling) {
  // Both are read first, so that choosing takes no branch. Clang 22 would repeat the branches for
  // each element of a pack, and an AMD GPU would run out of scalar registers.
  const std::uint64_t low = scaling.low_exponents;
  const std::uint64_t high = scaling.high_exponents;
  const std::uint64_t exponents = source < 16 ? low : source < 32 ? high : 0;
  const int power = 1 << (exponents >> (source % 16 * 4) & 15);
  return static_cast<Wide<T>>(scaling.factor) * static_cast<Wide<T>>(power);
}

/// What is done to each widened input before it is combined.
template <class T, ReduceOp op, class Value>
GLOO_ROCM_KERNEL_INLINE Value prepare(Value input, [[maybe_unused]] Wide<T> weight) {
  if constexpr (std::is_same_v<T, BoolByte> && std::is_integral_v<Value>) {
    // A comparison's result takes a pair of scalar registers on AMD GPUs, which then run out.
    return static_cast<Value>((input + 0xff) >> 8);
  } else if constexpr (std::is_same_v<T, BoolByte>) {
    return input != 0 ? static_cast<Value>(Value{} + 1) : Value{};
  } else if constexpr (op == ReduceOp::scaled_sum) {
    return input * weight;
  } else {
    return input;
  }
}

/// a op b, for elements of type T. An average sums here and divides in finalize().
template <class T, ReduceOp op, class Value>
GLOO_ROCM_KERNEL_INLINE Value apply(Value a, Value b) {
  if constexpr (op == ReduceOp::sum || op == ReduceOp::average || op == ReduceOp::scaled_sum) {
    return static_cast<Value>(a + b);
  } else if constexpr (op == ReduceOp::bit_and) {
    return static_cast<Value>(a & b);
  } else if constexpr (op == ReduceOp::bit_or) {
    return static_cast<Value>(a | b);
  } else if constexpr (op == ReduceOp::bit_xor) {
    return static_cast<Value>(a ^ b);
  } else if constexpr (op == ReduceOp::product && std::is_integral_v<Value>) {
    return static_cast<Value>(1U * a * b);  // Narrow integers would multiply as signed int.
  } else if constexpr (op == ReduceOp::product) {
    return a * b;
  } else if constexpr (std::is_integral_v<T>) {
    return op == ReduceOp::min ? (a < b ? a : b) : (a < b ? b : a);
  } else if constexpr (op == ReduceOp::min) {
#if defined(__CUDA_ARCH__) && __CUDA_ARCH__ >= 800
    if constexpr (std::is_same_v<Value, float>) {
      asm("min.NaN.f32 %0, %0, %1;" : "+f"(a) : "f"(b));
      return a;
    }
#endif
    // The two picks differ only for a NaN or for zeros of opposite sign. Merging their bits then
    // gives a NaN, or -0.
    return bitwise_or<Value>(a < b ? a : b, b < a ? b : a);
  } else {
    return -apply<T, ReduceOp::min, Value>(-a, -b);
  }
}

/// What is left to do to a floating-point total before it is rounded to its type.
template <class T, ReduceOp op, class Value>
GLOO_ROCM_KERNEL_INLINE Value finalize(Value total, const Scaling& scaling) {
  if constexpr (op == ReduceOp::average || op == ReduceOp::scaled_sum) {
    // The reciprocal of a power of two is exact, and multiplying is much quicker.
    const auto divisor = static_cast<Wide<T>>(scaling.divisor);
    return (scaling.divisor & (scaling.divisor - 1)) == 0 ? total * (1 / divisor) : total / divisor;
  } else {
    return total;
  }
}

/// Hardware disagrees on which NaN an operation yields, so every NaN becomes the positive quiet NaN
/// with no payload. It is selected as an integer, since arithmetic would yield the hardware's NaN.
template <class T, class Value>
GLOO_ROCM_KERNEL_INLINE Value with_canonical_nan(Value value) {
  using Bits = BitsOf<Value>;
  using Scalar = std::conditional_t<sizeof(Wide<T>) == 4, std::int32_t, std::int64_t>;
  constexpr auto kNan = static_cast<Scalar>(sizeof(Scalar) == 4 ? 0x7fc00000 : 0x7ff8000000000000);
  // NOLINTNEXTLINE(misc-redundant-expression)
  return reinterpret<Value>(value == value ? reinterpret<Bits>(value) : Bits{} + kNan);
}

/// Takes one element from each source in turn, and gives their reduction.
template <class T, ReduceOp op>
class Accumulator {
 public:
  GLOO_ROCM_KERNEL_INLINE void start(T first, const KernelParameters& params) {
    value_ = prepare<T, op>(to_wide(first, params), weight(0, params));
  }

  GLOO_ROCM_KERNEL_INLINE void add(T next, int source, const KernelParameters& params) {
    value_ = apply<T, op>(value_, prepare<T, op>(to_wide(next, params), weight(source, params)));
  }

  GLOO_ROCM_KERNEL_INLINE T result(const KernelParameters& params) const {
    const Wide<T> total = finalize<T, op>(value_, params.scaling);
    if constexpr (!Floating<T>) {
      return static_cast<T>(total);
    } else if constexpr (std::is_same_v<T, AnyFloat8>) {
      return {static_cast<std::uint8_t>(narrow_float8(total, params.format))};
    } else if constexpr (std::is_class_v<T>) {
      return narrow<T>(total);
    } else {
      return with_canonical_nan<T>(total);
    }
  }

 private:
  GLOO_ROCM_KERNEL_INLINE static Wide<T> weight(int source, const KernelParameters& params) {
    if constexpr (op == ReduceOp::scaled_sum) return weight_of<T>(source, params.scaling);
    return 1;
  }

  GLOO_ROCM_KERNEL_INLINE static Wide<T> to_wide(T element, const KernelParameters& params) {
    if constexpr (std::is_same_v<T, Float16>) {
      return widen(element);
    } else if constexpr (std::is_same_v<T, BFloat16>) {
      return reinterpret<float>(std::uint32_t{element.bits()} << 16);
    } else if constexpr (std::is_same_v<T, AnyFloat8>) {
      return widen_float8<float>(element.bits, params.format);
    } else {
      return static_cast<Wide<T>>(element);
    }
  }

  Wide<T> value_;
};

/// The textbook product. Unlike std::complex's, it does not try to rescue an infinity from a NaN.
template <class Part>
class Accumulator<Complex<Part>, ReduceOp::product> {
 public:
  GLOO_ROCM_KERNEL_INLINE void start(Complex<Part> first, const KernelParameters& /*params*/) {
    value_ = first;
  }

  GLOO_ROCM_KERNEL_INLINE void add(Complex<Part> next, int /*source*/,
                                   const KernelParameters& /*params*/) {
    value_ = {times(value_.real, next.real) - times(value_.imaginary, next.imaginary),
              times(value_.real, next.imaginary) + times(value_.imaginary, next.real)};
  }

  GLOO_ROCM_KERNEL_INLINE Complex<Part> result(const KernelParameters& /*params*/) const {
    return {with_canonical_nan<Part>(value_.real), with_canonical_nan<Part>(value_.imaginary)};
  }

 private:
  // GCC's vectoriser knows this pattern, and may fuse it in spite of -ffp-contract=off.
  GLOO_ROCM_KERNEL_INLINE static Part times(Part a, Part b) {
    Part product = a * b;
#if !defined(__clang__) && !defined(__CUDACC__)
    asm("" : "+g"(product));
#endif
    return product;
  }

  Complex<Part> value_;
};

/// The exact mean of integers, rounded toward zero. Their upper and lower 32 bits are summed
/// apart, so nothing overflows even for 64-bit elements.
template <std::integral T>
class Accumulator<T, ReduceOp::average> {
 public:
  GLOO_ROCM_KERNEL_INLINE void start(T first, const KernelParameters& params) {
    high_ = low_ = 0;
    add(first, 0, params);
  }

  GLOO_ROCM_KERNEL_INLINE void add(T next, int /*source*/, const KernelParameters& /*params*/) {
    if constexpr (sizeof(T) == 8) {
      high_ += static_cast<std::int64_t>(next >> 32);
      low_ += static_cast<std::uint32_t>(next);
    } else {
      low_ += next;
    }
  }

  GLOO_ROCM_KERNEL_INLINE T result(const KernelParameters& params) const {
    const int sources = params.scaling.divisor;
    // A 64-bit division is long code on a GPU. 32 bits hold the sum of 32,768 short integers.
    if constexpr (sizeof(T) < 4) return static_cast<T>(static_cast<std::int32_t>(low_) / sources);
    if constexpr (sizeof(T) < 8) return static_cast<T>(low_ / sources);
    // Long division in base 2^32. With a negative sum both partial quotients must round up.
    const std::int64_t high = high_ + (low_ >> 32);
    const std::int64_t rest = high % sources * (std::int64_t{1} << 32) + (low_ & 0xffffffff);
    const std::int64_t low_quotient = (high < 0 && rest > 0 ? rest + sources - 1 : rest) / sources;
    return static_cast<T>((static_cast<std::uint64_t>(high / sources) << 32) + low_quotient);
  }

 private:
  std::int64_t high_;
  std::int64_t low_;
};

/// Reduces the element at byte `offset` of `count` sources, at any alignment.
template <class T, ReduceOp op, class Sources>
GLOO_ROCM_KERNEL_INLINE void reduce_element(std::byte* target, const Sources& sources, int count,
                                            std::size_t offset, const KernelParameters& params) {
  Accumulator<T, op> accumulator;
  accumulator.start(load<T>(sources[0] + offset), params);
  for (int i = 1; i < count; ++i) accumulator.add(load<T>(sources[i] + offset), i, params);
  store(target + offset, accumulator.result(params));
}

}  // namespace gloo_rocm
