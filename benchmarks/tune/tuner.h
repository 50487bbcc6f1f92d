// --tune: times every algorithm that could stand in for the library's choice, and writes the
// winners to a tuning file.
#pragma once

#include "benchmarks/cli/arguments.h"
#include "benchmarks/workload/backend.h"

namespace gloo_rocm::bench {

/// One rank's part in tuning. Rank 0 prints the times and writes the file.
void run_tuner(const Arguments& arguments, Backend& backend);

}  // namespace gloo_rocm::bench
