// The answer to --info: the first thing to read when an installation misbehaves.
#pragma once

#include "benchmarks/cli/arguments.h"

namespace gloo_rocm::bench {

/// Tells what was built in, what was loaded, the GPUs and interfaces, and each problem with its
/// remedy. Returns the exit code.
int run_info(const Arguments& arguments);

}  // namespace gloo_rocm::bench
