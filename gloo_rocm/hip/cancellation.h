// Lets the host cancel kernels that are queued and have not started.
//
// Streams share hardware queues, so the library's work can be stuck behind any other stream's
// kernel. No runtime can take queued work back, and a failed call can neither wait for that work
// nor let it write to the caller's buffers later. So each kernel first asks whether it is
// cancelled.
#pragma once

#include <atomic>
#include <cstdint>

#include "gloo_rocm/core/cancel_token.h"
#include "gloo_rocm/hip/runtime.h"
#include "gloo_rocm/reduce/arithmetic.h"

namespace gloo_rocm {

// load_cached() may return an old value, but after load_acquire() it returns one at least as new.
// store_then_load() is the kernel's half of the exchange through a CancelState.
#if defined(__HIP_DEVICE_COMPILE__)
GLOO_ROCM_KERNEL_INLINE std::uint64_t load_cached(std::uint64_t* word) {
  return __hip_atomic_load(word, __ATOMIC_RELAXED, __HIP_MEMORY_SCOPE_WAVEFRONT);
}
GLOO_ROCM_KERNEL_INLINE std::uint64_t load_acquire(std::uint64_t* word) {
  return __hip_atomic_load(word, __ATOMIC_ACQUIRE, __HIP_MEMORY_SCOPE_AGENT);
}
GLOO_ROCM_KERNEL_INLINE void store_relaxed(std::uint64_t* word, std::uint64_t value) {
  __hip_atomic_store(word, value, __ATOMIC_RELAXED, __HIP_MEMORY_SCOPE_AGENT);
}
GLOO_ROCM_KERNEL_INLINE std::uint64_t store_then_load(std::uint64_t* to, std::uint64_t value,
                                                      std::uint64_t* from) {
  __hip_atomic_store(to, value, __ATOMIC_RELAXED, __HIP_MEMORY_SCOPE_SYSTEM);
  __builtin_amdgcn_fence(__ATOMIC_SEQ_CST, "");  // The empty scope is the whole system.
  return __hip_atomic_load(from, __ATOMIC_RELAXED, __HIP_MEMORY_SCOPE_SYSTEM);
}
#elif defined(__CUDA_ARCH__)
GLOO_ROCM_KERNEL_INLINE std::uint64_t load_cached(std::uint64_t* word) {
  return __ldca(word);
}
GLOO_ROCM_KERNEL_INLINE std::uint64_t load_acquire(std::uint64_t* word) {
  const std::uint64_t value = *static_cast<volatile std::uint64_t*>(word);
  __threadfence();
  return value;
}
GLOO_ROCM_KERNEL_INLINE void store_relaxed(std::uint64_t* word, std::uint64_t value) {
  *static_cast<volatile std::uint64_t*>(word) = value;
}
GLOO_ROCM_KERNEL_INLINE std::uint64_t store_then_load(std::uint64_t* to, std::uint64_t value,
                                                      std::uint64_t* from) {
  store_relaxed(to, value);
  __threadfence_system();
  return *static_cast<volatile std::uint64_t*>(from);
}
#else
inline std::uint64_t load_cached(std::uint64_t* word) {
  return std::atomic_ref(*word).load(std::memory_order_relaxed);
}
inline std::uint64_t load_acquire(std::uint64_t* word) {
  return std::atomic_ref(*word).load(std::memory_order_acquire);
}
inline void store_relaxed(std::uint64_t* word, std::uint64_t value) {
  std::atomic_ref(*word).store(value, std::memory_order_relaxed);
}
inline std::uint64_t store_then_load(std::uint64_t* to, std::uint64_t value, std::uint64_t* from) {
  std::atomic_ref(*to).store(value);
  return std::atomic_ref(*from).load();
}
#endif

/// Every thread of a kernel calls this before it touches an operand.
///
/// Asking the host crosses the bus, so the first block asks and the other blocks take its verdict.
/// No GPU promises to run the first block first, so a block that has waited long asks for itself.
GLOO_ROCM_KERNEL_INLINE bool is_cancelled(const CancelToken& token, bool is_first_block) {
  constexpr int kMostPolls = 256;
  std::uint64_t verdict = load_cached(token.verdict);
  for (int polls = is_first_block ? kMostPolls : 0; verdict / 2 != token.launch; ++polls) {
    if (polls < kMostPolls) {
      verdict = load_acquire(token.verdict);
    } else {
      const std::uint64_t last_cancelled =
          store_then_load(&token.state->last_started, token.launch, &token.state->last_cancelled);
      verdict = 2 * token.launch + (token.launch <= last_cancelled ? 1 : 0);
      store_relaxed(token.verdict, verdict);
    }
  }
  return verdict % 2 == 1;
}

}  // namespace gloo_rocm
