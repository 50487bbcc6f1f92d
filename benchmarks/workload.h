// What one row of the benchmark measures.
#pragma once

#include <array>
#include <cstdint>
#include <string_view>

#include "gloo_rocm/types.h"
#include "support/names.h"

namespace gloo_rocm {

namespace bench {

enum class Collective : std::uint8_t { allreduce, broadcast };

struct Workload {
  Collective collective = Collective::allreduce;
  std::uint64_t bytes = 0;
  DataType type = DataType::float32;
  ReduceOp op = ReduceOp::sum;
  int root = 0;
  bool in_place = true;

  std::uint64_t count() const { return bytes / size_of(type); }
  bool reduces() const { return collective == Collective::allreduce; }
};

}  // namespace bench

template <>
inline constexpr auto kNames<bench::Collective> =
    std::to_array<std::string_view>({"allreduce", "broadcast"});

}  // namespace gloo_rocm
