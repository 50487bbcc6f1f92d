// The benchmarks that Gloo has, and the call that stands for each.
#pragma once

#include <cstdint>
#include <optional>
#include <string>
#include <string_view>

#include "benchmarks/collective.h"
#include "gloo_rocm/options.h"
#include "gloo_rocm/types.h"

namespace gloo_rocm::bench {

struct GlooBenchmark {
  /// How many times --elements the whole call has, among P ranks.
  enum class Extent : std::uint8_t { once, per_rank, per_pair, ranks_squared };

  /// What Gloo does with more --inputs than one.
  enum class MoreInputs : std::uint8_t { unused, replicas, joined, reduced_first };

  /// Which ranks take part in one call.
  enum class Company : std::uint8_t { all, alone, pairs, only_two };

  std::string_view name;
  Collective collective = Collective::allreduce;
  Algorithm algorithm = Algorithm::automatic;
  bool in_place = true;
  Extent extent = Extent::once;
  MoreInputs inputs = MoreInputs::unused;
  Company company = Company::all;

  bool is_asynchronous = false;

  /// If Gloo has it for this type only.
  std::optional<DataType> type{};

  /// How the call differs from Gloo's, other than by being this library's.
  std::string_view difference{};

  std::uint64_t times_elements(std::uint64_t ranks) const;
};

struct NamedGlooBenchmark {
  std::string name;  ///< With its cuda_ or hip_.
  bool is_on_device = false;
  GlooBenchmark benchmark;
};

/// Letter case, '-' and '_' do not count. Throws InvalidArgument if Gloo has no such benchmark.
NamedGlooBenchmark find_gloo_benchmark(std::string_view text);

}  // namespace gloo_rocm::bench
