#include "tests/gloo_rocm/reduce/kernel_suite.h"

#include <array>
#include <cmath>
#include <complex>
#include <limits>
#include <utility>

#include "gloo_rocm/core/settings.h"

namespace gloo_rocm {
namespace {

constexpr std::array kFloat8Types{DataType::float8_e4m3, DataType::float8_e5m2,
                                  DataType::float8_e4m3_fnuz, DataType::float8_e5m2_fnuz};

// The bytes i / run, for i from 0 up.
reference::Bytes counting(std::size_t count, std::size_t run) {
  reference::Bytes bytes(count);
  for (std::size_t i = 0; i < count; ++i) bytes[i] = static_cast<std::byte>(i / run);
  return bytes;
}

TEST_P(KernelSuite, MatchesTheReferenceForEveryTypeAndOperator) {
  for (const DataType type : enumerators<DataType>()) {
    const std::vector<Bytes> inputs = random_inputs(type, 21, 523);
    for (const ReduceOp op : enumerators<ReduceOp>()) {
      if (op == ReduceOp::custom || why_undefined(type, op) != nullptr) continue;
      for (const int sources : {1, 2, 3, 8, 16, 21}) {
        ASSERT_TRUE(matches_reference(type, op, {inputs.begin(), inputs.begin() + sources}));
      }
    }
  }
}

TEST_P(KernelSuite, TakesAnyLengthAndAlignment) {
  using enum DataType;
  using enum ReduceOp;
  for (const auto& [type, op] : {std::pair{int8, sum},
                                 {float16, sum},
                                 {bfloat16, sum},
                                 {float64, sum},
                                 {float8_e5m2, sum},
                                 {boolean, bit_xor},
                                 {int32, bit_xor},
                                 {complex64, sum},
                                 {complex64, product},
                                 {complex128, sum},
                                 {complex128, product}}) {
    for (const std::size_t count : {1, 2, 7, 8, 9, 31, 32, 33, 64, 127, 128, 129, 300}) {
      const std::vector<Bytes> inputs = random_inputs(type, 3, count);
      for (const std::size_t shift : {1, 2, 8, 14}) {
        for (const Offsets offsets : {Offsets{shift, shift, shift}, Offsets{shift, 0, 0},
                                      Offsets{0, 0, shift}, Offsets{0, shift, shift, true}}) {
          ASSERT_TRUE(matches_reference(type, op, inputs, offsets)) << shift;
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

TEST_P(KernelSuite, CombinesEveryPairOf8BitFloats) {
  const std::vector<Bytes> pairs{counting(1 << 16, 1), counting(1 << 16, 256)};
  for (const DataType type : kFloat8Types) {
    for (const ReduceOp op : {ReduceOp::sum, ReduceOp::product, ReduceOp::min, ReduceOp::max,
                              ReduceOp::average, ReduceOp::scaled_sum}) {
      EXPECT_TRUE(matches_reference(type, op, pairs));
    }
  }
}

// One times a factor is that factor, so this narrows any float: each tie, and its two neighbours.
TEST_P(KernelSuite, RoundsToNearestEvenBetweenEveryTwo8BitFloats) {
  for (const DataType type : kFloat8Types) {
    Bytes ones(35);  // A whole vector of the widest kind, and a tail.
    for (std::size_t i = 0; i < ones.size(); ++i) {
      ones[i] = static_cast<std::byte>(reference::encode(type, i % 3 == 0 ? -1 : 1));
    }
    std::vector<float> ties{0x1p-149F, 0x1p16F, 0x1p127F, INFINITY};
    float step = 0;
    for (std::uint16_t bits = 0; std::isfinite(reference::decode(type, bits)); ++bits) {
      const float low = reference::decode(type, bits);
      const float high = reference::decode(type, static_cast<std::uint16_t>(bits + 1));
      if (std::isfinite(high)) step = high - low;
      ties.push_back(low + step / 2);
    }
    for (const float tie : ties) {
      for (const float factor : {std::nextafter(tie, 0.0F), tie, std::nextafter(tie, INFINITY)}) {
        ASSERT_TRUE(matches_reference(type, ReduceOp::scaled_sum, {ones}, {.factor = factor}, {}))
            << factor;
      }
    }
  }
}

TEST_P(KernelSuite, OverflowsAsEach8BitFormatSays) {
  EXPECT_TRUE(
      gives(ReduceOp::sum, {Float8E4M3(-448), Float8E4M3(-448)}, Float8E4M3::from_bits(0xfe)));
  EXPECT_TRUE(
      gives(ReduceOp::sum, {Float8E5M2(-57344), Float8E5M2(-4096)}, Float8E5M2::from_bits(0xfc)));
  EXPECT_TRUE(gives(ReduceOp::sum, {Float8E4M3Fnuz(240), Float8E4M3Fnuz(8)},
                    Float8E4M3Fnuz::from_bits(0x80)));
  EXPECT_TRUE(gives(ReduceOp::sum, {Float8E5M2Fnuz(57344), Float8E5M2Fnuz(4096)},
                    Float8E5M2Fnuz::from_bits(0x80)));
  // Only the result is rounded, so a partial sum may be out of range.
  EXPECT_TRUE(
      gives(ReduceOp::sum, {Float8E4M3(448), Float8E4M3(448), Float8E4M3(-448)}, Float8E4M3(448)));
}

TEST_P(KernelSuite, TakesEveryByteButZeroAsTrueAndGivesZeroOrOne) {
  const Bytes all = counting(259, 1);
  Bytes truths(all.size(), std::byte{1});
  truths[0] = truths[256] = std::byte{0};
  const Bytes falses(all.size());
  const auto is = [&](ReduceOp op, const std::vector<Bytes>& inputs, const Bytes& expected) {
    return reference::same_elements(DataType::boolean, reduce(DataType::boolean, op, inputs, {}),
                                    expected);
  };
  EXPECT_TRUE(is(ReduceOp::sum, {all}, truths));
  EXPECT_TRUE(is(ReduceOp::sum, {all, falses, all}, truths));
  EXPECT_TRUE(is(ReduceOp::bit_and, {all, truths}, truths));
  EXPECT_TRUE(is(ReduceOp::product, {all, falses}, falses));
  EXPECT_TRUE(is(ReduceOp::bit_xor, {all, truths}, falses));
  EXPECT_TRUE(is(ReduceOp::bit_xor, {all, truths, all}, truths));
}

TEST_P(KernelSuite, CombinesTheBitsOfIntegers) {
  EXPECT_TRUE(gives<std::int16_t>(ReduceOp::bit_and, {-2, 0x1235}, 0x1234));
  EXPECT_TRUE(gives<std::uint32_t>(ReduceOp::bit_or, {0x80000001, 0x00ff0001}, 0x80ff0001));
  EXPECT_TRUE(gives<std::int64_t>(ReduceOp::bit_xor, {-1, 5, 1}, ~4));
}

TEST_P(KernelSuite, ComputesWithComplexNumbers) {
  using Single = std::complex<float>;
  using Double = std::complex<double>;
  EXPECT_TRUE(gives<Single>(ReduceOp::product, {{1, 2}, {3, 4}, {0, 1}}, {-10, -5}));
  EXPECT_TRUE(gives<Double>(ReduceOp::average, {{1, 2}, {4, -8}}, {2.5, -3}));
  EXPECT_TRUE(gives<Single>(ReduceOp::scaled_sum, {{1, 2}, {3, 4}}, {2, 3}, 0.5));
}

// Each square here rounds. A fused multiply-add would leave its error behind in place of 0.
TEST_P(KernelSuite, RoundsEachProductBeforeAddingIt) {
  constexpr float kSingle = 1 + 0x1p-23F;
  constexpr double kDouble = 1 + 0x1p-52;
  EXPECT_TRUE(gives(ReduceOp::scaled_sum, {kSingle, -kSingle}, 0.0F, kSingle));
  EXPECT_TRUE(gives(ReduceOp::scaled_sum, {kDouble, -kDouble}, 0.0, kDouble));
  EXPECT_TRUE(gives<std::complex<float>>(
      ReduceOp::product, {{kSingle, kSingle}, {kSingle, kSingle}}, {0, 2 + 0x1p-21F}));
  EXPECT_TRUE(gives<std::complex<double>>(
      ReduceOp::product, {{kDouble, kDouble}, {kDouble, -kDouble}}, {2 + 0x1p-50, 0}));
}

TEST_P(KernelSuite, ScalesEachInputInTheWideType) {
  EXPECT_TRUE(gives(ReduceOp::scaled_sum, {0x1p127F, 0x1p127F}, 0x1p127F, 0.5));
  EXPECT_TRUE(gives(ReduceOp::scaled_sum, {Float16(60000), Float16(-59968)}, Float16(128), 4));
  EXPECT_TRUE(gives(ReduceOp::scaled_sum, {1.0}, 0.1, 0.1));
  // The factor is rounded to 1 first. Unrounded, it would make this the float after 1.75.
  EXPECT_TRUE(gives(ReduceOp::scaled_sum, {1.75F}, 1.75F, 1 + 0x1.8p-25));
}

TEST_P(KernelSuite, AveragesByTheDivisorAndNotByTheNumberOfSources) {
  for (const DataType type : enumerators<DataType>()) {
    if (!is_floating(type)) continue;
    for (const auto& [sources, divisor] : {std::pair{1, 3}, {2, 7}, {3, 64}, {3, 1}}) {
      EXPECT_TRUE(matches_reference(type, ReduceOp::average, random_inputs(type, sources, 131),
                                    {.divisor = divisor}, {}));
    }
  }
}

TEST_P(KernelSuite, WeighsEachOfTheFirst32SourcesOfAScaledSumAndDivides) {
  const auto filled = [](float value) {
    const std::vector elements(131, Float16(value));
    const std::span bytes = std::as_bytes(std::span(elements));
    return Bytes(bytes.begin(), bytes.end());
  };
  constexpr int kSources = 35;
  Scaling scaling{.divisor = 3, .factor = 0.25};
  for (int source = 0; source < 32; ++source) scaling.set_exponent(source, source * 7 % 15);
  for (int source = 0; source < kSources; ++source) {
    std::vector inputs(kSources, filled(0));
    inputs[source] = filled(3);
    EXPECT_EQ(reduce(DataType::float16, ReduceOp::scaled_sum, inputs, scaling),
              filled(std::ldexp(0.25F, source < 32 ? source * 7 % 15 : 0)))
        << "source " << source;
  }
}

TEST_P(KernelSuite, RoundsOnceAndInOrder) {
  // Rounding after each addition would lose every 1.
  EXPECT_TRUE(gives(ReduceOp::sum, {BFloat16(256), BFloat16(1), BFloat16(1)}, BFloat16(258)));
  EXPECT_TRUE(gives(ReduceOp::sum, {Float16(2048), Float16(1), Float16(1)}, Float16(2050)));
  EXPECT_TRUE(gives(ReduceOp::sum, {Float8E5M2(8), Float8E5M2(1), Float8E5M2(1)}, Float8E5M2(10)));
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

TEST_P(KernelSuite, AveragesShortIntegersFromMoreSourcesThanAGroupHasRanks) {
  EXPECT_TRUE(gives<std::uint16_t>(ReduceOp::average,
                                   std::vector<std::uint16_t>(kMaxRanks + 1, 65535), 65535));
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
