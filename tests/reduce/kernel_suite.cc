#include "tests/reduce/kernel_suite.h"

#include <cmath>
#include <limits>

namespace gloo_rocm {
namespace {

TEST_P(KernelSuite, MatchesTheReferenceForEveryTypeAndOperator) {
  for (const DataType type : enumerators<DataType>()) {
    for (const ReduceOp op : enumerators<ReduceOp>()) {
      if (type > DataType::float64 || op > ReduceOp::average) continue;
      for (const int sources : {2, 3, 8, 16, 21}) {
        ASSERT_TRUE(matches_reference(type, op, random_inputs(type, sources, 523)));
      }
    }
  }
}

TEST_P(KernelSuite, TakesAnyLengthAndAlignment) {
  for (const DataType type :
       {DataType::int8, DataType::float16, DataType::bfloat16, DataType::float64}) {
    for (const std::size_t count : {1, 2, 7, 8, 9, 31, 32, 33, 64, 127, 128, 129, 300}) {
      const std::vector<Bytes> inputs = random_inputs(type, 3, count);
      for (const std::size_t shift : {1, 2, 8, 14}) {
        for (const Placement placement :
             {Placement{shift, shift, shift}, Placement{shift, 0, 0}, Placement{0, 0, shift},
              Placement{0, shift, shift, true}}) {
          ASSERT_TRUE(matches_reference(type, ReduceOp::sum, inputs, placement)) << shift;
        }
      }
    }
  }
}

// Adding -0 changes no value, so it tests the two conversions alone. The other partners make every
// value round, in the middle of the range and among the subnormals.
TEST_P(KernelSuite, ConvertsAll65536ValuesOfBoth16BitTypes) {
  const auto fill = [](auto bits_at) {
    Bytes bytes(2 << 16);
    for (unsigned i = 0; i < 1 << 16; ++i) {
      const auto bits = static_cast<std::uint16_t>(bits_at(i));
      std::memcpy(&bytes[std::size_t{2} * i], &bits, 2);
    }
    return bytes;
  };
  const Bytes all = fill([](unsigned i) { return i; });
  const Bytes next = fill([](unsigned i) { return i + 1; });
  const Bytes minus_zero = fill([](unsigned) { return 0x8000; });
  for (const DataType type : {DataType::float16, DataType::bfloat16}) {
    EXPECT_TRUE(matches_reference(type, ReduceOp::sum, {all, minus_zero}));
    EXPECT_TRUE(matches_reference(type, ReduceOp::average, {all, next}));
    EXPECT_TRUE(matches_reference(type, ReduceOp::average, {all, next, minus_zero}));
    EXPECT_TRUE(matches_reference(type, ReduceOp::product,
                                  {all, reference::random_elements(type, 1 << 16, 1)}));
  }
}

TEST_P(KernelSuite, RoundsOnceAndInOrder) {
  // Rounding after each addition would lose every 1.
  EXPECT_TRUE(gives(ReduceOp::sum, {BFloat16(256), BFloat16(1), BFloat16(1)}, BFloat16(258)));
  EXPECT_TRUE(gives(ReduceOp::sum, {Float16(2048), Float16(1), Float16(1)}, Float16(2050)));
  EXPECT_TRUE(gives(ReduceOp::sum, {1e30F, 1.0F, -1e30F, 2.0F}, 2.0F));
}

TEST_P(KernelSuite, AveragesWithoutOverflow) {
  using Limits = std::numeric_limits<std::int64_t>;
  EXPECT_TRUE(gives(ReduceOp::average, {Float16(60000), Float16(60000)}, Float16(60000)));
  EXPECT_TRUE(gives<std::int8_t>(ReduceOp::average, {127, 127, 126}, 126));
  EXPECT_TRUE(gives<std::int32_t>(ReduceOp::average, {-3, -4}, -3));
  EXPECT_TRUE(
      gives<std::int64_t>(ReduceOp::average, {Limits::max(), Limits::max()}, Limits::max()));
  EXPECT_TRUE(gives<std::int64_t>(ReduceOp::average, {Limits::min(), Limits::min() + 1},
                                  Limits::min() + 1));
  EXPECT_TRUE(gives<std::int64_t>(ReduceOp::average, {-1, 0}, 0));
  EXPECT_TRUE(gives<std::uint64_t>(ReduceOp::average, {~0ULL, ~0ULL - 1}, ~0ULL - 1));
}

TEST_P(KernelSuite, WrapsSignedIntegers) {
  EXPECT_TRUE(gives<std::int8_t>(ReduceOp::sum, {127, 1}, -128));
  EXPECT_TRUE(gives<std::int16_t>(ReduceOp::product, {-1, -32768}, -32768));
  EXPECT_TRUE(gives<std::uint16_t>(ReduceOp::product, {65535, 65535}, 1));
}

TEST_P(KernelSuite, EveryNaNComesOutAsThePositiveQuietOne) {
  const auto half = Float16::from_bits;
  const auto brain = BFloat16::from_bits;
  EXPECT_TRUE(gives(ReduceOp::sum, {half(0x7c00), half(0xfc00)}, half(0x7e00)));
  EXPECT_TRUE(gives(ReduceOp::sum, {half(0xffff), half(0x3c00)}, half(0x7e00)));
  EXPECT_TRUE(gives(ReduceOp::sum, {brain(0x7f80), brain(0xff80)}, brain(0x7fc0)));
  EXPECT_TRUE(gives(ReduceOp::sum, {brain(0xffff), brain(0x3f80)}, brain(0x7fc0)));
  EXPECT_TRUE(gives(ReduceOp::product, {0.0F, INFINITY}, NAN));
  EXPECT_TRUE(gives<double>(ReduceOp::average, {-INFINITY, INFINITY}, NAN));
}

TEST_P(KernelSuite, MinAndMaxKeepNaNAndOrderZeros) {
  for (const ReduceOp op : {ReduceOp::min, ReduceOp::max}) {
    EXPECT_TRUE(gives(op, {NAN, 1.0F, 2.0F}, NAN));
    EXPECT_TRUE(gives(op, {1.0F, -NAN, INFINITY}, NAN));
    EXPECT_TRUE(gives(op, {0.0, -0.0}, op == ReduceOp::min ? -0.0 : 0.0));
    EXPECT_TRUE(gives(op, {-0.0, 0.0}, op == ReduceOp::min ? -0.0 : 0.0));
  }
}

TEST_P(KernelSuite, KeepsSubnormals) {
  EXPECT_TRUE(gives(ReduceOp::sum, {0x1p-149F, 0x1p-149F}, 0x1p-148F));
  EXPECT_TRUE(gives(ReduceOp::product, {0x1p-1000, 0x1p-70}, 0x1p-1070));
  EXPECT_TRUE(gives(ReduceOp::sum, {BFloat16::from_bits(1), BFloat16::from_bits(2)},
                    BFloat16::from_bits(3)));
}

}  // namespace
}  // namespace gloo_rocm
