// --status: asks the jobs that run on this host what their ranks are doing.
#pragma once

#include "benchmarks/cli/arguments.h"

namespace gloo_rocm::bench {

/// Returns the exit code.
int run_status(const Arguments& arguments);

}  // namespace gloo_rocm::bench
