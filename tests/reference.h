// Test data, and a plain serial reduction that shares no arithmetic with the library.
#pragma once

#include <cstddef>
#include <cstdint>
#include <vector>

#include <gtest/gtest.h>

#include "gloo_rocm/types.h"

namespace gloo_rocm::reference {

using Bytes = std::vector<std::byte>;

/// The value of an 8-bit or 16-bit float's bits, by the textbook formula.
float decode(DataType type, std::uint16_t bits);

/// The nearest 8-bit or 16-bit float, ties to even. Every NaN gives the same one.
std::uint16_t encode(DataType type, float value);

/// Mostly values of like size, whose sums round; some zeros, infinities, NaNs and extremes. Some
/// true bools are bytes other than 1.
Bytes random_elements(DataType type, std::size_t count, std::uint64_t seed);

/// Values whose sums are exact in any order. Mostly ones and twos, which are good for 128 ranks;
/// complex ones are those times 1 + 2i, and their products are exact for 20 ranks. Bools and 8-bit
/// floats are zeros and ones, which are good for 16 ranks in E4M3 and for 8 in E5M2.
Bytes small_elements(DataType type, std::size_t count, std::uint64_t seed);

/// What docs/arithmetic.md calls the ordered result. `factor` is for scaled_sum. With any other
/// operator, a single input comes back bit for bit.
Bytes reduce(DataType type, ReduceOp op, const std::vector<Bytes>& inputs, double factor = 1);

/// What a kernel gives: like reduce(), but an average has its own divisor, and even a single input
/// is computed with.
Bytes combine(DataType type, ReduceOp op, const std::vector<Bytes>& inputs, int divisor,
              double factor);

/// Compares bit for bit, and names the first element that differs.
testing::AssertionResult same_elements(DataType type, const Bytes& actual, const Bytes& expected);

}  // namespace gloo_rocm::reference
