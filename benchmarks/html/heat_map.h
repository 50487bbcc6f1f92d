// The matrices of --links as heat maps.
#pragma once

#include "benchmarks/html/markup.h"
#include "benchmarks/html/run.h"

namespace gloo_rocm::bench::html {

/// `matrix` is one of the matrices of `links`.
Markup draw_heat_map(const LinkMatrices& links, const Matrix& matrix);

}  // namespace gloo_rocm::bench::html
