// Which flags make sense together.
#pragma once

#include <functional>

#include "benchmarks/arguments.h"

namespace gloo_rocm::bench {

/// Throws InvalidArgument, naming the flags at odds. A flag that `was_given` must matter to at
/// least one of the collectives.
void require_consistent(const Arguments& arguments,
                        const std::function<bool(const char* flag)>& was_given);

}  // namespace gloo_rocm::bench
