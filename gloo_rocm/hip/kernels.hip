// The entry points of all kernels, and their launches. This is the library's only file that a GPU
// compiler builds.

#include "gloo_rocm/hip/gpu_block.h"
#include "gloo_rocm/hip/kernels.h"
#include "gloo_rocm/hip/message_kernel.h"
#include "gloo_rocm/hip/plan_kernel.h"
#include "gloo_rocm/hip/premultiply_kernel.h"
#include "gloo_rocm/reduce/dispatch.h"
#include "support/names.h"

// A kernel indexes its argument with a variable, so compilers would copy the argument to each
// thread's scratch memory. Each vendor has a way to read the argument in place instead.
#if defined(GLOO_ROCM_CUDA)
#define GLOO_ROCM_IN_PLACE __grid_constant__
#else
#define GLOO_ROCM_IN_PLACE
#endif

// Two blocks of a waiting kernel must fit on one of NVIDIA's multiprocessors, so that ranks which
// share a GPU can run two calls at once. To HIP the second number means something else.
#if defined(GLOO_ROCM_CUDA)
#define GLOO_ROCM_WAITING_KERNEL __launch_bounds__(GpuBlock::kThreads, 2)
#else
#define GLOO_ROCM_WAITING_KERNEL __launch_bounds__(GpuBlock::kThreads)
#endif

namespace gloo_rocm {

constexpr unsigned kBlockThreads = 256;

template <class Arguments>
GLOO_ROCM_KERNEL_INLINE const Arguments& in_place([[maybe_unused]] const Arguments* argument) {
#if defined(__HIP_DEVICE_COMPILE__)
  return *(const Arguments*)__builtin_amdgcn_kernarg_segment_ptr();
#else
  return *argument;
#endif
}

template <class T, ReduceOp op>
__global__ void __launch_bounds__(kBlockThreads)
    combine_kernel(const GLOO_ROCM_IN_PLACE KernelArguments argument) {
  const KernelArguments& args = in_place(&argument);
  if (is_cancelled(args.token, blockIdx.x == 0)) return;
  run_thread<T, op>(args, std::size_t{blockIdx.x} * kBlockThreads + threadIdx.x);
}

// Neighbouring blocks serve different copies.
__global__ void __launch_bounds__(kBlockThreads)
    copy_kernel(const GLOO_ROCM_IN_PLACE CopyArguments argument) {
  const CopyArguments& args = in_place(&argument);
  if (is_cancelled(args.token, blockIdx.x == 0)) return;
  run_thread(args.copies[blockIdx.x % args.count],
             std::size_t{blockIdx.x / args.count} * kBlockThreads + threadIdx.x);
}

__global__ void GLOO_ROCM_WAITING_KERNEL
plan_kernel(const GLOO_ROCM_IN_PLACE PlanArguments argument) {
  __shared__ PlanShared shared;
  PlanChannel<GpuBlock>(in_place(&argument), shared).run();
}

__global__ void GLOO_ROCM_WAITING_KERNEL
message_kernel(const GLOO_ROCM_IN_PLACE MessageArguments argument) {
  __shared__ MessageShared shared;
  MessageChannel<GpuBlock>(in_place(&argument), shared).run();
}

__global__ void GLOO_ROCM_WAITING_KERNEL
batch_kernel(const GLOO_ROCM_IN_PLACE BatchArguments argument) {
  __shared__ LaneShared shared;
  run_lane<GpuBlock>(in_place(&argument).first[blockIdx.y], shared);
}

template <class T>
__global__ void __launch_bounds__(kBlockThreads)
    premultiply_kernel(const GLOO_ROCM_IN_PLACE PremultiplyArguments argument) {
  premultiply<GpuBlock, T>(in_place(&argument), blockIdx.y,
                           std::size_t{blockIdx.x} * kBlockThreads + threadIdx.x);
}

namespace {

unsigned blocks_for(std::size_t threads) {
  return static_cast<unsigned>((threads - 1) / kBlockThreads + 1);
}

// Unlike <<< >>>, hipLaunchKernel returns only its own error, never an earlier call's.
hipError_t launch_blocks(const void* kernel, dim3 blocks, const void* arguments, hipStream_t stream,
                         unsigned threads = kBlockThreads) {
  void* argument = const_cast<void*>(arguments);
  return hipLaunchKernel(kernel, blocks, dim3(threads), &argument, 0, stream);
}

}  // namespace

struct DeviceKernels {
  template <class T, ReduceOp op>
  static const void* instance() {
    return reinterpret_cast<const void*>(&combine_kernel<KernelElement<T>, op>);
  }
};

struct PremultiplyKernels {
  template <class T, ReduceOp op>
  static const void* instance() {
    if constexpr (kCanPremultiply<T, op>)
      return reinterpret_cast<const void*>(&premultiply_kernel<KernelElement<T>>);
    return nullptr;
  }
};

void load_kernels() {
  const auto load = [](const void* kernel) {
    hipFuncAttributes attributes;
    if (kernel != nullptr) static_cast<void>(hipFuncGetAttributes(&attributes, kernel));
  };
  load(reinterpret_cast<const void*>(&copy_kernel));
  load(reinterpret_cast<const void*>(&plan_kernel));
  load(reinterpret_cast<const void*>(&message_kernel));
  load(reinterpret_cast<const void*>(&batch_kernel));
  for (const DataType type : enumerators<DataType>()) {
    load(Dispatch<PremultiplyKernels>::find(type, ReduceOp::product));
    for (const ReduceOp op : enumerators<ReduceOp>()) load(Dispatch<DeviceKernels>::find(type, op));
  }
}

hipError_t launch(const KernelArguments& arguments, DataType type, ReduceOp op,
                  hipStream_t stream) {
  return launch_blocks(Dispatch<DeviceKernels>::find(type, op), blocks_for(arguments.threads),
                       &arguments, stream);
}

hipError_t launch(const CopyArguments& arguments, hipStream_t stream) {
  std::size_t threads = 0;
  for (const Copy& copy : arguments.copies) threads = std::max(threads, copy.threads());
  return launch_blocks(reinterpret_cast<const void*>(&copy_kernel),
                       arguments.count * blocks_for(threads), &arguments, stream);
}

hipError_t launch(const PlanArguments& arguments, unsigned channels, hipStream_t stream) {
  return launch_blocks(reinterpret_cast<const void*>(&plan_kernel), channels, &arguments, stream,
                       GpuBlock::kThreads);
}

hipError_t launch(const MessageArguments& arguments, hipStream_t stream) {
  return launch_blocks(reinterpret_cast<const void*>(&message_kernel), arguments.channels,
                       &arguments, stream, GpuBlock::kThreads);
}

hipError_t launch(const BatchArguments& arguments, hipStream_t stream) {
  return launch_blocks(reinterpret_cast<const void*>(&batch_kernel),
                       dim3(arguments.channels, arguments.lanes), &arguments, stream,
                       GpuBlock::kThreads);
}

hipError_t launch(const PremultiplyArguments& arguments, hipStream_t stream) {
  return launch_blocks(Dispatch<PremultiplyKernels>::find(arguments.type, ReduceOp::product),
                       dim3(blocks_for(premultiply_threads(arguments)), arguments.shares),
                       &arguments, stream);
}

}  // namespace gloo_rocm
