/* The API of rccl/rccl.h, with CUDA's streams. Only a build for NVIDIA's GPUs installs it. */
#ifndef GLOO_ROCM_NCCL_H_
#define GLOO_ROCM_NCCL_H_

/* Programs count on this header for the toolkit's runtime and its narrow floats. */
#if defined(__has_include)
#if __has_include(<cuda_runtime.h>)
#include <cuda_bf16.h>
#include <cuda_fp16.h>
#include <cuda_runtime.h>
#endif
#if defined(__cplusplus) && __has_include(<cuda_fp8.h>)
#include <cuda_fp8.h>
#endif
#endif

#include "rccl/rccl.h"

#endif
