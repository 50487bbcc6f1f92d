// The kernel's account of host memory, in bytes.
#pragma once

#include <cstdint>
#include <optional>

namespace gloo_rocm::bench {

/// This process's resident memory, shared pages included; 0 if the kernel does not say.
std::int64_t resident_memory();

/// The most that resident_memory() has been.
std::int64_t peak_resident_memory();

/// What the host can still give to programs without swapping.
std::optional<std::int64_t> available_memory();

}  // namespace gloo_rocm::bench
