/* The API of rccl/rccl.h, with CUDA's streams. Only a build for NVIDIA's GPUs installs it. */
#ifndef GLOO_ROCM_NCCL_H_
#define GLOO_ROCM_NCCL_H_

#if defined(__has_include)
#if __has_include(<cuda_runtime.h>)
#include <cuda_runtime.h>
#endif
#endif

#include "rccl/rccl.h"

#endif
