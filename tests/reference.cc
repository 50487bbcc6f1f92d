#include "tests/reference.h"

#include <algorithm>
#include <array>
#include <cmath>
#include <cstring>
#include <limits>
#include <random>
#include <type_traits>

namespace gloo_rocm::reference {
namespace {

__extension__ using Int128 = __int128;

struct Format {
  explicit Format(DataType type)
      : fraction_bits(type == DataType::float16 ? 10 : 7),
        bias(type == DataType::float16 ? 15 : 127) {}

  int fraction_bits;
  int bias;
  int infinity = (2 * bias + 1) << fraction_bits;
};

// Calls `use` with a value of the type in which elements of `type` are combined.
template <class Use>
void with_number_type(DataType type, Use use) {
  switch (type) {
    case DataType::int8: return use(std::int8_t{});
    case DataType::uint8: return use(std::uint8_t{});
    case DataType::int16: return use(std::int16_t{});
    case DataType::uint16: return use(std::uint16_t{});
    case DataType::int32: return use(std::int32_t{});
    case DataType::uint32: return use(std::uint32_t{});
    case DataType::int64: return use(std::int64_t{});
    case DataType::uint64: return use(std::uint64_t{});
    case DataType::float64: return use(double{});
    default: return use(float{});
  }
}

template <class Number>
Number get(DataType type, const Bytes& bytes, std::size_t index) {
  Number value{};
  std::uint16_t bits = 0;
  const bool is_narrow = size_of(type) < sizeof value;
  std::memcpy(is_narrow ? static_cast<void*>(&bits) : &value, &bytes[index * size_of(type)],
              size_of(type));
  return is_narrow ? static_cast<Number>(decode(type, bits)) : value;
}

template <class Number>
void put(DataType type, Bytes& bytes, std::size_t index, Number value) {
  std::byte* to = &bytes[index * size_of(type)];
  if (size_of(type) < sizeof value) {
    const std::uint16_t bits = encode(type, static_cast<float>(value));
    std::memcpy(to, &bits, sizeof bits);
  } else {
    std::memcpy(to, &value, sizeof value);
  }
}

template <std::floating_point Number>
Number reduce_values(ReduceOp op, const std::vector<Number>& values) {
  Number total = values[0];
  for (std::size_t i = 1; i < values.size() && !std::isnan(total); ++i) {
    const Number value = values[i];
    const bool is_less = value < total || (value == total && std::signbit(value));
    if (op == ReduceOp::sum || op == ReduceOp::average) {
      total += value;
    } else if (op == ReduceOp::product) {
      total *= value;
    } else if (std::isnan(value) || is_less == (op == ReduceOp::min)) {
      total = value;
    }
  }
  if (op == ReduceOp::average) total /= static_cast<Number>(values.size());
  return std::isnan(total) ? std::numeric_limits<Number>::quiet_NaN() : total;
}

template <std::integral Number>
Number reduce_values(ReduceOp op, const std::vector<Number>& values) {
  if (op == ReduceOp::min) return *std::min_element(values.begin(), values.end());
  if (op == ReduceOp::max) return *std::max_element(values.begin(), values.end());
  Int128 sum = 0;
  std::uint64_t product = 1;
  for (const Number value : values) {
    sum += value;
    product *= static_cast<std::uint64_t>(value);
  }
  if (op == ReduceOp::product) return static_cast<Number>(product);
  return static_cast<Number>(op == ReduceOp::sum ? sum : sum / static_cast<Int128>(values.size()));
}

}  // namespace

float decode(DataType type, std::uint16_t bits) {
  const Format format(type);
  const int exponent = (bits & 0x7fff) >> format.fraction_bits;
  const int fraction = bits & ((1 << format.fraction_bits) - 1);
  const int significand = exponent == 0 ? fraction : fraction + (1 << format.fraction_bits);
  double value =
      std::ldexp(significand, std::max(exponent, 1) - format.bias - format.fraction_bits);
  if ((bits & 0x7fff) >= format.infinity) value = fraction == 0 ? INFINITY : NAN;
  return static_cast<float>(bits >> 15 != 0 ? -value : value);
}

std::uint16_t encode(DataType type, float value) {
  const Format format(type);
  if (std::isnan(value)) {
    return static_cast<std::uint16_t>(format.infinity + (1 << (format.fraction_bits - 1)));
  }
  int bits = format.infinity;
  if (std::isfinite(value)) {
    const double magnitude = std::fabs(value);
    const int exponent = std::max(value == 0 ? -200 : std::ilogb(magnitude), 1 - format.bias);
    const double steps = std::nearbyint(std::ldexp(magnitude, format.fraction_bits - exponent));
    const int below = (exponent + format.bias - 1) << format.fraction_bits;
    bits = std::min(below + static_cast<int>(steps), format.infinity);
  }
  return static_cast<std::uint16_t>(std::signbit(value) ? bits + 0x8000 : bits);
}

Bytes random_elements(DataType type, std::size_t count, std::uint64_t seed) {
  std::mt19937_64 random(seed);
  Bytes bytes(count * size_of(type));
  with_number_type(type, [&]<class Number>(Number) {
    using Limits = std::numeric_limits<Number>;
    const std::array extremes{Number{0},          static_cast<Number>(-Number{0}),
                              Limits::max(),      Limits::lowest(),
                              Limits::min(),      Limits::denorm_min(),
                              Limits::infinity(), Limits::quiet_NaN()};
    for (std::size_t i = 0; i < count; ++i) {
      const std::uint64_t bits = random();
      const std::uint64_t kind = random() % 64;
      if (kind == 0) {
        put(type, bytes, i, extremes[bits % extremes.size()]);
      } else if (kind < 4 || std::is_integral_v<Number>) {
        std::memcpy(&bytes[i * size_of(type)], &bits, size_of(type));
      } else {
        put(type, bytes, i, static_cast<Number>(static_cast<double>(bits) * 0x1p-62 - 2));
      }
    }
  });
  return bytes;
}

Bytes small_elements(DataType type, std::size_t count, std::uint64_t seed) {
  std::mt19937_64 random(seed);
  Bytes bytes(count * size_of(type));
  with_number_type(type, [&]<class Number>(Number) {
    for (std::size_t i = 0; i < count; ++i)
      put(type, bytes, i, static_cast<Number>(1 + random() % 2));
  });
  return bytes;
}

Bytes reduce(DataType type, ReduceOp op, const std::vector<Bytes>& inputs) {
  Bytes result = inputs.front();
  if (inputs.size() == 1) return result;
  with_number_type(type, [&]<class Number>(Number) {
    std::vector<Number> values(inputs.size());
    for (std::size_t i = 0; i < result.size() / size_of(type); ++i) {
      for (std::size_t rank = 0; rank < inputs.size(); ++rank) {
        values[rank] = get<Number>(type, inputs[rank], i);
      }
      put(type, result, i, reduce_values(op, values));
    }
  });
  return result;
}

testing::AssertionResult same_elements(DataType type, const Bytes& actual, const Bytes& expected) {
  if (actual.size() != expected.size()) return testing::AssertionFailure() << "the sizes differ";
  if (actual.empty() || std::memcmp(actual.data(), expected.data(), actual.size()) == 0) {
    return testing::AssertionSuccess();
  }
  const auto byte = std::mismatch(actual.begin(), actual.end(), expected.begin()).first;
  const std::size_t index = (byte - actual.begin()) / size_of(type);
  const auto bits_in = [&](const Bytes& bytes) {
    std::uint64_t bits = 0;
    std::memcpy(&bits, &bytes[index * size_of(type)], size_of(type));
    return (testing::Message() << std::hex << "0x" << bits).GetString();
  };
  return testing::AssertionFailure()
         << "element " << index << " is " << bits_in(actual) << ", not " << bits_in(expected);
}

}  // namespace gloo_rocm::reference
