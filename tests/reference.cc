#include "tests/reference.h"

#include <algorithm>
#include <array>
#include <cmath>
#include <cstring>
#include <limits>
#include <random>
#include <stdexcept>
#include <type_traits>

namespace gloo_rocm::reference {
namespace {

__extension__ using Int128 = __int128;

struct Format {
  int sign_bit;
  int fraction_bits;
  int bias;
  double largest;
  int nan;
  enum { to_infinity, to_largest, to_nan } overflows;  // Those that go to NaN also lack -0.
};

Format format_of(DataType type) {
  switch (type) {
    case DataType::float16: return {0x8000, 10, 15, 65504, 0x7e00, Format::to_infinity};
    case DataType::bfloat16: return {0x8000, 7, 127, 0x1.fep127, 0x7fc0, Format::to_infinity};
    case DataType::float8_e4m3: return {0x80, 3, 7, 448, 0x7f, Format::to_largest};
    case DataType::float8_e5m2: return {0x80, 2, 15, 57344, 0x7e, Format::to_infinity};
    case DataType::float8_e4m3_fnuz: return {0x80, 3, 8, 240, 0x80, Format::to_nan};
    case DataType::float8_e5m2_fnuz: return {0x80, 2, 16, 57344, 0x80, Format::to_nan};
    default: throw std::invalid_argument("not an 8-bit or 16-bit float");
  }
}

// The type of a complex number's parts. Any other type is its own only part.
DataType part_of(DataType type) {
  if (type == DataType::complex64) return DataType::float32;
  return type == DataType::complex128 ? DataType::float64 : type;
}

// Calls `use` with a value of the type in which elements of `type` are combined.
template <class Use>
void with_number_type(DataType type, Use use) {
  switch (type) {
    case DataType::int8: return use(std::int8_t{});
    case DataType::boolean:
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
    std::memcpy(to, &bits, size_of(type));
  } else {
    std::memcpy(to, &value, sizeof value);
  }
}

template <std::floating_point Number>
Number plain(Number value) {
  return std::isnan(value) ? std::numeric_limits<Number>::quiet_NaN() : value;
}

template <std::floating_point Number>
Number reduce_values(ReduceOp op, const std::vector<Number>& values, int divisor, double factor) {
  const auto scale = static_cast<Number>(op == ReduceOp::scaled_sum ? factor : 1);
  Number total = values[0] * scale;
  for (std::size_t i = 1; i < values.size() && !std::isnan(total); ++i) {
    const Number value = values[i] * scale;
    const bool is_less = value < total || (value == total && std::signbit(value));
    if (op == ReduceOp::product) {
      total *= value;
    } else if (op != ReduceOp::min && op != ReduceOp::max) {
      total += value;
    } else if (std::isnan(value) || is_less == (op == ReduceOp::min)) {
      total = value;
    }
  }
  if (op == ReduceOp::average) total /= static_cast<Number>(divisor);
  return plain(total);
}

template <std::integral Number>
Number reduce_values(ReduceOp op, const std::vector<Number>& values, int divisor,
                     double /*factor*/) {
  if (op == ReduceOp::min) return *std::min_element(values.begin(), values.end());
  if (op == ReduceOp::max) return *std::max_element(values.begin(), values.end());
  Int128 sum = 0;
  std::uint64_t product = 1;
  std::uint64_t in_all = ~std::uint64_t{0};
  std::uint64_t in_any = 0;
  std::uint64_t parity = 0;
  for (const Number value : values) {
    sum += value;
    product *= static_cast<std::uint64_t>(value);
    in_all &= static_cast<std::uint64_t>(value);
    in_any |= static_cast<std::uint64_t>(value);
    parity ^= static_cast<std::uint64_t>(value);
  }
  if (op == ReduceOp::product) return static_cast<Number>(product);
  if (op == ReduceOp::bit_and) return static_cast<Number>(in_all);
  if (op == ReduceOp::bit_or) return static_cast<Number>(in_any);
  if (op == ReduceOp::bit_xor) return static_cast<Number>(parity);
  return static_cast<Number>(op == ReduceOp::sum ? sum : sum / divisor);
}

Bytes reduce_bools(ReduceOp op, const std::vector<Bytes>& inputs) {
  const bool needs_all = op == ReduceOp::product || op == ReduceOp::min || op == ReduceOp::bit_and;
  Bytes result(inputs.front().size());
  for (std::size_t i = 0; i < result.size(); ++i) {
    std::size_t trues = 0;
    for (const Bytes& input : inputs) trues += input[i] != std::byte{0} ? 1 : 0;
    if (op == ReduceOp::bit_xor) trues %= 2;
    result[i] = static_cast<std::byte>(trues >= (needs_all ? inputs.size() : 1));
  }
  return result;
}

template <class Number>
Bytes multiply_complex(const std::vector<Bytes>& inputs) {
  constexpr DataType kPart = data_type_of<Number>();
  Bytes result(inputs.front().size());
  for (std::size_t i = 0; i < result.size() / sizeof(Number); i += 2) {
    auto a = get<Number>(kPart, inputs[0], i);
    auto b = get<Number>(kPart, inputs[0], i + 1);
    for (std::size_t rank = 1; rank < inputs.size(); ++rank) {
      const auto c = get<Number>(kPart, inputs[rank], i);
      const auto d = get<Number>(kPart, inputs[rank], i + 1);
      const Number real = a * c - b * d;
      b = a * d + b * c;
      a = real;
    }
    put(kPart, result, i, plain(a));
    put(kPart, result, i + 1, plain(b));
  }
  return result;
}

// True at some places rarely and at others mostly, so that AND and OR of many give both answers.
bool random_bool(std::size_t index, std::mt19937_64& random) {
  return random() % 32 < 1 + index % 3 * 15;
}

}  // namespace

float decode(DataType type, std::uint16_t bits) {
  const Format format = format_of(type);
  if (bits == format.nan) return NAN;
  const int exponent = (bits % format.sign_bit) >> format.fraction_bits;
  const int fraction = bits & ((1 << format.fraction_bits) - 1);
  const int significand = exponent == 0 ? fraction : fraction + (1 << format.fraction_bits);
  double value =
      std::ldexp(significand, std::max(exponent, 1) - format.bias - format.fraction_bits);
  if (value > format.largest) value = fraction == 0 ? INFINITY : NAN;
  return static_cast<float>(bits >= format.sign_bit ? -value : value);
}

std::uint16_t encode(DataType type, float value) {
  const Format format = format_of(type);
  if (std::isnan(value)) return static_cast<std::uint16_t>(format.nan);
  // Every format is done with a value by the time that it reaches this limit.
  const double limit = format.overflows == Format::to_largest
                           ? format.largest
                           : std::ldexp(2, std::ilogb(format.largest));
  const double magnitude = std::min<double>(std::fabs(value), limit);
  const int exponent = std::max(value == 0 ? -200 : std::ilogb(magnitude), 1 - format.bias);
  const double steps = std::nearbyint(std::ldexp(magnitude, format.fraction_bits - exponent));
  if (format.overflows == Format::to_nan) {
    if (steps == 0) return 0;
    if (std::ldexp(steps, exponent - format.fraction_bits) > format.largest)
      return encode(type, NAN);
  }
  const int bits = ((exponent + format.bias - 1) << format.fraction_bits) + static_cast<int>(steps);
  return static_cast<std::uint16_t>(std::signbit(value) ? bits + format.sign_bit : bits);
}

Bytes random_elements(DataType type, std::size_t count, std::uint64_t seed) {
  if (part_of(type) != type) return random_elements(part_of(type), 2 * count, seed);
  std::mt19937_64 random(seed);
  Bytes bytes(count * size_of(type));
  if (type == DataType::boolean) {
    for (std::size_t i = 0; i < count; ++i) {
      if (random_bool(i, random)) bytes[i] = static_cast<std::byte>(1U << random() % 8);
    }
    return bytes;
  }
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
  const DataType part = part_of(type);
  with_number_type(part, [&]<class Number>(Number) {
    const int least = std::is_floating_point_v<Number> && size_of(type) == 1 ? 0 : 1;
    for (std::size_t i = 0; i < count; ++i) {
      const auto value = static_cast<Number>(type == DataType::boolean ? random_bool(i, random)
                                                                       : least + random() % 2);
      if (part == type) {
        put(type, bytes, i, value);
      } else {
        // No power of 1 + 2i has a zero part, whose sign would depend on the order.
        put(part, bytes, 2 * i, value);
        put(part, bytes, 2 * i + 1, static_cast<Number>(2 * value));
      }
    }
  });
  return bytes;
}

Bytes reduce(DataType type, ReduceOp op, const std::vector<Bytes>& inputs, double factor) {
  if (inputs.size() == 1 && op != ReduceOp::scaled_sum) return inputs.front();
  return combine(type, op, inputs, static_cast<int>(inputs.size()), factor);
}

Bytes combine(DataType type, ReduceOp op, const std::vector<Bytes>& inputs, int divisor,
              double factor) {
  if (type == DataType::boolean) return reduce_bools(op, inputs);
  if (op == ReduceOp::product && type == DataType::complex64)
    return multiply_complex<float>(inputs);
  if (op == ReduceOp::product && type == DataType::complex128)
    return multiply_complex<double>(inputs);
  if (part_of(type) != type) return combine(part_of(type), op, inputs, divisor, factor);
  Bytes result(inputs.front().size());
  with_number_type(type, [&]<class Number>(Number) {
    std::vector<Number> values(inputs.size());
    for (std::size_t i = 0; i < result.size() / size_of(type); ++i) {
      for (std::size_t rank = 0; rank < inputs.size(); ++rank) {
        values[rank] = get<Number>(type, inputs[rank], i);
      }
      put(type, result, i, reduce_values(op, values, divisor, factor));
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
    const std::size_t size = size_of(part_of(type));
    testing::Message text;
    for (std::size_t at = 0; at < size_of(type); at += size) {
      std::uint64_t bits = 0;
      std::memcpy(&bits, &bytes[index * size_of(type) + at], size);
      text << std::hex << (at == 0 ? "0x" : " and 0x") << bits;
    }
    return text.GetString();
  };
  return testing::AssertionFailure()
         << "element " << index << " is " << bits_in(actual) << ", not " << bits_in(expected);
}

}  // namespace gloo_rocm::reference
