#include "benchmarks/pattern.h"

#include <algorithm>
#include <cmath>
#include <concepts>
#include <cstring>
#include <limits>
#include <type_traits>

namespace gloo_rocm::bench {

namespace {

__extension__ using Int128 = __int128;

// The type in which elements are combined.
template <class T>
using Wide = std::conditional_t<std::integral<T>, Int128,
                                std::conditional_t<std::same_as<T, double>, double, float>>;

template <class Visitor>
auto with_type(DataType type, Visitor visit) {
  switch (type) {
    case DataType::int8: return visit(std::int8_t{});
    case DataType::uint8: return visit(std::uint8_t{});
    case DataType::int16: return visit(std::int16_t{});
    case DataType::uint16: return visit(std::uint16_t{});
    case DataType::int32: return visit(std::int32_t{});
    case DataType::uint32: return visit(std::uint32_t{});
    case DataType::int64: return visit(std::int64_t{});
    case DataType::uint64: return visit(std::uint64_t{});
    case DataType::float16: return visit(Float16{});
    case DataType::bfloat16: return visit(BFloat16{});
    case DataType::float32: return visit(float{});
    case DataType::float64: return visit(double{});
    default: break;
  }
  throw InvalidArgument("unknown element type");
}

// The pattern whose element i is `element(T{}, i)`.
template <class Element>
Pattern tabulate(const Workload& work, Element element) {
  return with_type(work.type, [&]<class T>(T zero) {
    Pattern pattern(std::min<std::uint64_t>(work.count(), kPeriod) * sizeof(T));
    for (std::size_t i = 0; i < pattern.size() / sizeof(T); ++i) {
      const T value = element(zero, i);
      std::memcpy(&pattern[i * sizeof(T)], &value, sizeof(T));
    }
    return pattern;
  });
}

template <class T>
T from_double(double value) {
  return static_cast<T>(static_cast<Wide<T>>(value));
}

// Random bits that any rank can compute for any other.
std::uint64_t draw(int rank, std::size_t index) {
  constexpr std::uint64_t kGoldenRatio = 0x9e3779b97f4a7c15;
  std::uint64_t bits = (rank * kPeriod) + index + 1;
  for (int round = 0; round < 3; ++round) {
    bits *= kGoldenRatio;
    bits ^= bits >> 32;
  }
  return bits;
}

// From 1 up to, but without, 2.
double mantissa(std::uint64_t bits) {
  return 1 + std::ldexp(static_cast<double>(bits >> 12), -52);
}

// Positive numbers of a type are normal from 2^least up to, but without, 2^limit.
struct Exponents {
  int least;
  int limit;
};

Exponents exponents(DataType type) {
  switch (type) {
    case DataType::float16: return {-14, 16};
    case DataType::bfloat16:
    case DataType::float32: return {-126, 128};
    case DataType::float64: return {-1022, 1024};
    default: return {0, static_cast<int>(8 * size_of(type)) - 1};
  }
}

bool grows(const Workload& work) {
  return work.reduces() && work.op == ReduceOp::sum && work.in_place;
}

// Where a result must stay exact or in range in a group of any size, eight ranks per element take
// part and the others give the identity. Eight terms up to 32 are exact even in bfloat16.
template <class T>
T checked_element(const Workload& work, Promise promise, int rank, int ranks, std::size_t index) {
  const std::uint64_t bits = draw(rank, index);
  if constexpr (std::integral<T>) {
    // Even factors would soon wrap to zero.
    return static_cast<T>(work.op == ReduceOp::product ? bits | 1 : bits);
  } else {
    const bool takes_part = (rank + (8 * index)) % ranks < 8;
    const bool any_order = work.reduces() && promise != Promise::ordered;
    const double sign = (bits & 1) == 0 ? 1 : -1;
    const double scale = (bits & 2) == 0 ? sign * 2 : sign / 2;
    if (any_order && work.op == ReduceOp::sum) {
      return from_double<T>(takes_part ? sign * static_cast<double>(1 + (bits >> 59)) : 0);
    }
    if (work.reduces() && work.op == ReduceOp::product) {
      if (!takes_part) return from_double<T>(sign);
      if (any_order) return from_double<T>(scale);
    }
    return from_double<T>(scale * mantissa(bits));
  }
}

template <class Number>
Number combine(ReduceOp op, Number a, Number b) {
  if (op == ReduceOp::min) return std::min(a, b);
  if (op == ReduceOp::max) return std::max(a, b);
  if (op != ReduceOp::product) return a + b;
  if constexpr (std::floating_point<Number>) {
    return a * b;
  } else {
    return Number{static_cast<std::uint64_t>(a) * static_cast<std::uint64_t>(b)};
  }
}

}  // namespace

Pattern timed_input(const Workload& work, int rank) {
  const int exponent = grows(work) ? exponents(work.type).least : 0;
  return tabulate(work, [&]<class T>(T, std::size_t index) {
    // Only 1 survives being raised to a power again and again.
    if (work.reduces() && work.op == ReduceOp::product) return from_double<T>(1);
    return from_double<T>(std::ldexp(mantissa(draw(rank, index)), exponent));
  });
}

std::uint64_t calls_per_fill(const Workload& work, int ranks) {
  if (!grows(work) || ranks == 1) return std::numeric_limits<std::uint64_t>::max();
  const auto [least, limit] = exponents(work.type);
  // The extra quarter leaves room for partial sums that are rounded up.
  const double calls = (limit - least - 1) / std::log2(1.25 * ranks);
  return std::max<std::uint64_t>(1, static_cast<std::uint64_t>(calls));
}

Pattern checked_input(const Workload& work, Promise promise, int rank, int ranks) {
  return tabulate(work, [&]<class T>(T, std::size_t index) {
    return checked_element<T>(work, promise, rank, ranks, index);
  });
}

Pattern expected_output(const Workload& work, Promise promise, int ranks) {
  if (!work.reduces()) return checked_input(work, promise, work.root, ranks);
  return tabulate(work, [&]<class T>(T, std::size_t index) {
    const auto input = [&](int rank) {
      return static_cast<Wide<T>>(checked_element<T>(work, promise, rank, ranks, index));
    };
    Wide<T> result = input(0);
    for (int rank = 1; rank < ranks; ++rank) result = combine(work.op, result, input(rank));
    if (work.op == ReduceOp::average) result /= static_cast<Wide<T>>(ranks);
    return static_cast<T>(result);
  });
}

}  // namespace gloo_rocm::bench
