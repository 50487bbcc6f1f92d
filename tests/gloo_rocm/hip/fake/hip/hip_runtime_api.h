// The part of HIP that the library uses, for the fake runtime to implement. It has no
// hipEventQuery on purpose: has_completed() in hip/resources.h says why the library must not use
// it.
#pragma once

#include <cstddef>
#include <cstdint>

// NOLINTBEGIN: the names are HIP's.
enum hipError_t {
  hipSuccess,
  hipErrorInvalidValue,
  hipErrorOutOfMemory,
  hipErrorNoDevice,
  hipErrorInvalidDevice,
  hipErrorNotReady,
  hipErrorPeerAccessAlreadyEnabled,
  hipErrorLaunchFailure,
  hipErrorStreamCaptureUnsupported,
  hipErrorStreamCaptureInvalidated,
  hipErrorStreamCaptureIsolation,
  hipErrorStreamCaptureUnjoined,
  hipErrorIllegalState
};
enum hipMemcpyKind { hipMemcpyDefault };
enum hipStreamCaptureStatus {
  hipStreamCaptureStatusNone,
  hipStreamCaptureStatusActive,
  hipStreamCaptureStatusInvalidated
};
enum hipStreamCaptureMode {
  hipStreamCaptureModeGlobal,
  hipStreamCaptureModeThreadLocal,
  hipStreamCaptureModeRelaxed
};
enum hipDeviceAttribute_t { hipDeviceAttributeFineGrainSupport };
enum hipPointer_attribute { HIP_POINTER_ATTRIBUTE_BUFFER_ID };
using hipEvent_t = struct FakeEvent*;
using hipGraph_t = struct FakeGraph*;
using hipGraphExec_t = struct FakeGraphExec*;
using hipStream_t = struct FakeStream*;

inline constexpr unsigned hipStreamNonBlocking = 1;
inline constexpr unsigned hipStreamWaitValueGte = 0;
inline constexpr unsigned hipEventDisableTiming = 2;
inline constexpr unsigned hipHostRegisterMapped = 2;
inline constexpr unsigned hipHostMallocCoherent = 8;
inline constexpr unsigned hipDeviceMallocFinegrained = 1;
inline constexpr unsigned hipDeviceMallocUncached = 3;
inline constexpr unsigned hipIpcMemLazyEnablePeerAccess = 32;

#define hipStreamPerThread (reinterpret_cast<hipStream_t>(2))

struct hipIpcMemHandle_t {
  void* memory;
  char reserved[56];
};

struct hipDeviceProp_t {
  const char* name;
  const char* gcnArchName;
  int multiProcessorCount;
};

struct hipPointerAttribute_t {
  int device;
  const void* devicePointer;
};

#define GLOO_ROCM_FAKE_HIP 1
#define HIP_VERSION 60200000
hipError_t hipRuntimeGetVersion(int* version);
hipError_t hipGetLastError();
hipError_t hipPeekAtLastError();
const char* hipGetErrorString(hipError_t error);
hipError_t hipGetDeviceCount(int* count);
hipError_t hipGetDevice(int* device);
hipError_t hipSetDevice(int device);
hipError_t hipGetDeviceProperties(hipDeviceProp_t* properties, int device);
hipError_t hipDeviceGetAttribute(int* value, hipDeviceAttribute_t attribute, int device);
hipError_t hipDeviceGetPCIBusId(char* bus_id, int size, int device);
hipError_t hipDeviceGetByPCIBusId(int* device, const char* bus_id);
hipError_t hipDeviceCanAccessPeer(int* has_access, int device, int peer);
hipError_t hipDeviceEnablePeerAccess(int peer, unsigned flags);
hipError_t hipMalloc(void** memory, std::size_t bytes);
hipError_t hipExtMallocWithFlags(void** memory, std::size_t bytes, unsigned flags);
hipError_t hipIpcGetMemHandle(hipIpcMemHandle_t* handle, void* memory);
hipError_t hipIpcOpenMemHandle(void** memory, hipIpcMemHandle_t handle, unsigned flags);
hipError_t hipIpcCloseMemHandle(void* memory);
hipError_t hipFree(void* memory);
hipError_t hipHostMalloc(void** memory, std::size_t bytes, unsigned flags);
hipError_t hipHostFree(void* memory);
hipError_t hipHostRegister(void* memory, std::size_t bytes, unsigned flags);
hipError_t hipHostUnregister(void* memory);
hipError_t hipHostGetDevicePointer(void** address, void* memory, unsigned flags);
hipError_t hipPointerGetAttributes(hipPointerAttribute_t* attributes, const void* pointer);
hipError_t hipPointerGetAttribute(void* value, hipPointer_attribute attribute, void* pointer);
hipError_t hipMemcpyAsync(void* to, const void* from, std::size_t bytes, hipMemcpyKind kind,
                          hipStream_t stream);
hipError_t hipMemsetAsync(void* to, int value, std::size_t bytes, hipStream_t stream);
hipError_t hipStreamWriteValue64(hipStream_t stream, void* word, std::uint64_t value,
                                 unsigned flags);
hipError_t hipStreamWriteValue32(hipStream_t stream, void* word, std::uint32_t value,
                                 unsigned flags);
hipError_t hipStreamWaitValue64(hipStream_t stream, void* word, std::uint64_t value, unsigned flags,
                                std::uint64_t mask = UINT64_MAX);
hipError_t hipDeviceGetStreamPriorityRange(int* lowest, int* highest);
hipError_t hipStreamCreateWithFlags(hipStream_t* stream, unsigned flags);
hipError_t hipStreamCreateWithPriority(hipStream_t* stream, unsigned flags, int priority);
hipError_t hipStreamQuery(hipStream_t stream);
hipError_t hipStreamDestroy(hipStream_t stream);
hipError_t hipStreamSynchronize(hipStream_t stream);
hipError_t hipThreadExchangeStreamCaptureMode(hipStreamCaptureMode* mode);
hipError_t hipStreamBeginCapture(hipStream_t stream, hipStreamCaptureMode mode);
hipError_t hipStreamEndCapture(hipStream_t stream, hipGraph_t* graph);
hipError_t hipStreamIsCapturing(hipStream_t stream, hipStreamCaptureStatus* status);
hipError_t hipStreamGetCaptureInfo(hipStream_t stream, hipStreamCaptureStatus* status,
                                   unsigned long long* id);
hipError_t hipGraphInstantiateWithFlags(hipGraphExec_t* executable, hipGraph_t graph,
                                        unsigned long long flags);
hipError_t hipGraphLaunch(hipGraphExec_t executable, hipStream_t stream);
hipError_t hipGraphDestroy(hipGraph_t graph);
hipError_t hipGraphExecDestroy(hipGraphExec_t executable);
hipError_t hipEventCreateWithFlags(hipEvent_t* event, unsigned flags);
hipError_t hipEventRecord(hipEvent_t event, hipStream_t stream);
hipError_t hipStreamWaitEvent(hipStream_t stream, hipEvent_t event, unsigned flags);
hipError_t hipEventDestroy(hipEvent_t event);
// NOLINTEND
