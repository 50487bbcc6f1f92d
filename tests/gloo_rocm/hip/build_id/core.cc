// Loads the GPU library from this program's directory, as the core does, and describes GPU 0.

#include <cstdio>

#include "gloo_rocm/core/device.h"
#include "gloo_rocm/error.h"

int main() try {
#if defined(_GLIBCXX_DEBUG) && !defined(__GLIBCXX__)
  std::puts("only libstdc++ has debug containers");
  return 77;
#else
  std::puts(gloo_rocm::device_backend().describe(0).c_str());
  return 0;
#endif
} catch (const gloo_rocm::DeviceError& error) {
  std::puts(error.what());
  return 1;
}
