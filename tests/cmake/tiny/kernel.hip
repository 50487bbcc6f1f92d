#include <hip/hip_runtime.h>

__global__ void number_threads(unsigned* out) {
  out[threadIdx.x] = threadIdx.x;
}
