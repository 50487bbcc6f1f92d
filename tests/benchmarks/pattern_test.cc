#include "benchmarks/pattern.h"

#include <gtest/gtest.h>

#include <algorithm>
#include <cmath>
#include <cstring>
#include <functional>
#include <set>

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
Workload allreduce(ReduceOp op) {
  return {.bytes = kCount * sizeof(T), .type = data_type_of<T>(), .op = op};
}

// From the last rank to the first, rounding after every step.
template <class T, class Op>
bool is_right_backwards(ReduceOp op, Op combine, Promise promise, int ranks) {
  const Workload work = allreduce<T>(op);
  std::vector<T> result = elements<T>(checked_input(work, promise, ranks - 1, ranks));
  for (int rank = ranks - 2; rank >= 0; --rank) {
    std::ranges::transform(result, elements<T>(checked_input(work, promise, rank, ranks)),
                           result.begin(), [&](T a, T b) { return T(combine(a, b)); });
  }
  return result == elements<T>(expected_output(work, promise, ranks));
}

template <class T>
void expect_exact_in_any_order(int ranks) {
  EXPECT_TRUE(is_right_backwards<T>(ReduceOp::sum, std::plus{}, Promise::any_order, ranks));
  EXPECT_TRUE(
      is_right_backwards<T>(ReduceOp::product, std::multiplies{}, Promise::any_order, ranks));
}

template <class T>
void expect_normal_until_refilled(int ranks, float least_normal) {
  const Workload work = allreduce<T>(ReduceOp::sum);
  for (T value : elements<T>(timed_input(work, 0))) {
    EXPECT_GE(value, least_normal);
    for (std::uint64_t call = 0; call < calls_per_fill(work, ranks); ++call) {
      T sum = value;
      for (int rank = 1; rank < ranks; ++rank) sum = T(sum + value);
      value = sum;
    }
    EXPECT_TRUE(std::isfinite(static_cast<float>(value)));
  }
}

TEST(BenchmarkPattern, DataForUnorderedAlgorithmsIsExactInAnyOrder) {
  for (const int ranks : {1, 2, 3, 9, 17, 1000}) {
    SCOPED_TRACE(ranks);
    expect_exact_in_any_order<Float16>(ranks);
    expect_exact_in_any_order<BFloat16>(ranks);
    expect_exact_in_any_order<float>(ranks);
    expect_exact_in_any_order<std::int8_t>(ranks);
  }
}

TEST(BenchmarkPattern, DataForOrderedAlgorithmsShowsAnyOtherRounding) {
  EXPECT_FALSE(is_right_backwards<BFloat16>(ReduceOp::sum, std::plus{}, Promise::ordered, 3));
  EXPECT_FALSE(is_right_backwards<float>(ReduceOp::sum, std::plus{}, Promise::ordered, 3));
}

TEST(BenchmarkPattern, TheMeanOfIntegersDoesNotWrap) {
  const Workload work = allreduce<std::int8_t>(ReduceOp::average);
  const auto a = elements<std::int8_t>(checked_input(work, Promise::ordered, 0, 2));
  const auto b = elements<std::int8_t>(checked_input(work, Promise::ordered, 1, 2));
  const auto mean = elements<std::int8_t>(expected_output(work, Promise::ordered, 2));
  for (std::size_t i = 0; i < kCount; ++i) EXPECT_EQ(mean[i], (a[i] + b[i]) / 2);
}

TEST(BenchmarkPattern, RanksAndElementsDiffer) {
  std::set<double> values;
  for (int rank = 0; rank < 4; ++rank) {
    const Pattern input =
        checked_input(allreduce<double>(ReduceOp::sum), Promise::ordered, rank, 4);
    for (const double value : elements<double>(input)) values.insert(value);
  }
  EXPECT_EQ(values.size(), 4 * kCount);
}

TEST(BenchmarkPattern, TimedSumsStayNormalUntilTheyAreRefilled) {
  for (const int ranks : {2, 3, 8, 100, 256}) {
    SCOPED_TRACE(ranks);
    expect_normal_until_refilled<Float16>(ranks, 0x1p-14F);
    expect_normal_until_refilled<BFloat16>(ranks, 0x1p-126F);
    expect_normal_until_refilled<float>(ranks, 0x1p-126F);
  }
}

}  // namespace
}  // namespace gloo_rocm::bench
