// What the kernels of enqueued calls need of a thread block: its barrier, and the accesses that
// order memory between GPUs and the host. The tests run those kernels on the CPU with another such
// class.
#pragma once

#include <cstddef>
#include <cstdint>

#include "gloo_rocm/hip/block_kernels.h"
#include "gloo_rocm/hip/runtime.h"

namespace gloo_rocm {

struct GpuBlock {
  static constexpr unsigned kThreads = 512;
  static constexpr unsigned kPollsPerCheck = 512;  ///< Between two reads of the host's heartbeat.

  GLOO_ROCM_DEVICE static unsigned thread() { return threadIdx.x; }
  GLOO_ROCM_DEVICE static unsigned channel() { return blockIdx.x; }

  /// Where this block finds `bytes` at an address that the host has given it.
  template <class T>
  GLOO_ROCM_DEVICE static T* reach(T* address, std::size_t /*bytes*/ = sizeof(T)) {
    return address;
  }

  // To publish data, all threads call finish_writes(), and one of them then calls signal(). To read
  // it, one thread repeats poll() and then calls after_poll(), and all threads call barrier().
  // read() and write() order nothing.
  //
  // warp_barrier() is a barrier among threads that run together, of which there are at least 32.
  // exchange() and add() are atomic within one GPU. pause() sleeps for at least 1/4 microsecond.
#if defined(GLOO_ROCM_CUDA)
  GLOO_ROCM_DEVICE static void barrier() { __syncthreads(); }
  GLOO_ROCM_DEVICE static void warp_barrier() { __syncwarp(); }
  GLOO_ROCM_DEVICE static void finish_writes() { __syncthreads(); }
  GLOO_ROCM_DEVICE static void after_poll() {}
  GLOO_ROCM_DEVICE static void pause() { __nanosleep(512); }

  template <class T>
  GLOO_ROCM_DEVICE static T read(const T* word) {
    return *static_cast<const volatile T*>(word);
  }
  template <class T>
  GLOO_ROCM_DEVICE static void write(T* word, T value) {
    *static_cast<volatile T*>(word) = value;
  }
  template <class T>
  GLOO_ROCM_DEVICE static void signal(T* word, T value) {
    asm volatile("fence.acq_rel.sys;" ::: "memory");
    write(word, value);
  }
  GLOO_ROCM_DEVICE static std::uint64_t poll(const std::uint64_t* word) {
    std::uint64_t value;
    asm volatile("ld.acquire.sys.u64 %0, [%1];" : "=l"(value) : "l"(word) : "memory");
    return value;
  }
  GLOO_ROCM_DEVICE static std::uint32_t poll(const std::uint32_t* word) {
    std::uint32_t value;
    asm volatile("ld.acquire.sys.u32 %0, [%1];" : "=r"(value) : "l"(word) : "memory");
    return value;
  }
  GLOO_ROCM_DEVICE static std::uint64_t exchange(std::uint64_t* word, std::uint64_t expected,
                                                 std::uint64_t desired) {
    std::uint64_t found;
    asm volatile("atom.acquire.gpu.cas.b64 %0, [%1], %2, %3;"
                 : "=l"(found)
                 : "l"(word), "l"(expected), "l"(desired)
                 : "memory");
    return found;
  }
  GLOO_ROCM_DEVICE static std::uint32_t add(std::uint32_t* word, std::uint32_t amount) {
    return atomicAdd(word, amount);
  }
  GLOO_ROCM_DEVICE static void fence_within_gpu() {
    asm volatile("fence.acq_rel.gpu;" ::: "memory");
  }
#else
  // HIP 5.2's __syncthreads() needs a function that the device libraries of ROCm 6 lack.
  GLOO_ROCM_DEVICE static void barrier() {
    __builtin_amdgcn_fence(__ATOMIC_RELEASE, "workgroup");
    __builtin_amdgcn_s_barrier();
    __builtin_amdgcn_fence(__ATOMIC_ACQUIRE, "workgroup");
  }

  GLOO_ROCM_DEVICE static void warp_barrier() {
    __builtin_amdgcn_fence(__ATOMIC_RELEASE, "wavefront");
    __builtin_amdgcn_wave_barrier();
    __builtin_amdgcn_fence(__ATOMIC_ACQUIRE, "wavefront");
  }

  // Clang 19 to 22 leave out the wait for a release's write-back where they see no other access
  // under way. The signal could then overtake the data.
  GLOO_ROCM_DEVICE static void await_write_back() {
#if defined(__GFX9__)
    asm volatile("s_waitcnt vmcnt(0)" ::: "memory");
#elif defined(__GFX12__)
    asm volatile("s_wait_storecnt 0" ::: "memory");
#endif
  }

  // The empty scope is the whole system.
  GLOO_ROCM_DEVICE static void release() {
    __builtin_amdgcn_fence(__ATOMIC_RELEASE, "");
    await_write_back();
  }

  // On gfx90a and gfx942 a barrier does not wait for the stores of the block's other waves, so each
  // wave has a fence.
  GLOO_ROCM_DEVICE static void finish_writes() {
    release();
    barrier();
  }

  // An acquire empties caches that other kernels are using, so it follows only the last poll.
  GLOO_ROCM_DEVICE static void after_poll() { __builtin_amdgcn_fence(__ATOMIC_ACQUIRE, ""); }
  GLOO_ROCM_DEVICE static void pause() { __builtin_amdgcn_s_sleep(12); }

  template <class T>
  GLOO_ROCM_DEVICE static T read(const T* word) {
    return __hip_atomic_load(word, __ATOMIC_RELAXED, __HIP_MEMORY_SCOPE_SYSTEM);
  }
  template <class T>
  GLOO_ROCM_DEVICE static void write(T* word, T value) {
    __hip_atomic_store(word, value, __ATOMIC_RELAXED, __HIP_MEMORY_SCOPE_SYSTEM);
  }
  template <class T>
  GLOO_ROCM_DEVICE static void signal(T* word, T value) {
    release();
    write(word, value);
  }
  template <class T>
  GLOO_ROCM_DEVICE static T poll(const T* word) {
    return read(word);
  }
  GLOO_ROCM_DEVICE static std::uint64_t exchange(std::uint64_t* word, std::uint64_t expected,
                                                 std::uint64_t desired) {
    __hip_atomic_compare_exchange_strong(word, &expected, desired, __ATOMIC_ACQUIRE,
                                         __ATOMIC_ACQUIRE, __HIP_MEMORY_SCOPE_AGENT);
    return expected;
  }
  GLOO_ROCM_DEVICE static std::uint32_t add(std::uint32_t* word, std::uint32_t amount) {
    return __hip_atomic_fetch_add(word, amount, __ATOMIC_RELAXED, __HIP_MEMORY_SCOPE_AGENT);
  }
  GLOO_ROCM_DEVICE static void fence_within_gpu() {
    __builtin_amdgcn_fence(__ATOMIC_ACQ_REL, "agent");
    await_write_back();
  }
#endif
};

}  // namespace gloo_rocm
