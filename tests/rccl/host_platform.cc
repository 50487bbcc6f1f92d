// Buffers in host memory, in a process that sees no GPU.

#include <cstdlib>
#include <cstring>

#include "tests/rccl/platform.h"

namespace gloo_rocm::platform {

void configure_process() {
  ::setenv("GLOO_ROCM_TIMEOUT", "30s", 0);
  ::setenv("CUDA_VISIBLE_DEVICES", "-1", 1);
  ::setenv("HIP_VISIBLE_DEVICES", "-1", 1);
}

std::vector<std::string> machines() {
  return {"host"};
}

std::string set_up(const std::string& /*machine*/) {
  return "";
}

void tear_down() {}

bool has_fnuz() {
  return false;
}

int gpu_of(int /*rank*/) {
  return -1;
}

void use_gpu(int /*gpu*/) {}

std::shared_ptr<std::byte> allocate(std::size_t bytes) {
  return {static_cast<std::byte*>(std::malloc(bytes)), std::free};
}

std::shared_ptr<std::byte> allocate_pinned(std::size_t bytes) {
  return allocate(bytes);
}

std::shared_ptr<void> make_stream() {
  return nullptr;
}

void enqueue_copy(void* to, const void* from, std::size_t bytes, Stream /*stream*/) {
  std::memcpy(to, from, bytes);
}

void synchronize(Stream /*stream*/) {}

}  // namespace gloo_rocm::platform
