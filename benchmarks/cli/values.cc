#include "benchmarks/cli/values.h"

#include <algorithm>
#include <cctype>
#include <cmath>
#include <cstdlib>
#include <string>
#include <utility>
#include <vector>

#include "benchmarks/cli/arguments.h"
#include "support/parse.h"
#include "support/text.h"

namespace gloo_rocm::bench {

namespace {

constexpr std::string_view kSizesFlag = "--sizes";
constexpr std::string_view kPrefixes = "KMGT";

// A double counts exactly up to here.
constexpr double kLargest = 0x1p53;

// The bytes in a unit, or 0 for an unknown unit.
double bytes_in(std::string_view unit) {
  if (unit.empty() || unit == "b") return 1;
  const std::size_t power = to_lower(kPrefixes).find(unit[0]);
  unit.remove_prefix(1);
  if (power == std::string::npos || !(unit.empty() || unit == "b" || unit == "ib")) return 0;
  return std::pow(1024, power + 1);
}

std::uint64_t parse_size(std::string_view text) {
  const std::string number(text.substr(0, text.find_first_not_of("0123456789.")));
  const double unit = bytes_in(to_lower(trim(text.substr(number.size()))));
  char* end = nullptr;
  const double bytes = std::strtod(number.c_str(), &end) * unit;
  if (number.empty() || *end != '\0' || unit == 0 || bytes != std::floor(bytes)) {
    refuse(kSizesFlag, text, "a whole number of bytes, such as 8, 4K or 1.5MiB");
  }
  if (bytes >= kLargest) refuse(kSizesFlag, text, "a size that can be allocated");
  return static_cast<std::uint64_t>(bytes);
}

void append_range(std::string_view text, std::vector<std::uint64_t>& sizes) {
  const std::vector<std::string_view> parts = split(text, ":");
  if (parts.size() < 2 || parts.size() > 3 ||
      std::ranges::count(text, ':') != std::ssize(parts) - 1) {
    refuse(kSizesFlag, text, "a range such as 8:64M, or 8:64M:4 with a factor");
  }
  const std::uint64_t first = parse_size(parts[0]);
  const std::uint64_t last = parse_size(parts[1]);
  const std::int64_t factor = parts.size() == 3 ? to_integer(parts[2]).value_or(0) : 2;
  if (first == 0 || last < first) refuse(kSizesFlag, text, "a range that rises and starts above 0");
  if (factor < 2) refuse(kSizesFlag, text, "a whole factor of 2 or more");
  sizes.push_back(first);
  while (sizes.back() <= last / factor) sizes.push_back(sizes.back() * factor);
}

// "8 4 KiB" is two sizes: a blank separates a number from the number or unit before it.
std::string with_commas(std::string_view text) {
  std::string result;
  for (const std::string_view word : split(text, " \t\r\n")) {
    const bool follows_size = !result.empty() && std::isalnum(result.back() & 0xff) != 0;
    if (follows_size && std::isdigit(word[0] & 0xff) != 0) result += ',';
    result += word;
  }
  return result;
}

// Each enumerator with its aliases, which are normalized and separated by blanks.
template <class Enum>
using Aliases = std::vector<std::pair<Enum, std::string_view>>;

Aliases<DataType> aliases(DataType /*tag*/) {
  using enum DataType;
  return {{uint8, "byte"},
          {int32, "int"},
          {int64, "long"},
          {float16, "half fp16 f16"},
          {bfloat16, "bf16 bfloat"},
          {float32, "float fp32 f32"},
          {float64, "double fp64 f64"},
          {boolean, "boolean"},
          {complex64, "cfloat"},
          {complex128, "cdouble"},
          {float8_e4m3, "e4m3 fp8e4m3 f8e4m3 float8e4m3fn"},
          {float8_e5m2, "e5m2 fp8e5m2 f8e5m2"},
          {float8_e4m3_fnuz, "e4m3fnuz fp8e4m3fnuz"},
          {float8_e5m2_fnuz, "e5m2fnuz fp8e5m2fnuz"}};
}

Aliases<ReduceOp> aliases(ReduceOp /*tag*/) {
  return {{ReduceOp::product, "prod"},     {ReduceOp::average, "avg mean"},
          {ReduceOp::bit_and, "and band"}, {ReduceOp::bit_or, "or bor"},
          {ReduceOp::bit_xor, "xor bxor"}, {ReduceOp::scaled_sum, "premulsum mulsum"},
          {ReduceOp::custom, "user"}};
}

Aliases<Collective> aliases(Collective /*tag*/) {
  return {{Collective::broadcast, "bcast"}};
}

Aliases<MemoryKind> aliases(MemoryKind /*tag*/) {
  return {{MemoryKind::host, "cpu"}, {MemoryKind::device, "gpu"}};
}

Aliases<Transport> aliases(Transport /*tag*/) {
  return {};
}

}  // namespace

std::vector<std::uint64_t> parse_sizes(std::string_view text) {
  std::vector<std::uint64_t> sizes;
  const std::string list = with_commas(text);
  for (const std::string_view item : split(list, ",;")) {
    if (item.find(':') == std::string_view::npos) {
      sizes.push_back(parse_size(item));
    } else {
      append_range(item, sizes);
    }
  }
  if (sizes.empty()) refuse(kSizesFlag, text, "at least one size");
  return sizes;
}

std::string format_size(std::uint64_t bytes) {
  std::string unit = "B";
  for (const char prefix : kPrefixes) {
    if (bytes == 0 || bytes % 1024 != 0) break;
    bytes /= 1024;
    unit = concat(prefix, "iB");
  }
  return concat(bytes, ' ', unit);
}

std::string normalize_name(std::string_view name) {
  return to_lower(join(split(join(split(name, ",;"), ","), "-_"), ""));
}

template <class Enum>
Enum parse_name(std::string_view flag, std::string_view text) {
  const std::string typed = normalize_name(text);
  for (const Enum value : enumerators<Enum>()) {
    if (typed == normalize_name(name_of(value))) return value;
  }
  for (const auto& [value, names] : aliases(Enum{})) {
    for (const std::string_view name : split(names, " ")) {
      if (typed == name) return value;
    }
  }
  return parse_enum<Enum>(flag, text);
}

template DataType parse_name(std::string_view, std::string_view);
template ReduceOp parse_name(std::string_view, std::string_view);
template Collective parse_name(std::string_view, std::string_view);
template MemoryKind parse_name(std::string_view, std::string_view);
template Transport parse_name(std::string_view, std::string_view);

}  // namespace gloo_rocm::bench
