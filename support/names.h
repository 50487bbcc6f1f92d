// The names of this release and of the public enumerations, for messages and for parsing settings.
#pragma once

#include <array>
#include <cstddef>
#include <string_view>

#include "gloo_rocm/log.h"
#include "gloo_rocm/options.h"
#include "gloo_rocm/status.h"
#include "gloo_rocm/types.h"
#include "gloo_rocm/version.h"

namespace gloo_rocm {

#define GLOO_ROCM_QUOTE(major, minor, patch) #major "." #minor "." #patch
#define GLOO_ROCM_EXPAND_AND_QUOTE(...) GLOO_ROCM_QUOTE(__VA_ARGS__)
inline constexpr const char* kVersion = GLOO_ROCM_EXPAND_AND_QUOTE(
    GLOO_ROCM_VERSION_MAJOR, GLOO_ROCM_VERSION_MINOR, GLOO_ROCM_VERSION_PATCH);

/// Each enumerator's name, at the index of its value.
template <class Enum>
[[gnu::visibility("hidden")]] inline constexpr std::array<std::string_view, 0> kNames{};

template <>
inline constexpr auto kNames<DataType> = std::to_array<std::string_view>(
    {"int8", "uint8", "int16", "uint16", "int32", "uint32", "int64", "uint64", "float16",
     "bfloat16", "float32", "float64", "bool", "complex64", "complex128", "float8_e4m3",
     "float8_e5m2", "float8_e4m3_fnuz", "float8_e5m2_fnuz"});

template <>
inline constexpr auto kNames<ReduceOp> =
    std::to_array<std::string_view>({"sum", "product", "min", "max", "average", "bit_and", "bit_or",
                                     "bit_xor", "scaled_sum", "custom"});

template <>
inline constexpr auto kNames<Transport> =
    std::to_array<std::string_view>({"auto", "tcp", "shm", "tls", "uv", "fabric"});

template <>
inline constexpr auto kNames<Algorithm> = std::to_array<std::string_view>(
    {"auto", "direct", "ring", "tree", "all_pairs", "star", "bruck", "recursive_doubling",
     "halving_doubling", "hierarchical", "relay", "multilevel"});

template <>
inline constexpr auto kNames<LogLevel> =
    std::to_array<std::string_view>({"off", "error", "warning", "info", "debug"});

template <>
inline constexpr auto kNames<RankStatus::State> =
    std::to_array<std::string_view>({"answered", "silent", "gone", "unknown"});

template <class Enum>
constexpr bool is_enumerator(Enum value) {
  return static_cast<std::size_t>(value) < kNames<Enum>.size();
}

template <class Enum>
constexpr std::string_view name_of(Enum value) {
  return is_enumerator(value) ? kNames<Enum>[static_cast<std::size_t>(value)] : "unknown";
}

/// Every enumerator, in order.
template <class Enum>
constexpr auto enumerators() {
  std::array<Enum, kNames<Enum>.size()> all{};
  for (std::size_t i = 0; i < all.size(); ++i) all[i] = static_cast<Enum>(i);
  return all;
}

}  // namespace gloo_rocm
