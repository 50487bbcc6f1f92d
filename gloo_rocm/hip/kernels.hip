// The kernels that reduce/dispatch.h chooses from. This is the project's only device code.

#include "gloo_rocm/hip/kernels.h"
#include "gloo_rocm/reduce/dispatch.h"

// The kernel indexes its argument with a variable, so compilers would copy the argument to each
// thread's scratch memory. Each vendor has a way to read the argument in place instead.
#if defined(GLOO_ROCM_CUDA)
#define GLOO_ROCM_IN_PLACE __grid_constant__
#else
#define GLOO_ROCM_IN_PLACE
#endif

namespace gloo_rocm {

constexpr unsigned kBlockThreads = 256;

template <class T, ReduceOp op>
__global__ void __launch_bounds__(kBlockThreads)
    combine_kernel([[maybe_unused]] const GLOO_ROCM_IN_PLACE KernelArguments argument) {
#if defined(__HIP_DEVICE_COMPILE__)
  const KernelArguments& args = *(const KernelArguments*)__builtin_amdgcn_kernarg_segment_ptr();
#else
  const KernelArguments& args = argument;
#endif
  run_thread<T, op>(args, std::size_t{blockIdx.x} * kBlockThreads + threadIdx.x);
}

struct DeviceKernels {
  template <class T, ReduceOp op>
  static const void* instance() {
    return reinterpret_cast<const void*>(&combine_kernel<KernelElement<T>, op>);
  }
};

hipError_t launch(const KernelArguments& arguments, DataType type, ReduceOp op,
                  hipStream_t stream) {
  const auto blocks = static_cast<unsigned>((arguments.threads - 1) / kBlockThreads + 1);
  void* argument = const_cast<KernelArguments*>(&arguments);
  // Unlike <<< >>>, this call returns only its own error, never an earlier call's.
  return hipLaunchKernel(Dispatch<DeviceKernels>::find(type, op), dim3(blocks), dim3(kBlockThreads),
                         &argument, 0, stream);
}

}  // namespace gloo_rocm
