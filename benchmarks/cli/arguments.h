// The command line: what a program accepts, what was typed, and the rows that result.
// docs/benchmark.md describes each flag.
#pragma once

#include <cstdint>
#include <functional>
#include <map>
#include <memory>
#include <optional>
#include <string>
#include <string_view>
#include <vector>

#include "benchmarks/cli/command.h"
#include "benchmarks/workload/backend.h"
#include "benchmarks/workload/workload.h"
#include "gloo_rocm/options.h"

namespace gloo_rocm {

namespace bench {

enum class MemoryKind : std::uint8_t { automatic, host, device };

inline constexpr std::string_view kStandardOutput = "-";

// The time of every call is kept, so the number of calls needs a bound.
inline constexpr int kMaxIterations = 100'000'000;

inline constexpr int kMaxReplicas = 64;

inline constexpr int kDefaultBatch = 20;

/// The most hardware queues that CUDA gives a process on one GPU.
inline constexpr int kHardwareQueues = 32;

/// What is left of a command line of Gloo's once it has been translated.
struct GlooOrigin {
  std::string benchmark;

  /// How the run differs from what the line asks of Gloo.
  std::vector<std::string> notes{};

  /// The store's directory within --shared-path; empty for any other store.
  std::string directory{};
};

struct Arguments {
  Command command = Command::sweep;

  /// An option that is unset comes from the environment.
  Options options;

  /// Whether all `options.size` ranks are started here, as --ranks asks.
  bool starts_ranks = false;

  /// Whether those ranks are threads of one process.
  bool as_threads = false;

  /// Whether the store is `mpi`, which is the benchmark's own and no URL of the library's.
  bool bootstraps_over_mpi = false;

  /// Whether ranks that are started here get cores of their own.
  bool bind = false;

  std::vector<Collective> collectives;
  std::vector<std::uint64_t> sizes;

  /// What the flags say about all rows. rows_of() completes the workload of each row.
  Workload work;

  std::string algorithm;
  MemoryKind memory = MemoryKind::automatic;
  RunLength length;

  /// A path, or kStandardOutput.
  std::optional<std::string> json;

  /// Where to write a tuning file, in place of a table.
  std::optional<std::string> tune;

  bool shows_nanoseconds = false;

  /// Whether the table names each row's slowest rank.
  bool shows_slowest = false;

  /// Whether a finding makes the exit code kExitFinding.
  bool fails_on_finding = false;

  /// Whether --status prints Prometheus's text format in place of its tables.
  bool prometheus = false;

  /// For --report: the page to write, and the JSON files that it shows.
  std::string page;
  std::vector<std::string> runs;

  std::optional<GlooOrigin> gloo;
};

inline std::vector<Collective> every_collective() {
  constexpr auto kAll = enumerators<Collective>();
  return {kAll.begin(), kAll.end()};
}

/// What differs between gloo-rocm-bench and the programs for other libraries.
struct Program {
  std::string name;
  std::string library;
  std::string version;

  /// What --algorithm accepts. The first is the default.
  std::vector<std::string_view> algorithms;

  /// Called once for each rank, in its process or thread.
  std::function<std::unique_ptr<Backend>(const Arguments&)> join;

  /// What --collective accepts.
  std::vector<Collective> collectives = every_collective();

  /// Whether the program also takes the command lines of Gloo's benchmark.
  bool takes_gloo_lines = false;

  /// Whether the program has --tune. Its Backend must then heed Workload::algorithm.
  bool is_tunable = false;

  /// Whether the program has --enqueue, --graph and --batch. Its Backend must then heed
  /// Workload::is_enqueued.
  bool can_enqueue = false;

  /// Whether the program has --as-threads.
  bool can_use_threads = false;

  /// Whether the program has --links.
  bool can_measure_links = false;

  /// The reason why the library refuses an operator for a type, or null. Without this function,
  /// the command line accepts every pair.
  const char* (*why_undefined)(DataType, ReduceOp) = nullptr;

  /// The commands that start no ranks, such as --info. Each returns the exit code. The program has
  /// the flags of only these.
  std::map<Command, std::function<int(const Arguments&)>> local_commands{};
};

/// Returns nothing once it has answered --help or --version. Throws InvalidArgument.
std::optional<Arguments> parse_arguments(const Program& program, int argc, const char* const* argv);

/// Tells whether a flag was typed on the command line.
using FlagTest = std::function<bool(const char* flag)>;

/// The last step of parse_arguments() for a command that has ranks: fills in the defaults that
/// depend on other flags. Throws InvalidArgument, naming the flags that contradict each other or
/// that apply to no collective.
void complete_arguments(const Program& program, const FlagTest& was_given, Arguments& arguments);

/// The rows of a run: every collective at every size, rounded to a size that the collective
/// allows. Throws InvalidArgument if a flag does not suit a job of this many ranks.
std::vector<Workload> rows_of(const Arguments& arguments, int ranks);

/// The flag that asks for an enqueued workload, for use in an error.
inline const char* queueing_flag(const Workload& work) {
  return work.is_captured ? "--graph" : "--enqueue";
}

/// The transport that the command line or the environment asks for.
std::string transport_name(const Arguments& arguments);

/// Whether the transport is `tls`, and there is neither a secret nor a certificate for it.
bool lacks_tls_credentials(const Arguments& arguments);

}  // namespace bench

template <>
inline constexpr auto kNames<bench::MemoryKind> =
    std::to_array<std::string_view>({"auto", "host", "device"});

}  // namespace gloo_rocm
