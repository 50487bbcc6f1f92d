// Starts the calls of a group so that their order cannot deadlock.
//
// On the host, all run at once. On a GPU, a kernel that waits may hold up any later kernel. So the
// collectives are queued in an order that all ranks share, and the messages then follow as one
// kernel for each stream.
#pragma once

#include <span>

#include "rccl/call.h"

namespace gloo_rocm::rccl {

/// Returns once the calls on GPU memory are queued, and those on host memory have ended. Throws the
/// first error.
void launch(std::span<const Call> calls);

}  // namespace gloo_rocm::rccl
