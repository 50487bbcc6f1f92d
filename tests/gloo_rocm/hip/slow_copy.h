// A kernel that is still writing long after it was queued.
#pragma once

#include <cstddef>

#include "gloo_rocm/hip/runtime.h"

namespace gloo_rocm {

/// Queues a copy between device buffers that takes a few tenths of a second.
void copy_slowly(void* to, const void* from, std::size_t bytes, hipStream_t stream);

}  // namespace gloo_rocm
