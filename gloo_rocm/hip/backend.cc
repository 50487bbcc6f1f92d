// Implements core/device.h: finds and checks the GPUs, and keeps a pool of resources for each GPU.

#include <atomic>
#include <cstdlib>
#include <list>
#include <map>
#include <mutex>
#include <optional>
#include <string>
#include <vector>

#include "gloo_rocm/core/device.h"
#include "gloo_rocm/hip/architecture.h"
#include "gloo_rocm/hip/device_pool.h"
#include "gloo_rocm/hip/devices.h"
#include "gloo_rocm/hip/graph.h"
#include "gloo_rocm/hip/kernels.h"
#include "support/names.h"

#if defined(GLOO_ROCM_DEFERRED_REGISTRATION)
// The constructors of kernels.hip, which the build has moved to a section that ld.so does not run.
using Constructor = void (*)();
extern const Constructor kFirstConstructor[] asm("__start_gloo_rocm_hip_init");
extern const Constructor kEndOfConstructors[] asm("__stop_gloo_rocm_hip_init");
#endif

namespace gloo_rocm {

void register_kernels() {
#if defined(GLOO_ROCM_DEFERRED_REGISTRATION)
  static std::once_flag once;
  std::call_once(once, [] {
    for (const Constructor* next = kFirstConstructor; next != kEndOfConstructors; ++next) (*next)();
  });
#endif
}

namespace {

// HIP hands registered code to all visible GPUs at once, even to a GPU that is never used, such as
// a processor's integrated one. If one has no code, most releases abort, crash or refuse to launch
// on the other GPUs. Only 6.2 and 6.3 are known to carry on.
bool needs_code_for_every_gpu() {
#if defined(GLOO_ROCM_CUDA)
  return false;
#else
  return runtime_version() < 6'02'00000 || runtime_version() >= 6'04'00000;
#endif
}

// How to hide all GPUs but `usable`. If some are hidden already, the GPUs' numbers in this process
// are not those that the variable takes.
std::string how_to_keep_only(const std::vector<int>& usable) {
  for (const char* variable : {"HIP_VISIBLE_DEVICES", "CUDA_VISIBLE_DEVICES"}) {
    // NOLINTNEXTLINE(concurrency-mt-unsafe): the library never changes the environment.
    if (std::getenv(variable) != nullptr) return concat("Remove it from ", variable);
  }
  return concat("Hide it with HIP_VISIBLE_DEVICES=",
                join(usable, ",", [](int device) { return concat(device); }));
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
    const auto [name, architecture] = identify(device);
    return concat(name, " (", architecture, ")");
  }

  int device_of(const ConstBuffer& buffer) const override {
    if (!has_gpu_) has_gpu_ = device_count() > 0;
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

  int current_device() const override {
    device_count();
    return current_gpu();
  }

  void require_kernels(int device) const override {
    if (!has_code(device))
      throw DeviceError(
          concat(lack_of_code(device), " Build it with ", option_to_add(device), "."));
    if (!needs_code_for_every_gpu()) return;
    std::vector<int> usable;
    std::vector<int> unusable;
    for (int other = 0; other < device_count(); ++other)
      (has_code(other) ? usable : unusable).push_back(other);
    if (unusable.empty()) return;
    throw DeviceError(concat(lack_of_code(unusable[0]),
                             " This release of HIP needs code even for a GPU that is not used. ",
                             how_to_keep_only(usable), ", or build with ",
                             option_to_add(unusable[0]), "."));
  }

  Device& open(int device) const override {
    require_kernels(device);
    register_kernels();
    const std::lock_guard lock(mutex_);
    std::list<DevicePool>& pools = pools_[device];
    while (pools.empty() || !pools.back().open()) pools.emplace_back(device);
    return pools.back();
  }

  std::shared_ptr<void> allocate(int device, std::size_t bytes) const override {
    const DeviceScope scope(device);
    return allocate_on_device(bytes);
  }

  void copy(int device, void* to, const void* from, std::size_t bytes) const override {
    const CurrentDevice current(device);
    check(hipMemcpyAsync(to, from, bytes, hipMemcpyDefault, nullptr), "copy GPU memory");
    check(hipStreamSynchronize(nullptr), "copy GPU memory");
  }

  std::shared_ptr<void> make_stream(int device) const override {
    const DeviceScope scope(device);
    return with_own_hardware_queue(gloo_rocm::make_stream());
  }

  void synchronize(int device, void* stream) const override {
    const DeviceScope scope(device);
    check(hipStreamSynchronize(static_cast<hipStream_t>(stream)), "finish the GPU's work");
  }

  std::optional<std::uint64_t> capture_of(void* stream) const override {
    return gloo_rocm::capture_of(static_cast<hipStream_t>(stream));
  }

  std::function<void()> capture(int device, void* stream,
                                const std::function<void()>& body) const override {
    return capture_graph(device, static_cast<hipStream_t>(stream), body);
  }

  std::string architecture(int device) const override { return identify(device).architecture; }

  bool can_reach(const void* address) const override { return device_holding(address).has_value(); }

  void enqueue_copy(int device, void* to, const void* from, std::size_t bytes,
                    void* stream) const override {
    const CurrentDevice current(device);
    check(hipMemcpyAsync(to, from, bytes, hipMemcpyDefault, static_cast<hipStream_t>(stream)),
          "copy GPU memory");
  }

  // The wait outlives the event, which is never queried.
  void order_after(int device, void* later, void* earlier) const override {
    const DeviceScope scope(device);
    hipEvent_t event = nullptr;
    check(hipEventCreateWithFlags(&event, hipEventDisableTiming), "create a GPU event");
    const Owned<std::remove_pointer_t<hipEvent_t>, hipEventDestroy> owner(event);
    check(hipEventRecord(event, static_cast<hipStream_t>(earlier)), "order two streams");
    check(hipStreamWaitEvent(static_cast<hipStream_t>(later), event, 0), "order two streams");
  }

 private:
  static bool has_code(int device) {
    return any_runs_on(GLOO_ROCM_TARGETS, identify(device).architecture);
  }

  static std::string lack_of_code(int device) {
    const auto [name, architecture] = identify(device);
    return concat("GPU ", device, " (", name, ") is a ", architecture,
                  ", but gloo_rocm was built for ", describe_targets(GLOO_ROCM_TARGETS), ".");
  }

  static std::string option_to_add(int device) {
    return option_to_build_for(GLOO_ROCM_TARGETS, identify(device).architecture);
  }

  mutable std::atomic<bool> has_gpu_ = false;
  mutable std::mutex mutex_;
  mutable std::map<int, std::list<DevicePool>>
      pools_;  // By GPU. Resets have ended all but the last.
};

}  // namespace
}  // namespace gloo_rocm

const gloo_rocm::DeviceBackend* gloo_rocm_device_backend(const char* core_build_id) {
  // Never destroyed, since a communicator may be a static object too.
  static const auto* const kBackend = new gloo_rocm::HipBackend;
  return gloo_rocm::build_id(GLOO_ROCM_HEADER_HASH) == core_build_id ? kBackend : nullptr;
}
