// What a reduction does to one element. The CPU's vector kernels and the GPU's kernels both
// compute with these functions, which is why they agree to the bit.
//
// A `Value` is a number or, on the CPU, a vector of numbers.
#pragma once

#include <cstddef>
#include <cstdint>
#include <type_traits>

#include "gloo_rocm/float16.h"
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

// Each half is exactly a float, and GPUs have an instruction for either direction.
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

/// Rounds to Float16 or BFloat16. A NaN becomes the positive quiet one with no payload.
template <class T>
GLOO_ROCM_KERNEL_INLINE T narrow(float value) {
  constexpr bool kIsHalf = std::is_same_v<T, Float16>;
  std::uint16_t bits = 0;
  if constexpr (kIsHalf) {
#if defined(__CUDA_ARCH__)
    asm("cvt.rn.f16.f32 %0, %1;" : "=h"(bits) : "f"(value));
#elif defined(__HIP_DEVICE_COMPILE__)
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
using Wide = std::conditional_t<std::is_class_v<T>, float, T>;

/// The integers that are as wide as the floating-point numbers in a `Value`.
template <class Value>
using BitsOf =
    std::conditional_t<std::is_arithmetic_v<Value>,
                       std::conditional_t<sizeof(Value) == 4, std::uint32_t, std::uint64_t>,
                       decltype(Value{} < Value{})>;

/// The bits of `a` or those of `b`.
template <class Value>
GLOO_ROCM_KERNEL_INLINE Value either_bits(Value a, Value b) {
  return reinterpret<Value>(reinterpret<BitsOf<Value>>(a) | reinterpret<BitsOf<Value>>(b));
}

/// a op b, for elements of type T. An average sums here and divides in conclude().
template <class T, ReduceOp op, class Value>
GLOO_ROCM_KERNEL_INLINE Value apply(Value a, Value b) {
  if constexpr (op == ReduceOp::sum || op == ReduceOp::average) {
    return static_cast<Value>(a + b);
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
    return either_bits<Value>(a < b ? a : b, b < a ? b : a);
  } else {
    return -apply<T, ReduceOp::min, Value>(-a, -b);
  }
}

/// What is left to do to a floating-point total before it is rounded to its type.
template <class T, ReduceOp op, class Value>
GLOO_ROCM_KERNEL_INLINE Value conclude(Value total, int sources) {
  if constexpr (op == ReduceOp::average) {
    // The reciprocal of a power of two is exact, and multiplying is much quicker.
    const auto divisor = static_cast<Wide<T>>(sources);
    return (sources & (sources - 1)) == 0 ? total * (1 / divisor) : total / divisor;
  } else {
    return total;
  }
}

/// Hardware disagrees on which NaN an operation yields, so every NaN becomes the positive quiet one
/// with no payload. It is chosen as an integer: arithmetic would make it the hardware's own again.
template <class T, class Value>
GLOO_ROCM_KERNEL_INLINE Value with_plain_nan(Value value) {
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
  GLOO_ROCM_KERNEL_INLINE void start(T first) { value_ = to_wide(first); }
  GLOO_ROCM_KERNEL_INLINE void add(T next) { value_ = apply<T, op>(value_, to_wide(next)); }

  GLOO_ROCM_KERNEL_INLINE T result(int sources) const {
    if constexpr (std::is_integral_v<T>) {
      return value_;
    } else if constexpr (std::is_class_v<T>) {
      return narrow<T>(conclude<T, op>(value_, sources));
    } else {
      return with_plain_nan<T>(conclude<T, op>(value_, sources));
    }
  }

 private:
  GLOO_ROCM_KERNEL_INLINE static Wide<T> to_wide(T element) {
    if constexpr (std::is_same_v<T, Float16>) {
      return widen(element);
    } else if constexpr (std::is_same_v<T, BFloat16>) {
      return reinterpret<float>(std::uint32_t{element.bits()} << 16);
    } else {
      return element;
    }
  }

  Wide<T> value_;
};

/// The exact mean of integers, rounded toward zero. Their upper and lower 32 bits are summed
/// apart, so nothing overflows even for 64-bit elements.
template <std::integral T>
class Accumulator<T, ReduceOp::average> {
 public:
  GLOO_ROCM_KERNEL_INLINE void start(T first) {
    high_ = low_ = 0;
    add(first);
  }

  GLOO_ROCM_KERNEL_INLINE void add(T next) {
    if constexpr (sizeof(T) == 8) {
      high_ += static_cast<std::int64_t>(next >> 32);
      low_ += static_cast<std::uint32_t>(next);
    } else {
      low_ += next;
    }
  }

  GLOO_ROCM_KERNEL_INLINE T result(int sources) const {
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
                                            std::size_t offset, int divisor) {
  Accumulator<T, op> accumulator;
  accumulator.start(load<T>(sources[0] + offset));
  for (int i = 1; i < count; ++i) accumulator.add(load<T>(sources[i] + offset));
  store(target + offset, accumulator.result(divisor));
}

}  // namespace gloo_rocm
