// The functions that programs import, and that this library does not offer. Without them a program
// would not load, or would hand this library's communicators to RCCL itself.
//
// None reads its arguments, so those that rccl.h lacks are defined without any.

#include "rccl/group.h"

namespace gloo_rocm::rccl {
namespace {

ncclResult_t refuse_function(const char* function, const char* what) {
  return guard_submission(function, [&] {
    throw UsageError(concat("this function is not supported, because gloo_rocm has no ", what));
  });
}

}  // namespace
}  // namespace gloo_rocm::rccl

#define GLOO_ROCM_UNSUPPORTED(function, what)                 \
  ncclResult_t function() {                                   \
    return gloo_rocm::rccl::refuse_function(#function, what); \
  }

#pragma GCC visibility push(default)
extern "C" {

// NOLINTBEGIN(readability-identifier-naming): the exception in .clang-tidy misses these names.
GLOO_ROCM_UNSUPPORTED(ncclDevCommCreate, "API for kernels")
GLOO_ROCM_UNSUPPORTED(ncclDevCommDestroy, "API for kernels")
GLOO_ROCM_UNSUPPORTED(ncclCommQueryProperties, "API for kernels")
GLOO_ROCM_UNSUPPORTED(ncclGetPeerDevicePointer, "API for kernels")
GLOO_ROCM_UNSUPPORTED(ncclGetLsaDevicePointer, "API for kernels")
GLOO_ROCM_UNSUPPORTED(ncclGetMultimemDevicePointer, "API for kernels")
GLOO_ROCM_UNSUPPORTED(ncclGetLsaMultimemDevicePointer, "API for kernels")
GLOO_ROCM_UNSUPPORTED(ncclGetPeerDeviceLeInfo, "API for kernels")
GLOO_ROCM_UNSUPPORTED(ncclGetMultimemDeviceLeInfo, "API for kernels")
GLOO_ROCM_UNSUPPORTED(ncclGetCftDeviceLeInfo, "API for kernels")
GLOO_ROCM_UNSUPPORTED(ncclLsaBarrierCreateRequirement, "API for kernels")
GLOO_ROCM_UNSUPPORTED(ncclGinBarrierCreateRequirement, "API for kernels")
GLOO_ROCM_UNSUPPORTED(ncclLLA2ACreateRequirement, "API for kernels")

GLOO_ROCM_UNSUPPORTED(ncclPutSignal, "one-sided calls")
GLOO_ROCM_UNSUPPORTED(ncclSignal, "one-sided calls")
GLOO_ROCM_UNSUPPORTED(ncclWaitSignal, "one-sided calls")

GLOO_ROCM_UNSUPPORTED(ncclCommSuspend, "way to release a communicator's memory for a time")
GLOO_ROCM_UNSUPPORTED(ncclCommResume, "way to release a communicator's memory for a time")
GLOO_ROCM_UNSUPPORTED(ncclCommMemStats, "count of a communicator's memory")
GLOO_ROCM_UNSUPPORTED(ncclSetEncryption, "other setting for a key than GLOO_ROCM_SECRET")
GLOO_ROCM_UNSUPPORTED(ncclAllReduceWithBias, "fused bias")

GLOO_ROCM_UNSUPPORTED(mscclLoadAlgo, "MSCCL algorithms")
GLOO_ROCM_UNSUPPORTED(mscclRunAlgo, "MSCCL algorithms")
GLOO_ROCM_UNSUPPORTED(mscclUnloadAlgo, "MSCCL algorithms")
// NOLINTEND(readability-identifier-naming)

// It takes the place of ncclGroupEnd, and starts nothing. The second refusal is the last error,
// whatever the end of the group has given.
ncclResult_t ncclGroupSimulateEnd(ncclSimInfo_t* /*info*/) {
  using namespace gloo_rocm::rccl;  // NOLINT(google-build-using-namespace)
  const char* what = "estimates of a call's time";
  refuse_function(__func__, what);
  guard(__func__, end_group);
  return refuse_function(__func__, what);
}

void ncclResetDebugInit() {}

}  // extern "C"
#pragma GCC visibility pop
