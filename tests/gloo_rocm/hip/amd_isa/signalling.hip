#include "tests/gloo_rocm/hip/amd_isa/signalling.h"

namespace gloo_rocm::amd_isa {

// HIP 5.2's __syncthreads() needs a function that the device libraries of ROCm 6 lack.
__device__ __forceinline__ void block_barrier() {
  __builtin_amdgcn_fence(__ATOMIC_RELEASE, "workgroup");
  __builtin_amdgcn_s_barrier();
  __builtin_amdgcn_fence(__ATOMIC_ACQUIRE, "workgroup");
}

__global__ void __launch_bounds__(kSignallingThreads) reversal_kernel(const Reversal args) {
  __shared__ std::uint32_t staged[kSignallingThreads];
  __shared__ std::uint32_t sum;
  std::uint32_t* own = args.values + blockIdx.x * blockDim.x + threadIdx.x;
  staged[threadIdx.x] = *own;
  if (threadIdx.x == 0) sum = 0;
  block_barrier();

  const std::uint32_t mirrored = staged[kSignallingThreads - 1 - threadIdx.x];
  *own = mirrored;
  __hip_atomic_fetch_add(&sum, mirrored, __ATOMIC_RELAXED, __HIP_MEMORY_SCOPE_WORKGROUP);
  block_barrier();

  if (threadIdx.x != 0) return;
  __hip_atomic_fetch_add(args.total, sum, __ATOMIC_RELAXED, __HIP_MEMORY_SCOPE_AGENT);
  const std::uint32_t ticket =
      __hip_atomic_fetch_add(args.counter, 1, __ATOMIC_ACQ_REL, __HIP_MEMORY_SCOPE_AGENT);
  args.tickets[blockIdx.x] = ticket;
  if (ticket == gridDim.x - 1) *args.counter = 0;
}

__global__ void __launch_bounds__(kSignallingThreads) chain_kernel(const Chain args) {
  __shared__ std::uint32_t outcome;
  const unsigned place = args.first + blockIdx.x;
  if (threadIdx.x == 0) {
    std::uint32_t flag = 0;
    for (unsigned polls = 0; flag == 0 && polls < args.max_polls; ++polls) {
      __builtin_amdgcn_s_sleep(1);
      flag = __hip_atomic_load(args.flags + place + 1, __ATOMIC_ACQUIRE, __HIP_MEMORY_SCOPE_SYSTEM);
    }
    outcome = flag == 0 ? Chain::kTimedOut : flag;
  }
  block_barrier();

  std::uint32_t* own = args.rows + place * kSignallingThreads + threadIdx.x;
  if (outcome == Chain::kDone) *own += own[kSignallingThreads];
  // On gfx90a and gfx942, a barrier alone does not wait for the stores of the block's other waves.
  __builtin_amdgcn_fence(__ATOMIC_SEQ_CST, "");
  block_barrier();

  if (threadIdx.x == 0)
    __hip_atomic_store(args.flags + place, outcome, __ATOMIC_RELEASE, __HIP_MEMORY_SCOPE_SYSTEM);
}

hipError_t launch_reversal(const Reversal& arguments, unsigned blocks, hipStream_t stream) {
  void* argument = const_cast<Reversal*>(&arguments);
  return hipLaunchKernel(reinterpret_cast<const void*>(&reversal_kernel), dim3(blocks),
                         dim3(kSignallingThreads), &argument, 0, stream);
}

hipError_t launch_chain(const Chain& arguments, unsigned blocks, hipStream_t stream) {
  void* argument = const_cast<Chain*>(&arguments);
  return hipLaunchKernel(reinterpret_cast<const void*>(&chain_kernel), dim3(blocks),
                         dim3(kSignallingThreads), &argument, 0, stream);
}

}  // namespace gloo_rocm::amd_isa
