#include "rccl/gpu.h"

#include <sys/uio.h>
#include <unistd.h>

#include <cerrno>
#include <string>

#include "gloo_rocm/error.h"

namespace gloo_rocm::rccl {
namespace {

struct Gpus {
  Gpus() {
    try {
      tools::gpu_runtime().device_count();
      runtime = &tools::gpu_runtime();
    } catch (const DeviceError& error) {
      obstacle = error.what();
    }
  }

  const tools::GpuRuntime* runtime = nullptr;
  std::string obstacle;
  const bool has_driver = ::access("/dev/kfd", F_OK) == 0 || ::access("/dev/nvidiactl", F_OK) == 0;
};

const Gpus& found_gpus() {
  static const Gpus& found = *new Gpus;  // Calls may outlive static objects.
  return found;
}

}  // namespace

const tools::GpuRuntime* gpus() {
  return found_gpus().runtime;
}

std::optional<int> current_gpu() {
  return gpus() != nullptr ? std::optional(gpus()->current_device()) : std::nullopt;
}

bool is_unreadable(const void* address) {
  char byte = 0;
  const iovec to{&byte, 1};
  const iovec from{const_cast<void*>(address), 1};
  return ::process_vm_readv(::getpid(), &to, 1, &from, 1, 0) < 0 && errno == EFAULT;
}

// On a host with a GPU driver, the program may use GPUs that this library cannot.
bool is_on_device(const void* address) {
  const Gpus& found = found_gpus();
  if (address == nullptr) return false;
  if (found.runtime != nullptr) return found.runtime->can_reach(address);
  if (found.has_driver && is_unreadable(address))
    throw DeviceError("a buffer is not in host memory, and no GPU can be used: " + found.obstacle);
  return false;
}

// A call on the GPU's memory throws the error again.
bool is_usable(int gpu) try {
  gpus()->require_kernels(gpu);
  return true;
} catch (const DeviceError&) {
  return false;
}

}  // namespace gloo_rocm::rccl
