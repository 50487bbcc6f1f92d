// The release that these headers belong to, and the release of the library that was loaded.
#pragma once

#include "gloo_rocm/export.h"

#define GLOO_ROCM_VERSION_MAJOR 0
#define GLOO_ROCM_VERSION_MINOR 2
#define GLOO_ROCM_VERSION_PATCH 0

namespace gloo_rocm {

/// The loaded library's version, as "major.minor.patch".
GLOO_ROCM_API const char* version() noexcept;

}  // namespace gloo_rocm
