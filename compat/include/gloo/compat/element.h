// What the library has to know of an element type to reduce it.
#pragma once

#include <array>
#include <cstddef>
#include <cstdint>
#include <type_traits>

#include "gloo/math.h"

// PyTorch's two-byte types. Nothing here needs their definitions unless a program uses them.
namespace c10 {
struct Half;
struct BFloat16;
}  // namespace c10

namespace gloo {
namespace compat {

enum class Encoding : std::uint8_t { opaque, signed_integer, unsigned_integer, ieee, bfloat };

template <class T>
constexpr Encoding encoding_of() {
  if (sizeof(T) > 8 || std::is_same<T, bool>::value) return Encoding::opaque;
  if (std::is_integral<T>::value)
    return std::is_signed<T>::value ? Encoding::signed_integer : Encoding::unsigned_integer;
  if (std::is_same<T, c10::BFloat16>::value) return Encoding::bfloat;
  const bool is_half = std::is_same<T, float16>::value || std::is_same<T, c10::Half>::value;
  return is_half || std::is_floating_point<T>::value ? Encoding::ieee : Encoding::opaque;
}

using Combine = void(void* out, const void* a, const void* b, std::size_t count);

/// Sum, product, max and min, the order of ReductionType; all null for an opaque type, which may
/// lack some. They are taken here because each shared object may have copies of its own.
template <class T, class Function, std::enable_if_t<encoding_of<T>() != Encoding::opaque, int> = 0>
std::array<Function*, 4> own_functions() {
  return {{&gloo::sum<T>, &gloo::product<T>, &gloo::max<T>, &gloo::min<T>}};
}

template <class T, class Function, std::enable_if_t<encoding_of<T>() == Encoding::opaque, int> = 0>
std::array<Function*, 4> own_functions() {
  return {};
}

struct Element {
  std::size_t size;
  Encoding encoding;
  std::array<Combine*, 4> functions;
};

template <class T>
Element element_of() {
  using Plain = std::remove_cv_t<T>;
  return {sizeof(T), encoding_of<Plain>(), own_functions<Plain, Combine>()};
}

}  // namespace compat
}  // namespace gloo
