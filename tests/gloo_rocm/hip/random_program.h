// A seeded mixture of enqueued, captured, blocking and asynchronous calls, and of messages.
#pragma once

#include <cstdint>

#include "tests/gloo_rocm/hip/gpu_rank.h"

namespace gloo_rocm {

enum class HardwareQueues : std::uint8_t { one_per_stream, shared };

/// Runs one rank's part, on all its streams and on two communicators, several times over with other
/// data. Checks every buffer against the serial reference. All ranks give the same `seed`.
void run_random_program(GpuRank& gpu, std::uint64_t seed, int steps,
                        HardwareQueues queues = HardwareQueues::one_per_stream);

/// What a layout's `memory_bytes` must allow for.
inline constexpr std::size_t kMostBytesPerStep = 1 << 20;

}  // namespace gloo_rocm
