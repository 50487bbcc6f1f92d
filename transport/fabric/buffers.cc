#include "transport/fabric/buffers.h"

#include <sys/mman.h>

#include <functional>
#include <utility>

#include "support/descriptor.h"

namespace gloo_rocm {

std::size_t FabricBuffers::class_for(std::size_t bytes) {
  std::size_t index = 0;
  while (index + 1 < kClasses.size() && kClasses[index].bytes < bytes) ++index;
  return index;
}

FabricBuffers::FabricBuffers() {
  std::size_t bytes = 0;
  for (std::size_t index = 0; index < kClasses.size(); ++index) {
    buffers_.resize(buffers_.size() + kClasses[index].count);
    free_[index].reserve(kClasses[index].count);
    bytes += kClasses[index].count * kClasses[index].bytes;
  }
  void* start = ::mmap(nullptr, bytes, PROT_READ | PROT_WRITE, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);
  if (start == MAP_FAILED) throw_system_error("cannot allocate the buffers of an endpoint");
  ::madvise(start, bytes, MADV_DONTFORK);
  memory_ = {static_cast<std::byte*>(start), bytes};

  auto buffer = buffers_.begin();
  std::span<std::byte> rest = memory_;
  for (std::size_t index = 0; index < kClasses.size(); ++index) {
    for (int left = kClasses[index].count; left > 0; --left, ++buffer) {
      buffer->memory = rest.first(kClasses[index].bytes);
      buffer->size_class = index;
      rest = rest.subspan(buffer->memory.size());
      free_[index].push_back(&*buffer);
    }
  }
}

FabricBuffers::~FabricBuffers() {
  ::munmap(memory_.data(), memory_.size());
}

bool FabricBuffers::owns(const FabricOperation* operation) const {
  const std::less_equal<const FabricOperation*> is_in_order;
  return is_in_order(&buffers_.front(), operation) && is_in_order(operation, &buffers_.back());
}

FabricTransfer* FabricBuffers::take(std::size_t size_class) {
  std::vector<FabricTransfer*>& free = free_[size_class];
  if (free.empty()) move_out_oldest(size_class);
  if (free.empty()) return nullptr;
  FabricTransfer* buffer = free.back();
  free.pop_back();
  buffer->memory = {buffer->memory.data(), kClasses[size_class].bytes};
  return buffer;
}

void FabricBuffers::give_back(FabricTransfer& buffer) noexcept {
  buffer.role = FabricTransfer::Role::idle;
  buffer.holder = nullptr;
  if (std::exchange(buffer.is_lent, false)) --lent_[buffer.size_class];
  free_[buffer.size_class].push_back(&buffer);
}

bool FabricBuffers::try_to_lend(FabricTransfer& buffer) {
  const SizeClass& size = kClasses[buffer.size_class];
  if (lent_[buffer.size_class] == size.count - 2 * size.in_flight) return false;
  ++lent_[buffer.size_class];
  return buffer.is_lent = true;
}

void FabricBuffers::hold(FabricTransfer& buffer, Fragment& fragment) {
  fragment.buffer = &buffer;
  buffer.holder = &fragment;
  buffer.arrival = ++arrivals_;
}

void FabricBuffers::move_out_oldest(std::size_t size_class) {
  FabricTransfer* oldest = nullptr;
  for (FabricTransfer& buffer : buffers_) {
    if (buffer.size_class != size_class || buffer.holder == nullptr) continue;
    if (oldest == nullptr || buffer.arrival < oldest->arrival) oldest = &buffer;
  }
  if (oldest == nullptr) return;
  Fragment& fragment = *oldest->holder;
  fragment.copy.assign(fragment.payload.begin(), fragment.payload.end());
  fragment.payload = fragment.copy;
  fragment.buffer = nullptr;
  give_back(*oldest);
}

}  // namespace gloo_rocm
