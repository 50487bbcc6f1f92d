// What a run found, and its two forms: a table for people and JSON for programs.
#pragma once

#include <cstdint>
#include <ctime>
#include <optional>
#include <ostream>
#include <string>
#include <vector>

#include "benchmarks/cli/arguments.h"
#include "benchmarks/measure/resources.h"
#include "benchmarks/measure/runner.h"
#include "benchmarks/report/links.h"

namespace gloo_rocm::bench {

struct Report {
  std::string library;
  std::string version;
  Arguments arguments;
  int ranks = 0;
  std::vector<Host> hosts;
  std::time_t start = std::time(nullptr);

  /// Rank 0's GPU; empty for host memory.
  std::string gpu{};

  std::vector<Row> rows{};
  std::optional<LinksReport> links{};

  /// The most host memory that any rank held beyond the benchmark's own, in bytes.
  std::int64_t overhead = 0;
};

/// The library, the ranks, the hosts and the transport.
std::string describe_job(const Report& report);

/// The kind of memory, and the GPU.
std::string describe_memory(const Report& report);

/// Each function flushes `out`.
void print_header(std::ostream& out, const Report& report);
void print_row(std::ostream& out, const Report& report, const Row& row);
void print_footer(std::ostream& out, const Report& report);

std::string to_json(const Report& report);

}  // namespace gloo_rocm::bench
