#include "gloo_rocm/reduce/rules.h"

#include <array>
#include <complex>
#include <string>

#include <gtest/gtest.h>

#include "support/names.h"

namespace gloo_rocm {
namespace {

std::string operators_for(DataType type) {
  std::string names;
  for (const ReduceOp op : enumerators<ReduceOp>()) {
    if (why_undefined(type, op) == nullptr) names.append(name_of(op)).append(" ");
  }
  return names;
}

TEST(Rules, EachKindOfTypeHasItsOperators) {
  for (const DataType type : enumerators<DataType>()) {
    const std::string_view name = name_of(type);
    std::string_view expected = "sum product min max average bit_and bit_or bit_xor custom ";
    if (name == "bool") expected = "sum product min max bit_and bit_or bit_xor custom ";
    if (name.starts_with("complex")) expected = "sum product average scaled_sum custom ";
    if (name.find("float") != name.npos)
      expected = "sum product min max average scaled_sum custom ";
    EXPECT_EQ(operators_for(type), expected) << name;
  }
}

template <class T>
std::string_view name_if_sizes_agree() {
  return size_of(data_type_of<T>()) == sizeof(T) ? name_of(data_type_of<T>()) : "another size";
}

TEST(Elements, HaveTheirDataTypes) {
  static_assert(!Element<std::complex<long double>> && !Element<std::array<float, 2>>);
  EXPECT_EQ(name_if_sizes_agree<bool>(), "bool");
  EXPECT_EQ(name_if_sizes_agree<char>(), "uint8");
  EXPECT_EQ(name_if_sizes_agree<std::complex<float>>(), "complex64");
  EXPECT_EQ(name_if_sizes_agree<std::complex<double>>(), "complex128");
  EXPECT_EQ(name_if_sizes_agree<Float8E4M3>(), "float8_e4m3");
  EXPECT_EQ(name_if_sizes_agree<Float8E5M2>(), "float8_e5m2");
  EXPECT_EQ(name_if_sizes_agree<Float8E4M3Fnuz>(), "float8_e4m3_fnuz");
  EXPECT_EQ(name_if_sizes_agree<Float8E5M2Fnuz>(), "float8_e5m2_fnuz");
}

}  // namespace
}  // namespace gloo_rocm
