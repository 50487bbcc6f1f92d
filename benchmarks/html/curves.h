// Time and bus bandwidth over size, on logarithmic axes.
#pragma once

#include <map>
#include <vector>

#include "benchmarks/html/markup.h"
#include "benchmarks/html/run.h"

namespace gloo_rocm::bench::html {

/// The results of one collective, by the number of their run. No list is empty.
using Series = std::map<std::size_t, std::vector<const Result*>>;

Markup draw_curves(const Series& series);

/// The run's line and marker, followed by "Run 2".
Markup legend_of(std::size_t run);

}  // namespace gloo_rocm::bench::html
