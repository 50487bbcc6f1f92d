// The kernels that reduce/dispatch.h chooses from. This is the project's only device code.

#include "gloo_rocm/hip/kernels.h"
#include "gloo_rocm/reduce/dispatch.h"

// The argument is indexed by a variable, for which compilers would give each thread a copy in
// scratch memory. Each vendor has its way to read it where it lies.
#if defined(GLOO_ROCM_CUDA)
#define GLOO_ROCM_IN_PLACE __grid_constant__
#else
#define GLOO_ROCM_IN_PLACE
#endif

namespace gloo_rocm {

constexpr unsigned kBlockThreads = 256;

template <class T, ReduceOp op>
__global__ void __launch_bounds__(kBlockThreads)
    combine_kernel([[maybe_unused]] const GLOO_ROCM_IN_PLACE Combination argument) {
#if defined(__HIP_DEVICE_COMPILE__)
  const Combination& job = *(const Combination*)__builtin_amdgcn_kernarg_segment_ptr();
#else
  const Combination& job = argument;
#endif
  run_thread<T, op>(job, std::size_t{blockIdx.x} * kBlockThreads + threadIdx.x);
}

struct DeviceKernels {
  template <class T, ReduceOp op>
  static const void* instance() {
    return reinterpret_cast<const void*>(&combine_kernel<KernelElement<T>, op>);
  }
};

hipError_t launch(const Combination& combination, DataType type, ReduceOp op, hipStream_t stream) {
  const auto blocks = static_cast<unsigned>((combination.threads - 1) / kBlockThreads + 1);
  void* argument = const_cast<Combination*>(&combination);
  // Unlike <<< >>>, this returns its own error and nobody else's.
  return hipLaunchKernel(find_instance<DeviceKernels>(type, op), dim3(blocks), dim3(kBlockThreads),
                         &argument, 0, stream);
}

}  // namespace gloo_rocm
