// Whether the kernels that were built can run on a GPU. Runtimes answer that with a bare error
// code, a crash or an abort, so the library decides before it asks the runtime.
#pragma once

#include <string_view>

namespace gloo_rocm {

/// Whether code built for `target` runs on `architecture`.
///
/// A target is "gfx90a:xnack+", "gfx11-generic", "amdgcnspirv", "80-real" or "90", for example. An
/// architecture is "gfx90a:sramecc+:xnack-" or "sm_90".
bool runs_on(std::string_view target, std::string_view architecture);

/// Throws DeviceError, with the GLOO_ROCM_ARCH to build with, unless one of the comma-separated
/// `targets` runs on `architecture`. `gpu` names the GPU.
void require_architecture(std::string_view targets, std::string_view architecture,
                          std::string_view gpu);

}  // namespace gloo_rocm
