// Test data, and a plain serial reduction that shares no arithmetic with the library.
#pragma once

#include <cstddef>
#include <cstdint>
#include <vector>

#include <gtest/gtest.h>

#include "gloo_rocm/types.h"

namespace gloo_rocm::reference {

using Bytes = std::vector<std::byte>;

/// The value of a float16's or bfloat16's bits, by the textbook formula.
float decode(DataType type, std::uint16_t bits);

/// The nearest float16 or bfloat16, ties to even. Every NaN gives the quiet one with no payload.
std::uint16_t encode(DataType type, float value);

/// Mostly values of like size, whose sums round; some zeros, infinities, NaNs and extremes.
Bytes random_elements(DataType type, std::size_t count, std::uint64_t seed);

/// Ones and twos, so that sums over up to 128 ranks are exact in any order.
Bytes small_elements(DataType type, std::size_t count, std::uint64_t seed);

/// What docs/arithmetic.md calls the ordered result.
Bytes reduce(DataType type, ReduceOp op, const std::vector<Bytes>& inputs);

/// Compares bit for bit, and names the first element that differs.
testing::AssertionResult same_elements(DataType type, const Bytes& actual, const Bytes& expected);

}  // namespace gloo_rocm::reference
