#include "benchmarks/check/pattern.h"

#include <gtest/gtest.h>

#include <algorithm>
#include <cmath>
#include <complex>
#include <cstring>
#include <functional>
#include <set>

#include "benchmarks/check/pattern.h"

namespace gloo_rocm::bench {
namespace {

constexpr std::size_t kCount = 64;

template <class T>
std::vector<T> elements(const Pattern& pattern) {
  std::vector<T> values(pattern.size() / sizeof(T));
  std::memcpy(values.data(), pattern.data(), pattern.size());
  return values;
}

template <class T>
Workload allreduce(ReduceOp op, int ranks) {
  return {.bytes = kCount * sizeof(T), .type = data_type_of<T>(), .op = op, .ranks = ranks};
}

Pattern data_of(const Workload& work, Guarantee guarantee, int source) {
  return expected_output(work, guarantee, {Buffer(nullptr, kCount, work.type), source});
}

// From the last rank to the first, rounding after every step.
template <class T, class Op>
bool is_right_backwards(ReduceOp op, Op combine, Guarantee guarantee, int ranks) {
  const Workload work = allreduce<T>(op, ranks);
  std::vector<T> result = elements<T>(data_of(work, guarantee, ranks - 1));
  for (int rank = ranks - 2; rank >= 0; --rank) {
    std::ranges::transform(result, elements<T>(data_of(work, guarantee, rank)), result.begin(),
                           [&](T a, T b) { return T(combine(a, b)); });
  }
  return std::memcmp(result.data(), data_of(work, guarantee, kReduced).data(), work.bytes) == 0;
}

template <class T>
void expect_exact_in_any_order(int ranks) {
  EXPECT_TRUE(is_right_backwards<T>(ReduceOp::sum, std::plus{}, Guarantee::any_order, ranks));
  EXPECT_TRUE(
      is_right_backwards<T>(ReduceOp::product, std::multiplies{}, Guarantee::any_order, ranks));
}

template <class T>
void expect_normal_until_refilled(int ranks, float factor, float least_normal) {
  Workload work = allreduce<T>(factor == 1 ? ReduceOp::sum : ReduceOp::scaled_sum, ranks);
  work.factor = factor;
  for (T value : elements<T>(timed_input(work, 0))) {
    EXPECT_GE(value, least_normal);
    for (std::uint64_t call = 0; call < calls_per_fill(work); ++call) {
      T sum(factor * value);
      for (int rank = 1; rank < ranks; ++rank) sum = T(sum + (factor * value));
      value = sum;
    }
    EXPECT_TRUE(std::isfinite(static_cast<float>(value)));
    EXPECT_GE(value, least_normal);
  }
}

TEST(BenchmarkPattern, DataForUnorderedAlgorithmsIsExactInAnyOrder) {
  for (const int ranks : {1, 2, 3, 9, 17, 1000}) {
    SCOPED_TRACE(ranks);
    expect_exact_in_any_order<Float8E4M3Fnuz>(ranks);
    expect_exact_in_any_order<Float8E5M2>(ranks);
    expect_exact_in_any_order<Float16>(ranks);
    expect_exact_in_any_order<BFloat16>(ranks);
    expect_exact_in_any_order<float>(ranks);
    expect_exact_in_any_order<std::complex<float>>(ranks);
    expect_exact_in_any_order<std::int8_t>(ranks);
  }
}

TEST(BenchmarkPattern, DataForOrderedAlgorithmsShowsAnyOtherRounding) {
  EXPECT_FALSE(is_right_backwards<BFloat16>(ReduceOp::sum, std::plus{}, Guarantee::ordered, 3));
  EXPECT_FALSE(is_right_backwards<float>(ReduceOp::sum, std::plus{}, Guarantee::ordered, 3));
}

TEST(BenchmarkPattern, TheUsersFunctionShowsAnyOtherOrder) {
  const auto combine = [](int total, int next) { return (3 * total) + next; };
  EXPECT_FALSE(is_right_backwards<std::uint8_t>(ReduceOp::custom, combine, Guarantee::ordered, 2));
}

TEST(BenchmarkPattern, ALargeGroupDoesNotMakeEveryLogicalResultTheSame) {
  using enum ReduceOp;
  for (const ReduceOp op : {sum, product, min, max, bit_and, bit_or, bit_xor}) {
    for (const Workload& work : {allreduce<bool>(op, 100), allreduce<std::uint8_t>(op, 100)}) {
      const Pattern result = data_of(work, Guarantee::ordered, kReduced);
      EXPECT_GT(std::set(result.begin(), result.end()).size(), 1) << name_of(op);
    }
  }
}

TEST(BenchmarkPattern, TheMeanOfIntegersDoesNotWrap) {
  const Workload work = allreduce<std::int8_t>(ReduceOp::average, 2);
  const auto a = elements<std::int8_t>(data_of(work, Guarantee::ordered, 0));
  const auto b = elements<std::int8_t>(data_of(work, Guarantee::ordered, 1));
  const auto mean = elements<std::int8_t>(data_of(work, Guarantee::ordered, kReduced));
  for (std::size_t i = 0; i < kCount; ++i) EXPECT_EQ(mean[i], (a[i] + b[i]) / 2);
}

TEST(BenchmarkPattern, RanksAndElementsDiffer) {
  std::set<double> values;
  for (int rank = 0; rank < 4; ++rank) {
    const Pattern input = data_of(allreduce<double>(ReduceOp::sum, 4), Guarantee::ordered, rank);
    for (const double value : elements<double>(input)) values.insert(value);
  }
  EXPECT_EQ(values.size(), 4 * kCount);
}

TEST(BenchmarkPattern, TimedSumsStayNormalUntilTheyAreRefilled) {
  for (const int ranks : {2, 3, 8, 100, 256}) {
    for (const float factor : {1.0F, 0.001F, 3.0F}) {
      SCOPED_TRACE(testing::Message() << ranks << " ranks, factor " << factor);
      expect_normal_until_refilled<Float16>(ranks, factor, 0x1p-14F);
      expect_normal_until_refilled<BFloat16>(ranks, factor, 0x1p-126F);
      expect_normal_until_refilled<float>(ranks, factor, 0x1p-126F);
    }
    expect_normal_until_refilled<Float8E4M3Fnuz>(ranks, 1, 0x1p-7F);
  }
}

}  // namespace
}  // namespace gloo_rocm::bench
