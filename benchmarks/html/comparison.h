// What changed between two runs.
#pragma once

#include "benchmarks/html/markup.h"
#include "benchmarks/html/run.h"

namespace gloo_rocm::bench::html {

/// Both runs are sweeps, or both are runs of --links.
Markup compare_runs(const Run& before, const Run& after);

}  // namespace gloo_rocm::bench::html
