// Whether the process has GPUs, and which memory is theirs. RCCL's API does not say either.
#pragma once

#include <optional>

#include "gloo_rocm/tools.h"

namespace gloo_rocm::rccl {

/// Null if the library has no GPU support, or finds no GPU.
const tools::GpuRuntime* gpus();

/// The calling thread's current GPU, if there are any.
std::optional<int> current_gpu();

/// Whether the host has no memory at the address. It costs a system call.
bool is_unreadable(const void* address);

/// Whether a call on this memory is queued on a stream. Throws DeviceError for memory that is not
/// the host's if gpus() is null.
bool is_on_device(const void* address);

/// Whether the library has kernels for the GPU.
bool is_usable(int gpu);

}  // namespace gloo_rocm::rccl
