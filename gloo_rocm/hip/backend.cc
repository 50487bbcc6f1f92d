#include "gloo_rocm/core/device.h"

#include <cstring>
#include <map>
#include <mutex>
#include <optional>

#include "gloo_rocm/hip/architecture.h"
#include "gloo_rocm/hip/kernels.h"
#include "gloo_rocm/hip/pool.h"
#include "gloo_rocm/hip/resources.h"
#include "support/names.h"

#if defined(GLOO_ROCM_DEFERRED_REGISTRATION)
// The constructors of kernels.hip, which the build has moved to a section that the loader ignores.
using Constructor = void (*)();
extern const Constructor kFirstConstructor[] asm("__start_gloo_rocm_hip_init");
extern const Constructor kEndOfConstructors[] asm("__stop_gloo_rocm_hip_init");
#endif

namespace gloo_rocm {
namespace {

void register_kernels() {
#if defined(GLOO_ROCM_DEFERRED_REGISTRATION)
  static std::once_flag once;
  std::call_once(once, [] {
    for (const Constructor* next = kFirstConstructor; next != kEndOfConstructors; ++next) (*next)();
  });
#endif
}

// Before 5.3, HIP aborts if registered code lacks any visible GPU, even one that is never used.
bool needs_code_for_every_gpu() {
#if defined(GLOO_ROCM_CUDA)
  return false;
#else
  int version = 0;
  check(hipRuntimeGetVersion(&version), "read the HIP runtime's version");
  return version < 5'03'00000;
#endif
}

struct Gpu {
  std::string name;
  std::string architecture;
};

Gpu identify(int device) {
  hipDeviceProp_t properties{};
  check(hipGetDeviceProperties(&properties, device), concat("identify GPU ", device));
#if defined(GLOO_ROCM_CUDA)
  return {properties.name, concat("sm_", properties.major, properties.minor)};
#else
  return {properties.name, properties.gcnArchName};
#endif
}

// Releases of HIP differ in how they describe a pointer that they do not know, and in
// the name of the field for its kind. None gives such a pointer a device address.
std::optional<int> device_holding(const void* address) {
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

class HipBackend final : public DeviceBackend {
 public:
  tools::GpuBuild build() const override {
    int version = 0;
    if (hipRuntimeGetVersion(&version) != hipSuccess) forget_last_error();
    const auto* code = reinterpret_cast<const void*>(&hipGetDeviceCount);
    return {GLOO_ROCM_PLATFORM, GLOO_ROCM_TARGETS, HIP_VERSION, version, code};
  }

  int device_count() const override {
    int count = 0;
    check(hipGetDeviceCount(&count), "find a GPU");
    if (count == 0) throw DeviceError("cannot find a GPU");
    return count;
  }

  std::string describe(int device) const override {
    const Gpu gpu = identify(device);
    return concat(gpu.name, " (", gpu.architecture, ")");
  }

  int device_of(const ConstBuffer& buffer) const override {
    device_count();
    const auto* first = static_cast<const std::byte*>(buffer.data());
    const std::optional<int> device = device_holding(first);
    if (!device)
      throw InvalidArgument("a buffer is declared to be on a GPU, but is not GPU memory");
    if (!device_holding(first + buffer.count() * size_of(buffer.type()) - 1)) {
      throw InvalidArgument(concat("a buffer of ", name_of(buffer.type()), " x ", buffer.count(),
                                   " runs past the end of its GPU memory"));
    }
    return *device;
  }

  void require_kernels(int device) const override {
    require_code_for(device, "");
    for (int other = 0; needs_code_for_every_gpu() && other < device_count(); ++other) {
      require_code_for(other,
                       ", which this HIP needs code for unless HIP_VISIBLE_DEVICES hides it,");
    }
  }

  std::shared_ptr<Device> open(int device) const override {
    const std::lock_guard lock(mutex_);
    if (std::shared_ptr<Device> pool = pools_[device].lock()) return pool;
    require_kernels(device);
    register_kernels();
    const auto pool = std::make_shared<DevicePool>(device);
    pools_[device] = pool;
    return pool;
  }

  std::shared_ptr<void> allocate(int device, std::size_t bytes) const override {
    const CurrentDevice current(device);
    return allocate_on_device(bytes);
  }

  void copy(int device, void* to, const void* from, std::size_t bytes) const override {
    const CurrentDevice current(device);
    check(hipMemcpyAsync(to, from, bytes, hipMemcpyDefault, nullptr), "copy GPU memory");
    check(hipStreamSynchronize(nullptr), "copy GPU memory");
  }

  void combine(const Combination& combination, DataType type, ReduceOp op,
               void* stream) const override {
    register_kernels();
    check(launch(combination, type, op, static_cast<hipStream_t>(stream)), "launch a kernel");
  }

 private:
  static void require_code_for(int device, std::string_view remark) {
    const Gpu gpu = identify(device);
    require_architecture(GLOO_ROCM_TARGETS, gpu.architecture,
                         concat("GPU ", device, " (", gpu.name, ")", remark));
  }

  mutable std::mutex mutex_;
  mutable std::map<int, std::weak_ptr<Device>> pools_;
};

}  // namespace
}  // namespace gloo_rocm

const gloo_rocm::DeviceBackend* gloo_rocm_device_backend(const char* version) {
  // Never destroyed, since a communicator may be a static object too.
  static const auto* const kBackend = new gloo_rocm::HipBackend;
  return std::strcmp(version, gloo_rocm::kVersion) == 0 ? kBackend : nullptr;
}
