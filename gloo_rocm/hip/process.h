// How this process relates to other processes on its GPUs. The fake runtime has its own answers,
// since its ranks are threads that stand for processes.
#pragma once

#include <cstdint>

namespace gloo_rocm {

/// A random number. Process IDs would repeat across containers.
std::uint64_t process_stamp();

/// Whether processes that share a GPU take turns on it, so that their kernels never run together.
bool are_processes_time_sliced();

}  // namespace gloo_rocm
