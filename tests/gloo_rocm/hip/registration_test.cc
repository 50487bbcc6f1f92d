// The AMD library as it was built, with the runtime's answers about the GPU replaced by this
// program's own. HIP 5.2 aborts when code is registered that does not fit, so the library must not
// register its kernels until it has checked.

#include <cstring>

#include "gloo_rocm/core/device.h"
#include "gloo_rocm/core/workspace.h"
#include "gloo_rocm/hip/runtime.h"
#include "tests/fixtures/throws.h"

namespace {
const char* architecture = "gfx000";
int bundles = 0;
int kernels = 0;
}  // namespace

// NOLINTBEGIN: the names are HIP's.
#pragma GCC visibility push(default)
extern "C" {
hipError_t hipGetDeviceCount(int* count) {
  *count = 1;
  return hipSuccess;
}
hipError_t hipGetDeviceProperties(hipDeviceProp_t* properties, int) {
  std::strcpy(properties->gcnArchName, architecture);
  return hipSuccess;
}
hipError_t hipRuntimeGetVersion(int* version) {
  *version = 5'02'21153;
  return hipSuccess;
}
hipError_t hipGetDevice(int*) {
  return hipErrorNoDevice;
}
void* __hipRegisterFatBinary(const void*) {
  return &++bundles;
}
void __hipRegisterFunction() {
  ++kernels;
}
void __hipUnregisterFatBinary(void*) {}
}
#pragma GCC visibility pop
// NOLINTEND

namespace gloo_rocm {
namespace {

TEST(AmdLibrary, RegistersItsKernelsOnceAndOnlyForAGpuThatFits) {
  const auto make_workspace = [] { device_backend().open(0).lease_small_pinned(256 << 10); };
  // SPIR-V fits every GPU, so a library that has it must accept the unknown GPU.
  if (!GLOO_ROCM_HAS_SPIRV) {
    EXPECT_THAT_CALL(make_workspace, throws_saying<DeviceError>("gfx000", GLOO_ROCM_FIRST_TARGET,
                                                                "-DGLOO_ROCM_ARCH="));
    architecture = GLOO_ROCM_FIRST_TARGET;
  }
  EXPECT_EQ(bundles, 0);

  for (int attempt = 0; attempt < 2; ++attempt) {
    EXPECT_THAT_CALL(make_workspace, throws_saying<DeviceError>("cannot find the current GPU"));
    EXPECT_EQ(bundles, 1);
    EXPECT_GT(kernels, 0);
  }
}

}  // namespace
}  // namespace gloo_rocm
