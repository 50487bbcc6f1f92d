// The HIP runtime. In a CUDA build, the few HIP names that the library uses stand for CUDA's.
#pragma once

#if defined(GLOO_ROCM_CUDA)

#include <cuda_runtime.h>
#include <dlfcn.h>

#include <cstdint>

#define GLOO_ROCM_PLATFORM "CUDA"
#define HIP_VERSION CUDART_VERSION
#define hipDeviceCanAccessPeer cudaDeviceCanAccessPeer
#define hipDeviceEnablePeerAccess cudaDeviceEnablePeerAccess
#define hipDeviceGetByPCIBusId cudaDeviceGetByPCIBusId
#define hipDeviceGetPCIBusId cudaDeviceGetPCIBusId
#define hipDeviceGetStreamPriorityRange cudaDeviceGetStreamPriorityRange
#define hipDeviceProp_t cudaDeviceProp
#define hipErrorInvalidValue cudaErrorInvalidValue
#define hipErrorNotReady cudaErrorNotReady
#define hipErrorPeerAccessAlreadyEnabled cudaErrorPeerAccessAlreadyEnabled
#define hipError_t cudaError_t
#define hipEventCreateWithFlags cudaEventCreateWithFlags
#define hipEventDestroy cudaEventDestroy
#define hipEventDisableTiming cudaEventDisableTiming
#define hipEventRecord cudaEventRecord
#define hipEvent_t cudaEvent_t
#define hipFree cudaFree
#define hipFuncAttributes cudaFuncAttributes
#define hipFuncGetAttributes cudaFuncGetAttributes
#define hipGetDevice cudaGetDevice
#define hipGetDeviceCount cudaGetDeviceCount
#define hipGetDeviceProperties cudaGetDeviceProperties
#define hipGetErrorString cudaGetErrorString
#define hipGetLastError cudaGetLastError
#define hipGraphDestroy cudaGraphDestroy
#define hipGraphExecDestroy cudaGraphExecDestroy
#define hipGraphExec_t cudaGraphExec_t
#define hipGraphInstantiateWithFlags cudaGraphInstantiateWithFlags
#define hipGraphLaunch cudaGraphLaunch
#define hipGraph_t cudaGraph_t
#define hipHostFree cudaFreeHost
#define hipHostGetDevicePointer cudaHostGetDevicePointer
#define hipHostMalloc cudaHostAlloc
#define hipHostMallocCoherent 0U
#define hipHostRegister cudaHostRegister
#define hipHostRegisterMapped cudaHostRegisterMapped
#define hipHostUnregister cudaHostUnregister
#define hipIpcCloseMemHandle cudaIpcCloseMemHandle
#define hipIpcGetMemHandle cudaIpcGetMemHandle
#define hipIpcMemHandle_t cudaIpcMemHandle_t
#define hipIpcMemLazyEnablePeerAccess cudaIpcMemLazyEnablePeerAccess
#define hipIpcOpenMemHandle cudaIpcOpenMemHandle
#define hipLaunchKernel cudaLaunchKernel
#define hipMalloc cudaMalloc
#define hipMemcpyAsync cudaMemcpyAsync
#define hipMemcpyDefault cudaMemcpyDefault
#define hipMemsetAsync cudaMemsetAsync
#define hipPeekAtLastError cudaPeekAtLastError
#define hipPointerAttribute_t cudaPointerAttributes
#define hipPointerGetAttributes cudaPointerGetAttributes
#define hipRuntimeGetVersion cudaRuntimeGetVersion
#define hipSetDevice cudaSetDevice
#define hipStreamBeginCapture cudaStreamBeginCapture
#define hipStreamCaptureMode cudaStreamCaptureMode
#define hipStreamCaptureModeRelaxed cudaStreamCaptureModeRelaxed
#define hipStreamCaptureModeThreadLocal cudaStreamCaptureModeThreadLocal
#define hipStreamCaptureStatus cudaStreamCaptureStatus
#define hipStreamCaptureStatusNone cudaStreamCaptureStatusNone
#define hipStreamCreateWithPriority cudaStreamCreateWithPriority
#define hipStreamDestroy cudaStreamDestroy
#define hipStreamEndCapture cudaStreamEndCapture
#define hipStreamGetCaptureInfo cudaStreamGetCaptureInfo
#define hipStreamIsCapturing cudaStreamIsCapturing
#define hipStreamNonBlocking cudaStreamNonBlocking
#define hipStreamPerThread cudaStreamPerThread
#define hipStreamQuery cudaStreamQuery
#define hipStreamSynchronize cudaStreamSynchronize
#define hipStreamWaitEvent cudaStreamWaitEvent
#define hipStream_t cudaStream_t
#define hipSuccess cudaSuccess
#define hipThreadExchangeStreamCaptureMode cudaThreadExchangeStreamCaptureMode

// The calls below exist only in CUDA's driver, whose error codes are the runtime's.
template <class... Arguments>
auto* driver_function(const char* name) {
  return reinterpret_cast<cudaError_t (*)(Arguments...)>(
      ::dlsym(::dlopen("libcuda.so.1", RTLD_NOW), name));
}

inline cudaError_t hipStreamWriteValue64(cudaStream_t stream, void* word, std::uint64_t value,
                                         unsigned flags) {
  static auto* const write =
      driver_function<cudaStream_t, void*, std::uint64_t, unsigned>("cuStreamWriteValue64_v2");
  // Any call on a stream gives the thread a context, which the driver needs.
  cudaStreamCaptureStatus capture{};
  if (const cudaError_t status = cudaStreamIsCapturing(stream, &capture)) return status;
  return write(stream, word, value, flags);
}

#define hipStreamWaitValueGte 0U
inline cudaError_t hipStreamWaitValue64(cudaStream_t stream, void* word, std::uint64_t value,
                                        unsigned flags, std::uint64_t /*mask*/) {
  static auto* const wait =
      driver_function<cudaStream_t, void*, std::uint64_t, unsigned>("cuStreamWaitValue64_v2");
  return wait(stream, word, value, flags);  // The library has just asked about this stream.
}

#define HIP_POINTER_ATTRIBUTE_BUFFER_ID 7
inline cudaError_t hipPointerGetAttribute(void* value, int attribute, void* address) {
  static auto* const get = driver_function<void*, int, void*>("cuPointerGetAttribute");
  // Setting the current GPU gives the thread a context too.
  int device = 0;
  if (const cudaError_t status = cudaGetDevice(&device)) return status;
  if (const cudaError_t status = cudaSetDevice(device)) return status;
  return get(value, attribute, address);
}

#else

#define GLOO_ROCM_PLATFORM "HIP"
#if defined(__HIP__)
#include <hip/hip_runtime.h>
#else
#include <hip/hip_runtime_api.h>
// Before release 7, HIP defines this name as nothing for a host compiler. That breaks the headers
// of GCC's library that use [[__gnu__::__noinline__]], such as <format> and <chrono>.
#undef __noinline__
#endif

#endif
