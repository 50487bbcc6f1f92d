#include <bit>
#include <cmath>
#include <vector>

#include <gtest/gtest.h>

#include "gloo_rocm/float16.h"
#include "gloo_rocm/float8.h"
#include "tests/fixtures/reference.h"

namespace gloo_rocm {
namespace {

template <class T>
class Conversion : public testing::Test {};
using SixteenBitTypes = testing::Types<Float16, BFloat16>;
TYPED_TEST_SUITE(Conversion, SixteenBitTypes, );

TYPED_TEST(Conversion, WidensEveryValueExactly) {
  for (unsigned pattern = 0; pattern <= 0xffff; ++pattern) {
    const auto bits = static_cast<std::uint16_t>(pattern);
    const float wide = TypeParam::from_bits(bits);
    const float expected = reference::decode(data_type_of<TypeParam>(), bits);
    if (std::isnan(expected)) {
      ASSERT_TRUE(std::isnan(wide) && std::isnan(static_cast<float>(TypeParam(wide)))) << bits;
    } else {
      ASSERT_EQ(std::bit_cast<unsigned>(wide), std::bit_cast<unsigned>(expected)) << bits;
      ASSERT_EQ(TypeParam(wide).bits(), bits);
    }
  }
}

TYPED_TEST(Conversion, RoundsToNearestEvenBetweenEveryTwoValues) {
  constexpr DataType kType = data_type_of<TypeParam>();
  for (unsigned pattern = 0; pattern < 0xffff; ++pattern) {
    const auto below = static_cast<std::uint16_t>(pattern);
    const auto above = static_cast<std::uint16_t>(pattern + 1);
    const double low = reference::decode(kType, below);
    double high = reference::decode(kType, above);
    if (!std::isfinite(low)) continue;
    // Past the largest value, rounding goes as if the steps went on.
    if (std::isinf(high))
      high = 2 * low - reference::decode(kType, static_cast<std::uint16_t>(below - 1));
    const auto tie = static_cast<float>((low + high) / 2);
    ASSERT_EQ(TypeParam(tie).bits(), pattern % 2 == 0 ? below : above);
    ASSERT_EQ(TypeParam(std::nextafter(tie, 0.0F)).bits(), below);
    ASSERT_EQ(TypeParam(std::nextafter(tie, std::copysign(INFINITY, tie))).bits(), above);
  }
}

TYPED_TEST(Conversion, NarrowsFloatsOfEverySize) {
  for (std::uint64_t bits = 0; bits <= 0xffffffff; bits += 65521) {
    const auto value = std::bit_cast<float>(static_cast<std::uint32_t>(bits));
    if (std::isnan(value)) continue;
    ASSERT_EQ(TypeParam(value).bits(), reference::encode(data_type_of<TypeParam>(), value))
        << value;
  }
}

TYPED_TEST(Conversion, KeepsANaNWhosePayloadIsTooLowToSurvive) {
  EXPECT_TRUE(std::isnan(static_cast<float>(TypeParam(std::bit_cast<float>(0x7f800001U)))));
  EXPECT_TRUE(std::isnan(static_cast<float>(TypeParam(std::bit_cast<float>(0xffffffffU)))));
}

TEST(SixteenBitFloats, HaveTheStandardEncodings) {
  static_assert(sizeof(Float16) == 2 && std::is_trivial_v<Float16>);
  static_assert(sizeof(BFloat16) == 2 && std::is_trivial_v<BFloat16>);
  EXPECT_EQ(Float16(1.0F).bits(), 0x3c00);
  EXPECT_EQ(Float16(65504.0F).bits(), 0x7bff);
  EXPECT_EQ(Float16(-0x1p-24F).bits(), 0x8001);
  EXPECT_EQ(BFloat16(1.0F).bits(), 0x3f80);
  EXPECT_EQ(BFloat16(-3.140625F).bits(), 0xc049);
}

template <class T>
class EightBitConversion : public testing::Test {};
using EightBitTypes = testing::Types<Float8E4M3, Float8E5M2, Float8E4M3Fnuz, Float8E5M2Fnuz>;
TYPED_TEST_SUITE(EightBitConversion, EightBitTypes, );

TYPED_TEST(EightBitConversion, WidensEveryValueExactly) {
  static_assert(sizeof(TypeParam) == 1 && std::is_trivial_v<TypeParam>);
  for (unsigned pattern = 0; pattern <= 0xff; ++pattern) {
    const auto bits = static_cast<std::uint8_t>(pattern);
    const float wide = TypeParam::from_bits(bits);
    const float expected = reference::decode(data_type_of<TypeParam>(), bits);
    if (std::isnan(expected)) {
      ASSERT_TRUE(std::isnan(wide)) << pattern;
    } else {
      ASSERT_EQ(std::bit_cast<unsigned>(wide), std::bit_cast<unsigned>(expected)) << pattern;
      ASSERT_EQ(TypeParam(wide).bits(), bits);
    }
  }
}

// Every value and every tie is a float with at most four fraction bits.
TYPED_TEST(EightBitConversion, NarrowsEveryTieAndItsNeighbours) {
  for (std::uint32_t upper = 0; upper < 1 << 13; ++upper) {
    for (const std::uint32_t bits : {(upper << 19) - 1, upper << 19, (upper << 19) + 1}) {
      const auto value = std::bit_cast<float>(bits);
      ASSERT_EQ(TypeParam(value).bits(), reference::encode(data_type_of<TypeParam>(), value))
          << value;
    }
  }
}

template <class T>
std::vector<int> encodings_of(const std::vector<float>& values) {
  std::vector<int> encodings;
  for (const float value : values) encodings.push_back(T(value).bits());
  return encodings;
}

TEST(EightBitFloats, HaveTheStandardEncodings) {
  using Bits = std::vector<int>;
  static_assert(Float8E4M3(1.5F) == 1.5F);
  // One, the least subnormal, the largest value, -0, the last tie, beyond it, -infinity and NaN.
  EXPECT_EQ(encodings_of<Float8E4M3>({1, 0x1p-9F, 448, -0.0F, 464, 1000, -INFINITY, NAN}),
            (Bits{0x38, 0x01, 0x7e, 0x80, 0x7e, 0x7e, 0xfe, 0x7f}));
  EXPECT_EQ(encodings_of<Float8E5M2>({1, 0x1p-16F, 57344, -0.0F, 61440, 1e9F, -INFINITY, NAN}),
            (Bits{0x3c, 0x01, 0x7b, 0x80, 0x7c, 0x7c, 0xfc, 0x7e}));
  EXPECT_EQ(encodings_of<Float8E4M3Fnuz>({1, 0x1p-10F, 240, -0.0F, 248, 1000, -INFINITY, NAN}),
            (Bits{0x40, 0x01, 0x7f, 0x00, 0x80, 0x80, 0x80, 0x80}));
  EXPECT_EQ(encodings_of<Float8E5M2Fnuz>({1, 0x1p-17F, 57344, -0.0F, 61440, 1e9F, -INFINITY, NAN}),
            (Bits{0x40, 0x01, 0x7f, 0x00, 0x80, 0x80, 0x80, 0x80}));
}

}  // namespace
}  // namespace gloo_rocm
