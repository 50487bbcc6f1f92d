// One rank's part in a run: every collective at every size. Rank 0 reports.
#pragma once

#include "benchmarks/arguments.h"
#include "benchmarks/group.h"
#include "benchmarks/program.h"

namespace gloo_rocm::bench {

/// If any element was wrong, throws Error on all ranks once the report is complete.
void run_sweep(const Program& program, const Arguments& arguments, Group& group);

}  // namespace gloo_rocm::bench
