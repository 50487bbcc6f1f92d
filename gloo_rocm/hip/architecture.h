// Whether the kernels that were built can run on a GPU. Runtimes answer that with a bare error
// code, a crash or an abort, so the library decides before it asks the runtime.
#pragma once

#include <string>
#include <string_view>

namespace gloo_rocm {

/// Whether code built for `target` runs on `architecture`.
///
/// A target is "gfx90a:xnack+", "gfx11-generic", "amdgcnspirv", "80-real" or "90", for example. An
/// architecture is "gfx90a:sramecc+:xnack-" or "sm_90".
bool runs_on(std::string_view target, std::string_view architecture);

// The next three functions take targets that are separated by commas.

bool any_runs_on(std::string_view targets, std::string_view architecture);

/// The targets as a list in a sentence.
std::string describe_targets(std::string_view targets);

/// The CMake option for a build that has the targets and also runs on `architecture`.
std::string option_to_build_for(std::string_view targets, std::string_view architecture);

}  // namespace gloo_rocm
