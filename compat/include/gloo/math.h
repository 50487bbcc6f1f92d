// The element-wise functions that reductions take. A collective that is given one of them, for an
// element type that the library knows, runs its own vector kernel instead.
#pragma once

#include <algorithm>
#include <cstddef>
#include <cstdint>
#include <functional>

#include "gloo/types.h"

namespace gloo {
namespace compat {

template <class T, class Binary>
void combine(void* out, const void* a, const void* b, std::size_t count, Binary binary) {
  const T* left = static_cast<const T*>(a);
  std::transform(left, left + count, static_cast<const T*>(b), static_cast<T*>(out), binary);
}

}  // namespace compat

// In each, `out` may be `a` or `b`.

template <class T>
void sum(void* out, const void* a, const void* b, std::size_t count) {
  compat::combine<T>(out, a, b, count, std::plus<T>());
}

template <class T>
void product(void* out, const void* a, const void* b, std::size_t count) {
  compat::combine<T>(out, a, b, count, std::multiplies<T>());
}

template <class T>
void min(void* out, const void* a, const void* b, std::size_t count) {
  compat::combine<T>(out, a, b, count, [](const T& x, const T& y) { return y < x ? y : x; });
}

template <class T>
void max(void* out, const void* a, const void* b, std::size_t count) {
  compat::combine<T>(out, a, b, count, [](const T& x, const T& y) { return x < y ? y : x; });
}

template <class T>
void sum(T* total, const T* next, std::size_t count) {
  gloo::sum<T>(total, total, next, count);
}

template <class T>
void product(T* total, const T* next, std::size_t count) {
  gloo::product<T>(total, total, next, count);
}

template <class T>
void min(T* total, const T* next, std::size_t count) {
  gloo::min<T>(total, total, next, count);
}

template <class T>
void max(T* total, const T* next, std::size_t count) {
  gloo::max<T>(total, total, next, count);
}

/// The least multiple of `multiple` that is not below `value`.
template <class T>
T roundUp(T value, T multiple) {
  return value + (multiple - value % multiple) % multiple;
}

/// The least n for which 2^n is not below `value`.
inline std::uint32_t log2ceil(std::uint32_t value) {
  std::uint32_t exponent = 0;
  while ((std::uint64_t{1} << exponent) < value) ++exponent;
  return exponent;
}

}  // namespace gloo
