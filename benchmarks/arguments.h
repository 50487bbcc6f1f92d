// The command line. docs/benchmark.md describes each flag.
#pragma once

#include <cstdint>
#include <optional>
#include <string>
#include <string_view>
#include <vector>

#include "benchmarks/meter.h"
#include "benchmarks/program.h"
#include "benchmarks/workload.h"
#include "gloo_rocm/options.h"

namespace gloo_rocm {

namespace bench {

enum class MemoryKind : std::uint8_t { automatic, host, device };

inline constexpr std::string_view kStandardOutput = "-";

struct Arguments {
  /// `size` is set only by --ranks. What is unset comes from the environment.
  Options options;

  /// Whether the store is `mpi`, which is the benchmark's own and no URL of the library's.
  bool meets_over_mpi = false;

  /// Whether ranks that are started here get a core each.
  bool bind = false;

  std::vector<Collective> collectives;
  std::vector<std::uint64_t> sizes;

  /// What the flags say about all rows. rows_of() completes it for each.
  Workload work;

  std::string algorithm;
  MemoryKind memory = MemoryKind::automatic;
  Effort effort;

  /// A path, or kStandardOutput.
  std::optional<std::string> json;
};

/// Returns nothing once it has answered --help or --version. Throws InvalidArgument.
std::optional<Arguments> parse_arguments(const Program& program, int argc, const char* const* argv);

/// The transport that the command line or the environment asks for.
std::string transport_name(const Arguments& arguments);

/// Whether that is `tls`, and the environment has neither a secret nor a certificate for it.
bool lacks_tls_credentials(const Arguments& arguments);

}  // namespace bench

template <>
inline constexpr auto kNames<bench::MemoryKind> =
    std::to_array<std::string_view>({"auto", "host", "device"});

}  // namespace gloo_rocm
