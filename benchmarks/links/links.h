// --links: measures the links between all hosts, and names those that are faulty.
#pragma once

#include "benchmarks/cli/arguments.h"
#include "benchmarks/workload/backend.h"

namespace gloo_rocm::bench {

/// One rank's part. Rank 0 reports, and all ranks then return the same exit code. If any data was
/// wrong, they throw Error instead.
int run_links(const Program& program, const Arguments& arguments, Backend& backend);

}  // namespace gloo_rocm::bench
