// Running a user's operator where a kernel would run.
#pragma once

#include <cstddef>
#include <span>

#include "gloo_rocm/reduction.h"

namespace gloo_rocm {

/// Folds `bytes` of each source, in order, into `target`, which may be one of them. The function
/// gets aligned memory whatever these are. What it throws comes out as an Error.
void apply_function(const Reduction::Function& function, DataType type, std::byte* target,
                    std::span<const std::byte* const> sources, std::size_t bytes);

}  // namespace gloo_rocm
