// A run of the benchmark, read back from its JSON. Every number is finite and not negative.
#pragma once

#include <cstdint>
#include <map>
#include <optional>
#include <string>
#include <vector>

namespace gloo_rocm::bench::html {

/// One row of a sweep. Times are in microseconds.
struct Result {
  std::string collective;
  std::uint64_t bytes = 0;

  /// With the way of calling, unless it is the default: "ring, out of place, 4 in flight".
  std::string algorithm;

  double median = 0;
  double p99 = 0;
  double mean = 0;
  std::optional<double> fastest_mean;
  std::optional<double> queue_time;
  std::optional<double> bus_bandwidth;
  std::optional<std::uint64_t> wrong;
  std::optional<std::uint64_t> slowest_rank;

  /// Ranks that only send run ahead, so the median of a call with a root hides its waits.
  bool has_root = false;
  double time() const { return has_root ? mean : median; }
  const char* statistic() const { return has_root ? "mean" : "median"; }
};

/// A row and a column of the matrices.
struct LinkEnd {
  std::uint64_t rank = 0;
  std::string label;

  /// The host's name and the position among its measured ranks, which outlast a renumbering.
  std::string key;
};

struct LinkFinding {
  std::string kind;
  std::string text;

  /// Indexes into the matrices. A finding about a host lacks one end.
  std::optional<std::size_t> from;
  std::optional<std::size_t> to;
};

struct Matrix {
  const char* name;
  const char* unit;
  bool is_time;

  /// Indexed by sender, then by receiver.
  std::vector<std::vector<std::optional<double>>> values{};

  /// How many times worse `value` is than `reference`.
  double slowdown(double value, double reference) const {
    if (value == reference) return 1;
    return is_time ? value / reference : reference / value;
  }
};

struct LinkMatrices {
  std::vector<LinkEnd> ends;
  Matrix bandwidth{"Bandwidth", "GB/s", false};
  Matrix latency{"Latency", "µs", true};
  std::vector<LinkFinding> findings;
};

/// What a file does not record is empty.
struct Run {
  /// The position on the command line, from 1.
  std::size_t number = 0;

  std::string file;
  std::string date;
  std::string library;
  std::string gpu;
  std::map<std::string, std::string> settings;
  std::vector<Result> results;
  std::optional<LinkMatrices> links;

  /// A file without a list of hosts names only the host of rank 0.
  bool lists_hosts = false;
  std::map<std::uint64_t, std::string> host_of_rank;
  std::string host_of(std::uint64_t rank) const {
    return host_of_rank.contains(rank) ? host_of_rank.at(rank) : "";
  }
};

/// Throws InvalidArgument, naming the file and the field.
Run read_run(const std::string& path, std::size_t number);

bool is_json_file(const std::string& path);

}  // namespace gloo_rocm::bench::html
