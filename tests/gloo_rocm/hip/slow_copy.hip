#include "tests/gloo_rocm/hip/slow_copy.h"

namespace gloo_rocm {

constexpr unsigned kThreads = 256;

// Dawdles before each sixteenth of the buffer.
__global__ void slow_copy_kernel(char* to, const char* from, std::size_t bytes) {
  const std::size_t part = bytes / 16 + 1;
  for (std::size_t first = 0; first < bytes; first += part) {
    for (const long long start = clock64(); clock64() - start < 30'000'000;) {
    }
    for (std::size_t i = first + threadIdx.x; i < first + part && i < bytes; i += kThreads)
      to[i] = from[i];
  }
}

void copy_slowly(void* to, const void* from, std::size_t bytes, hipStream_t stream) {
  slow_copy_kernel<<<1, kThreads, 0, stream>>>(static_cast<char*>(to),
                                               static_cast<const char*>(from), bytes);
}

}  // namespace gloo_rocm
