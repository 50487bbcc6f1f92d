#include "benchmarks/spelling.h"

#include <string>
#include <utility>
#include <vector>

#include "benchmarks/arguments.h"
#include "support/parse.h"
#include "support/text.h"

namespace gloo_rocm::bench {

namespace {

// Each enumerator with its other names, in their bare form and separated by blanks.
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

std::string bare_name(std::string_view name) {
  return to_lower(join(split(join(split(name, ",;"), ","), "-_"), ""));
}

template <class Enum>
Enum parse_name(std::string_view flag, std::string_view text) {
  const std::string typed = bare_name(text);
  for (const Enum value : enumerators<Enum>()) {
    if (typed == bare_name(name_of(value))) return value;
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
