// A whole benchmark program, given a way to join a group of the library that it measures.
#pragma once

#include "benchmarks/cli/arguments.h"

namespace gloo_rocm::bench {

/// Returns the exit code: 0, 2 for bad input, kExitFinding if --fail-on-finding asks for it, and 1
/// for any other failure or a wrong result.
int run_program(const Program& program, int argc, const char* const* argv);

}  // namespace gloo_rocm::bench
