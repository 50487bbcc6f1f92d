// The table of modelled costs in docs/algorithms.md.
#pragma once

#include <string>

namespace gloo_rocm {

/// In Markdown.
std::string cost_table();

}  // namespace gloo_rocm
