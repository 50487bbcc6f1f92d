// What a failed enqueued call must leave in its output.
#pragma once

#include <bit>
#include <cmath>
#include <cstring>

#include "tests/fixtures/reference.h"

namespace gloo_rocm {

/// NaN for floating-point types, the most negative value for signed integers, and all ones for
/// unsigned integers. A bool has no such value.
inline testing::AssertionResult is_poisoned(DataType type, const reference::Bytes& bytes) {
  using enum DataType;
  if (type == complex64) return is_poisoned(float32, bytes);
  if (type == complex128) return is_poisoned(float64, bytes);
  const std::size_t size = size_of(type);
  const std::uint64_t sign = std::uint64_t{1} << (8 * size - 1);
  const auto is_poison = [&](std::uint64_t bits) {
    switch (type) {
      case int8:
      case int16:
      case int32:
      case int64: return bits == sign;
      case uint8:
      case uint16:
      case uint32:
      case uint64: return bits == (sign | (sign - 1));
      case float32: return std::isnan(std::bit_cast<float>(static_cast<std::uint32_t>(bits)));
      case float64: return std::isnan(std::bit_cast<double>(bits));
      default: return std::isnan(reference::decode(type, static_cast<std::uint16_t>(bits)));
    }
  };
  for (std::size_t at = 0; at < bytes.size(); at += size) {
    std::uint64_t bits = 0;
    std::memcpy(&bits, &bytes[at], size);
    if (!is_poison(bits))
      return testing::AssertionFailure()
             << to_string(type) << " element " << at / size << " has the bits " << bits;
  }
  return testing::AssertionSuccess();
}

}  // namespace gloo_rocm
