#include "benchmarks/check/pattern.h"

#include <algorithm>
#include <cmath>
#include <complex>
#include <concepts>
#include <cstdint>
#include <cstring>
#include <functional>
#include <limits>
#include <type_traits>
#include <vector>

#include "gloo_rocm/error.h"
#include "gloo_rocm/types.h"

namespace gloo_rocm::bench {

namespace {

__extension__ using Int128 = __int128;

template <class T>
concept ComplexNumber = requires(T number) { number.imag(); };

// The type in which elements are combined.
template <class T>
using Widened =
    std::conditional_t<std::integral<T>, Int128,
                       std::conditional_t<std::same_as<T, double> || ComplexNumber<T>, T, float>>;

// Returns `visit(T{})`.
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
    case DataType::boolean: return visit(bool{});
    case DataType::complex64: return visit(std::complex<float>{});
    case DataType::complex128: return visit(std::complex<double>{});
    case DataType::float8_e4m3: return visit(Float8E4M3{});
    case DataType::float8_e5m2: return visit(Float8E5M2{});
    case DataType::float8_e4m3_fnuz: return visit(Float8E4M3Fnuz{});
    case DataType::float8_e5m2_fnuz: return visit(Float8E5M2Fnuz{});
  }
  throw InvalidArgument("unknown element type");
}

// A real type drops the imaginary part.
using Number = std::complex<double>;

template <class T>
T to_element(Number number) {
  if constexpr (ComplexNumber<T>) {
    return T(number);
  } else {
    return static_cast<T>(static_cast<Widened<T>>(number.real()));
  }
}

// The first `count` results of `element(index)`, but at most one period.
template <class Make>
Pattern tabulate(std::uint64_t count, Make element) {
  constexpr std::size_t kSize = sizeof(element(0));
  Pattern pattern(std::min<std::uint64_t>(count, kPeriod) * kSize);
  for (std::size_t i = 0; i < pattern.size() / kSize; ++i) {
    const auto value = element(i);
    std::memcpy(&pattern[i * kSize], &value, kSize);
  }
  return pattern;
}

// Random bits that any rank can compute for any source.
std::uint64_t random_bits(int source, std::size_t index) {
  constexpr std::uint64_t kGoldenRatio = 0x9e3779b97f4a7c15;
  std::uint64_t bits = (source * kPeriod) + index + 1;
  for (int round = 0; round < 3; ++round) {
    bits *= kGoldenRatio;
    bits ^= bits >> 32;
  }
  return bits;
}

// A complex number whose two parts are in [1, 2).
Number mantissas(std::uint64_t bits) {
  const auto from = [](std::uint64_t high) {
    return 1 + (static_cast<double>(high >> 12) * 0x1p-52);
  };
  return {from(bits), from(bits << 20)};
}

// Positive numbers of a type are normal, and finite once rounded, from 2^least to below 2^limit.
struct Exponents {
  int least;
  int limit;
};

Exponents exponents(DataType type) {
  switch (type) {
    case DataType::float8_e4m3:
    case DataType::float8_e4m3_fnuz: return {-6, 7};
    case DataType::float8_e5m2:
    case DataType::float8_e5m2_fnuz: return {-14, 15};
    case DataType::float16: return {-14, 16};
    case DataType::bfloat16:
    case DataType::float32:
    case DataType::complex64: return {-126, 128};
    case DataType::float64:
    case DataType::complex128: return {-1022, 1024};
    default: return {0, static_cast<int>(8 * size_of(type)) - 1};
  }
}

// What each call multiplies the timed data by.
double growth(const Workload& work) {
  if (!work.reduces() || !work.in_place || work.type == DataType::boolean) return 1;
  if (work.op == ReduceOp::scaled_sum) return std::abs(work.factor) * work.sources();
  return work.op == ReduceOp::sum ? work.sources() : 1;
}

// One element of one source's checked data. In a group of any size, the result must stay exact and
// in range, and must still show a missing source. For that, some operators take only a few sources
// in each element, and the other sources give the operator's identity.
class RandomElement {
 public:
  RandomElement(const Workload& work, Guarantee guarantee, int source, std::size_t index)
      : work_(work),
        any_order_(guarantee != Guarantee::ordered),
        position_((source + index) % work.sources()),
        bits_(random_bits(source, index)) {}

  std::uint64_t integer() const {
    const bool is_bool = work_.type == DataType::boolean;
    const std::uint64_t bits = is_bool ? bits_ & 1 : bits_;
    if (!work_.reduces() || work_.op == ReduceOp::custom) return bits;
    const bool is_and = work_.op == ReduceOp::bit_and ||
                        (is_bool && (work_.op == ReduceOp::product || work_.op == ReduceOp::min));
    if (is_and) return position_ < 2 ? bits : ~std::uint64_t{0};
    if (is_bool || work_.op == ReduceOp::bit_or) return position_ < 2 ? bits : 0;
    // Even factors would soon wrap to zero.
    return work_.op == ReduceOp::product ? bits | 1 : bits;
  }

  Number floating() const {
    const Number anything = scale() * mantissas(bits_);
    if (!work_.reduces()) return anything;
    if (work_.op == ReduceOp::product && !takes_part()) return sign();
    if (!any_order_) return anything;
    switch (work_.op) {
      case ReduceOp::sum:
      case ReduceOp::average: return takes_part() ? exact_term() : 0;
      case ReduceOp::product: return exact_factor();
      // With an arbitrary factor, only a sum of one term is rounded alike in every order.
      case ReduceOp::scaled_sum: return position_ == 0 ? mantissas(bits_) : 0;
      default: return anything;
    }
  }

 private:
  bool is_8_bit() const { return size_of(work_.type) == 1; }
  bool takes_part() const { return position_ < (is_8_bit() ? 4 : 8); }
  double sign() const { return (bits_ & 1) == 0 ? 1 : -1; }
  double scale() const { return (bits_ & 2) == 0 ? sign() * 2 : sign() / 2; }

  // Eight terms up to 32 are exact even in bfloat16, and four up to 2 in any 8-bit float.
  Number exact_term() const {
    const auto term = [this](std::uint64_t bits) {
      return sign() * static_cast<double>(1 + (bits % (is_8_bit() ? 2 : 32)));
    };
    return {term(bits_ >> 8), term(bits_ >> 16)};
  }

  // No product of these two complex numbers has a zero part, whose sign would show the order.
  Number exact_factor() const {
    if (work_.type != DataType::complex64 && work_.type != DataType::complex128) return scale();
    return scale() * ((bits_ & 4) == 0 ? Number(2, 1) : Number(3, 2));
  }

  const Workload& work_;
  bool any_order_;
  std::uint64_t position_;
  std::uint64_t bits_;
};

using Inputs = std::function<Pattern(int source)>;

// The compiler must not fuse a product with the addition that follows it.
template <std::floating_point Real>
Real times(Real a, Real b) {
  const volatile Real product = a * b;
  return product;
}

Int128 times(Int128 a, Int128 b) {
  return Int128{static_cast<std::uint64_t>(a) * static_cast<std::uint64_t>(b)};
}

template <class Real>
std::complex<Real> times(std::complex<Real> a, std::complex<Real> b) {
  return {times(a.real(), b.real()) - times(a.imag(), b.imag()),
          times(a.real(), b.imag()) + times(a.imag(), b.real())};
}

template <class Wide>
Wide scaled(Wide value, double factor) {
  if constexpr (ComplexNumber<Wide>) {
    return {scaled(value.real(), factor), scaled(value.imag(), factor)};
  } else {
    return times(value, static_cast<Wide>(factor));
  }
}

template <class Wide>
Wide divided(Wide value, int divisor) {
  if constexpr (ComplexNumber<Wide>) {
    return {divided(value.real(), divisor), divided(value.imag(), divisor)};
  } else {
    return value / static_cast<Wide>(divisor);
  }
}

template <class Wide>
Wide combine(ReduceOp op, Wide a, Wide b) {
  if constexpr (std::same_as<Wide, Int128>) {
    if (op == ReduceOp::bit_and) return a & b;
    if (op == ReduceOp::bit_or) return a | b;
    if (op == ReduceOp::bit_xor) return a ^ b;
  }
  if constexpr (!ComplexNumber<Wide>) {
    if (op == ReduceOp::min) return std::min(a, b);
    if (op == ReduceOp::max) return std::max(a, b);
  }
  return op == ReduceOp::product ? times(a, b) : a + b;
}

template <class T>
Pattern fold_elements(const Workload& work, ReduceOp op, int sources, const Inputs& input_of) {
  Pattern bytes;
  std::vector<Widened<T>> totals;
  for (int source = 0; source < sources; ++source) {
    bytes = input_of(source);
    totals.resize(bytes.size() / sizeof(T));
    for (std::size_t i = 0; i < totals.size(); ++i) {
      T element;
      std::memcpy(&element, &bytes[i * sizeof(T)], sizeof(T));
      auto next = static_cast<Widened<T>>(+element);
      if (op == ReduceOp::scaled_sum) next = scaled(next, work.factor);
      totals[i] = source == 0 ? next : combine(op, totals[i], next);
    }
  }
  for (std::size_t i = 0; i < totals.size(); ++i) {
    const auto result =
        static_cast<T>(op == ReduceOp::average ? divided(totals[i], sources) : totals[i]);
    std::memcpy(&bytes[i * sizeof(T)], &result, sizeof(T));
  }
  return bytes;
}

Pattern fold(const Workload& work, ReduceOp op, int sources, const Inputs& input_of) {
  if (op != ReduceOp::custom) {
    return with_type(work.type,
                     [&]<class T>(T) { return fold_elements<T>(work, op, sources, input_of); });
  }
  Pattern total = input_of(0);
  for (int source = 1; source < sources; ++source) {
    triple_and_add(total.data(), input_of(source).data(), total.size());
  }
  return total;
}

}  // namespace

Pattern timed_input(const Workload& work, int rank) {
  const auto [least, limit] = exponents(work.type);
  const double rate = growth(work);
  const double start = rate == 1 ? 1 : std::ldexp(1.0, rate > 1 ? least : limit - 2);
  // Only 1 stays finite and non-zero under repeated products.
  const bool is_product = work.reduces() && work.op == ReduceOp::product;
  return with_type(work.type, [&]<class T>(T) {
    return tabulate(work.count(), [&](std::size_t index) {
      return to_element<T>(is_product ? 1 : start * mantissas(random_bits(rank, index)));
    });
  });
}

std::uint64_t calls_per_fill(const Workload& work) {
  const double rate = growth(work);
  if (rate == 1) return std::numeric_limits<std::uint64_t>::max();
  const auto [least, limit] = exponents(work.type);
  // The extra quarter leaves room for the rounding of partial sums.
  const double calls = (limit - least - 2) / std::log2(1.25 * std::max(rate, 1 / rate));
  return std::max<std::uint64_t>(1, static_cast<std::uint64_t>(calls));
}

Pattern checked_input(const Workload& work, Guarantee guarantee, const Segment& segment) {
  return with_type(work.type, [&]<class T>(T) {
    return tabulate(segment.buffer.count(), [&](std::size_t index) {
      const RandomElement element(work, guarantee, segment.source,
                                  (segment.phase + index) % kPeriod);
      if constexpr (std::integral<T>) {
        return static_cast<T>(element.integer());
      } else {
        return to_element<T>(element.floating());
      }
    });
  });
}

Pattern expected_output(const Workload& work, Guarantee guarantee, const Segment& segment) {
  if (segment.source != kReduced) return checked_input(work, guarantee, segment);
  const auto input_of = [&](int source) {
    return checked_input(work, guarantee, {segment.buffer, source, segment.phase});
  };
  if (!takes_replicas(work.collective)) return fold(work, work.op, work.ranks, input_of);

  // A rank reduces its replicas first, and scales them as it does.
  const ReduceOp across = work.op == ReduceOp::scaled_sum ? ReduceOp::sum : work.op;
  return fold(work, across, work.ranks, [&](int rank) {
    return fold(work, work.op, work.replicas,
                [&](int replica) { return input_of((rank * work.replicas) + replica); });
  });
}

}  // namespace gloo_rocm::bench
