#include "benchmarks/pattern.h"

#include <algorithm>
#include <cmath>
#include <cstring>
#include <limits>

#include "benchmarks/elements.h"
#include "gloo_rocm/reduce/rules.h"

namespace gloo_rocm::bench {

namespace {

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

// One period at most of `count` elements, from `element(index)`.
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

// Random bits that any rank can compute for any other.
std::uint64_t draw(int source, std::size_t index) {
  constexpr std::uint64_t kGoldenRatio = 0x9e3779b97f4a7c15;
  std::uint64_t bits = (source * kPeriod) + index + 1;
  for (int round = 0; round < 3; ++round) {
    bits *= kGoldenRatio;
    bits ^= bits >> 32;
  }
  return bits;
}

// Both parts are from 1 up to, but without, 2.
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

// One element of one source's checked data. Where a result must stay exact, in range or telling in
// a group of any size, a few sources take part in each element and the others give the identity.
class Draw {
 public:
  Draw(const Workload& work, Promise promise, int source, std::size_t index)
      : work_(work),
        any_order_(promise != Promise::ordered),
        turn_((source + index) % work.sources()),
        bits_(draw(source, index)) {}

  std::uint64_t integer() const {
    const bool is_bool = work_.type == DataType::boolean;
    const std::uint64_t bits = is_bool ? bits_ & 1 : bits_;
    if (!work_.reduces() || work_.op == ReduceOp::custom) return bits;
    const bool is_and = work_.op == ReduceOp::bit_and ||
                        (is_bool && (work_.op == ReduceOp::product || work_.op == ReduceOp::min));
    if (is_and) return turn_ < 2 ? bits : ~std::uint64_t{0};
    if (is_bool || work_.op == ReduceOp::bit_or) return turn_ < 2 ? bits : 0;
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
      // Under just any factor, only one term is sure to be rounded alike.
      case ReduceOp::scaled_sum: return turn_ == 0 ? mantissas(bits_) : 0;
      default: return anything;
    }
  }

 private:
  bool is_tiny() const { return size_of(work_.type) == 1; }
  bool takes_part() const { return turn_ < (is_tiny() ? 4 : 8); }
  double sign() const { return (bits_ & 1) == 0 ? 1 : -1; }
  double scale() const { return (bits_ & 2) == 0 ? sign() * 2 : sign() / 2; }

  // Eight terms up to 32 are exact even in bfloat16, and four up to 2 in any 8-bit float.
  Number exact_term() const {
    const auto term = [this](std::uint64_t bits) {
      return sign() * static_cast<double>(1 + (bits % (is_tiny() ? 2 : 32)));
    };
    return {term(bits_ >> 8), term(bits_ >> 16)};
  }

  // No product of these two complex numbers has a zero part, whose sign would show the order.
  Number exact_factor() const {
    if (!is_complex(work_.type)) return scale();
    return scale() * ((bits_ & 4) == 0 ? Number(2, 1) : Number(3, 2));
  }

  const Workload& work_;
  bool any_order_;
  std::uint64_t turn_;
  std::uint64_t bits_;
};

}  // namespace

Pattern timed_input(const Workload& work, int rank) {
  const auto [least, limit] = exponents(work.type);
  const double rate = growth(work);
  const double start = rate == 1 ? 1 : std::ldexp(1.0, rate > 1 ? least : limit - 2);
  // Only 1 survives being raised to a power again and again.
  const bool is_product = work.reduces() && work.op == ReduceOp::product;
  return with_type(work.type, [&]<class T>(T) {
    return tabulate(work.count(), [&](std::size_t index) {
      return to_element<T>(is_product ? 1 : start * mantissas(draw(rank, index)));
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

Pattern checked_input(const Workload& work, Promise promise, const Piece& piece) {
  return with_type(work.type, [&]<class T>(T) {
    return tabulate(piece.buffer.count(), [&](std::size_t index) {
      const Draw drawn(work, promise, piece.source, (piece.phase + index) % kPeriod);
      if constexpr (std::integral<T>) {
        return static_cast<T>(drawn.integer());
      } else {
        return to_element<T>(drawn.floating());
      }
    });
  });
}

}  // namespace gloo_rocm::bench
