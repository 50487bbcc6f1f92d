// What the runtime says about its GPUs, in the same terms for every release and vendor.
#pragma once

#include <cstdint>
#include <optional>
#include <string>

#include "gloo_rocm/hip/resources.h"

namespace gloo_rocm {

struct GpuIdentity {
  std::string name;
  std::string architecture;  ///< Such as "gfx90a:sramecc+:xnack-" or "sm_90".
};

inline GpuIdentity identify(int device) {
  hipDeviceProp_t properties{};
  check(hipGetDeviceProperties(&properties, device), concat("identify GPU ", device));
#if defined(GLOO_ROCM_CUDA)
  return {properties.name, concat("sm_", properties.major, properties.minor)};
#else
  return {properties.name, properties.gcnArchName};
#endif
}

/// HIP 6.4 is 6'04'00000 and a patch number.
inline int runtime_version() {
  int version = 0;
  check(hipRuntimeGetVersion(&version), "read the GPU runtime's version");
  return version;
}

/// Empty if the runtime does not know the address.
///
/// Releases of HIP differ in how they describe such an address, and in the name of the field for
/// its kind. No release gives it a device address.
inline std::optional<int> device_holding(const void* address) {
  hipPointerAttribute_t attributes{};
  const hipError_t status = hipPointerGetAttributes(&attributes, address);
  if (status == hipErrorInvalidValue) {
    forget_last_error();
    return std::nullopt;
  }
  check(status, "look up a GPU buffer");
#if defined(GLOO_ROCM_CUDA)
  // CUDA gives no device address at all to a thread that has not used a GPU yet.
  if (attributes.type == cudaMemoryTypeUnregistered) return std::nullopt;
#else
  if (attributes.devicePointer == nullptr || attributes.device < 0) return std::nullopt;
#endif
  return attributes.device;
}

/// A number that no other allocation of the process has had. Empty if there is no allocation.
inline std::optional<std::uint64_t> allocation_id(void* address) {
  std::uint64_t id = 0;  // HIP writes only the low half.
  const hipError_t status = hipPointerGetAttribute(&id, HIP_POINTER_ATTRIBUTE_BUFFER_ID, address);
  if (status == hipErrorInvalidValue) {
    forget_last_error();
    return std::nullopt;
  }
  check(status, "identify GPU memory");
  return id;
}

}  // namespace gloo_rocm
