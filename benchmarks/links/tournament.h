// Runs the rounds in which all links are measured, and then those that confirm the suspects.
#pragma once

#include "benchmarks/check/memory.h"
#include "benchmarks/cli/arguments.h"
#include "benchmarks/links/findings.h"
#include "benchmarks/links/progress.h"
#include "benchmarks/workload/backend.h"

namespace gloo_rocm::bench {

/// Fills in `survey.links`, alike on all ranks. All ranks call this together, also those that are
/// no node. On a node, `memory` has two buffers for the largest message.
void measure_links(LinkSurvey& survey, Backend& backend, const Arguments& arguments,
                   const Memory& memory, Progress& progress);

}  // namespace gloo_rocm::bench
