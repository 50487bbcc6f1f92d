// A whole benchmark program, given a way to join a group of the library that it measures.
#pragma once

#include <functional>
#include <memory>
#include <string>
#include <string_view>
#include <vector>

#include "benchmarks/group.h"

namespace gloo_rocm::bench {

struct Arguments;

inline std::vector<Collective> every_collective() {
  constexpr auto kAll = enumerators<Collective>();
  return {kAll.begin(), kAll.end()};
}

struct Program {
  std::string name;
  std::string library;
  std::string version;

  /// What --algorithm accepts. The first is the default.
  std::vector<std::string_view> algorithms;

  /// Called once in each rank's process.
  std::function<std::unique_ptr<Group>(const Arguments&)> join;

  /// What --collective accepts.
  std::vector<Collective> collectives = every_collective();

  /// Whether it also takes the command lines of Gloo's benchmark.
  bool takes_gloo_lines = false;

  /// Whether it has --tune. Its Group must then heed Workload::algorithm.
  bool is_tunable = false;

  /// The answer to --info. Without it, there is no such flag.
  std::function<std::string()> info{};
};

/// Returns the exit code: 0, 2 for bad input, and 1 for any other failure or a wrong result.
int run_program(const Program& program, int argc, const char* const* argv);

}  // namespace gloo_rocm::bench
