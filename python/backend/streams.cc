#include "python/backend/streams.h"

#include <ATen/core/LegacyTypeDispatch.h>
#include <c10/core/StreamGuard.h>
#include <c10/core/impl/VirtualGuardImpl.h>
#include <dlfcn.h>

#include <algorithm>
#include <mutex>
#include <unordered_map>

#include "gloo_rocm/tools.h"
#include "python/backend/errors.h"

namespace gloo_rocm::pytorch {
namespace {

// The next stream of one half of PyTorch's high-priority pool. A stream's half is decided when it
// is first seen, and alternates.
c10::Stream high_priority_stream(c10::Device gpu, bool is_for_receives) {
  static std::mutex mutex;
  static auto& halves = *new std::unordered_map<c10::Stream, bool>;  // Calls may outlive statics.
  const c10::impl::VirtualGuardImpl runtime(gpu.type());
  const std::lock_guard lock(mutex);
  for (;;) {
    const c10::Stream stream = runtime.getStreamFromGlobalPool(gpu, /*isHighPriority=*/true);
    const auto is_here = [gpu](const auto& each) { return each.first.device() == gpu; };
    const bool is_even = std::ranges::count_if(halves, is_here) % 2 == 0;
    if (halves.try_emplace(stream, is_even).first->second == is_for_receives) return stream;
  }
}

// Before 2.11, only PyTorch's GPU library tells a handle, and this module does not link it. Its C
// interface is the same in ROCm builds, and gives the current stream.
template <class Stream>
void* native_handle(Stream stream) {
  if constexpr (requires { stream.native_handle(); }) {
    return stream.native_handle();
  } else {
    using GetStream = std::int32_t (*)(std::int32_t device, void** handle);
    static const auto get_stream = []() -> GetStream {
      for (const char* name : {"libtorch_cuda.so", "libtorch_hip.so"}) {
        if (void* library = ::dlopen(name, RTLD_LAZY | RTLD_NOLOAD))
          return reinterpret_cast<GetStream>(
              ::dlsym(library, "aoti_torch_get_current_cuda_stream"));
      }
      return nullptr;
    }();
    const c10::StreamGuard current(stream);
    void* handle = nullptr;
    if (get_stream == nullptr || get_stream(stream.device_index(), &handle) != 0)
      throw torch_error("device error", "this PyTorch does not tell the handle of a stream");
    return handle;
  }
}

}  // namespace

c10::Stream current_stream(c10::Device gpu) {
  return c10::impl::VirtualGuardImpl(gpu.type()).getStream(gpu);
}

void* handle_of(c10::Stream stream) {
  return native_handle(stream);
}

c10::Stream communication_stream(c10::Device gpu) {
  return c10::impl::VirtualGuardImpl(gpu.type()).getStreamFromGlobalPool(gpu);
}

c10::Stream receive_stream(c10::Device gpu) {
  return high_priority_stream(gpu, /*is_for_receives=*/true);
}

c10::Stream side_stream(c10::Device gpu) {
  return high_priority_stream(gpu, /*is_for_receives=*/false);
}

void run_on_side_stream(c10::Device device, c10::function_ref<void()> operations) {
  const at::AutoDispatchBelowADInplaceOrView below_autograd;
  if (device.is_cpu()) return operations();
  const c10::Stream stream = side_stream(device);
  const c10::StreamGuard current(stream);
  operations();
  stream.synchronize();
}

// Older releases of PyTorch have no generic way to ask.
bool is_capturing(c10::Stream stream) {
  return tools::gpu_runtime().capture_of(handle_of(stream)).has_value();
}

void refuse_capture(c10::Device gpu, const char* what) {
  if (is_capturing(current_stream(gpu)))
    refuse_call(what, " cannot be captured in a graph, because the host has to wait for it");
}

}  // namespace gloo_rocm::pytorch
