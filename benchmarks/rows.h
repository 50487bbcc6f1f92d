// From a command line to the rows of a run, once the number of ranks is known.
#pragma once

#include <vector>

#include "benchmarks/arguments.h"
#include "benchmarks/workload.h"

namespace gloo_rocm::bench {

/// Every collective at every size, as near to it as the collective allows. Throws InvalidArgument
/// if a flag does not suit a job of this many ranks.
std::vector<Workload> rows_of(const Arguments& arguments, int ranks);

}  // namespace gloo_rocm::bench
