#include "gloo_rocm/engine/host_workspace.h"

#include <sys/mman.h>

#include "support/descriptor.h"

namespace gloo_rocm {

ScratchPool::~ScratchPool() {
  for (std::byte* memory : spare_) ::munmap(memory, kBytes);
}

ScratchPool::Lease ScratchPool::lease() {
  if (const std::lock_guard lock(mutex_); !spare_.empty()) {
    std::byte* memory = spare_.back();
    spare_.pop_back();
    return {memory, {this}};
  }
  void* memory =
      ::mmap(nullptr, kBytes, PROT_READ | PROT_WRITE, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);
  if (memory == MAP_FAILED) throw_system_error("cannot allocate 4 MiB of scratch memory");
  return {static_cast<std::byte*>(memory), {this}};
}

void ScratchPool::Return::operator()(std::byte* memory) const noexcept {
  if (const std::lock_guard lock(pool->mutex_); pool->spare_.size() < kMostSpare)
    return pool->spare_.push_back(memory);
  ::munmap(memory, kBytes);
}

}  // namespace gloo_rocm
