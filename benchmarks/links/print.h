// The result of --links for people.
#pragma once

#include <ostream>
#include <span>

#include "benchmarks/links/findings.h"

namespace gloo_rocm::bench {

/// Matrices of figures for a few nodes. For many, a line for each node with a character per link.
void print_matrices(std::ostream& out, const LinkSurvey& survey);

/// The findings, or the sentence that there are none.
void print_findings(std::ostream& out, const LinkSurvey& survey, std::span<const Finding> findings);

}  // namespace gloo_rocm::bench
