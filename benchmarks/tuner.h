// --tune: times every algorithm that could stand in for the library's choice, and writes the
// winners to a tuning file.
#pragma once

#include <functional>

#include "benchmarks/arguments.h"
#include "benchmarks/group.h"

namespace gloo_rocm::bench {

/// Fills in the defaults for tuning. Throws InvalidArgument if a flag does not go with it.
void complete_for_tuning(Arguments& arguments,
                         const std::function<bool(const char* flag)>& was_given);

/// One rank's part. Rank 0 prints the times and writes the file.
void run_tuner(const Arguments& arguments, Group& group);

}  // namespace gloo_rocm::bench
