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

// The time of every call is kept, so their number needs a bound.
inline constexpr int kMostIterations = 100'000'000;

inline constexpr int kMostReplicas = 64;

/// What is left of a command line of Gloo's once it has been translated.
struct GlooOrigin {
  std::string benchmark;

  /// How the run differs from what the line asks of Gloo.
  std::vector<std::string> notes{};

  /// The store's directory within --shared-path, if the ranks meet there.
  std::string directory{};
};

struct Arguments {
  /// What is unset comes from the environment.
  Options options;

  /// Whether all `options.size` ranks are started here, as --ranks asks.
  bool starts_ranks = false;

  /// Whether the store is `mpi`, which is the benchmark's own and no URL of the library's.
  bool meets_over_mpi = false;

  /// Whether ranks that are started here get cores of their own.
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

  /// Where to write a tuning file, in place of a table.
  std::optional<std::string> tune;

  bool shows_nanoseconds = false;

  std::optional<GlooOrigin> gloo;
};

/// Returns nothing once it has answered --help, --version or --info. Throws InvalidArgument.
std::optional<Arguments> parse_arguments(const Program& program, int argc, const char* const* argv);

/// The transport that the command line or the environment asks for.
std::string transport_name(const Arguments& arguments);

/// Whether that is `tls`, and there is neither a secret nor a certificate for it.
bool lacks_tls_credentials(const Arguments& arguments);

}  // namespace bench

template <>
inline constexpr auto kNames<bench::MemoryKind> =
    std::to_array<std::string_view>({"auto", "host", "device"});

}  // namespace gloo_rocm
