// The fake runtime's memory: its kinds, IPC and copies.

#include <sys/mman.h>

#include <algorithm>
#include <atomic>
#include <cstdlib>
#include <cstring>
#include <new>
#include <string>
#include <utility>

#include <gtest/gtest.h>

#include "tests/gloo_rocm/hip/fake/fake_state.h"

namespace gloo_rocm::fake {
namespace {

// The allocation that holds `address`, with its start.
const std::pair<const std::byte* const, Allocation>* find(const Locked& runtime,
                                                          const void* address) {
  auto after = runtime->allocations.upper_bound(static_cast<const std::byte*>(address));
  if (after == runtime->allocations.begin()) return nullptr;
  --after;
  return address < after->first + after->second.bytes ? &*after : nullptr;
}

// The device address of `host`, or null if none of the `bytes` from there on is registered.
const std::byte* find_registered(const Locked& runtime, const void* host, std::size_t bytes = 1) {
  const auto* first = static_cast<const std::byte*>(host);
  for (const auto& [address, allocation] : runtime->allocations) {
    const std::byte* start = allocation.contents.get();
    if (allocation.is_registered && first < start + allocation.bytes && start < first + bytes)
      return address + std::max<std::ptrdiff_t>(first - start, 0);
  }
  return nullptr;
}

bool lies_at_its_address(const Allocation& allocation) {
  return allocation.device < 0 && !allocation.is_registered;
}

void* enter(const Allocation& allocation) {
  void* memory =
      lies_at_its_address(allocation)
          ? allocation.contents.get()
          : ::mmap(nullptr, allocation.bytes + 4096, PROT_NONE, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);
  const Locked runtime;
  (runtime->allocations[static_cast<std::byte*>(memory)] = allocation).id = ++runtime->last_id;
  Usage& usage = runtime->usage;
  if (allocation.is_mapping) {
    ++usage.mappings;
    ++usage.open_mappings;
  } else {
    ++usage.allocations;
    (allocation.device < 0 ? usage.pinned_bytes : usage.device_bytes) += allocation.bytes;
  }
  return memory;
}

void remove(const Locked& runtime, const std::byte* memory) {
  const Allocation allocation = runtime->allocations.extract(memory).mapped();
  Usage& usage = runtime->usage;
  if (allocation.is_mapping) {
    --usage.open_mappings;
  } else {
    (allocation.device < 0 ? usage.pinned_bytes : usage.device_bytes) -= allocation.bytes;
  }
  if (!lies_at_its_address(allocation))
    ::munmap(const_cast<std::byte*>(memory), allocation.bytes + 4096);
}

std::shared_ptr<std::byte> make_contents(std::size_t bytes) {
  auto* contents = static_cast<std::byte*>(::operator new(bytes, std::align_val_t{256}));
  return {contents, [](std::byte* freed) { ::operator delete(freed, std::align_val_t{256}); }};
}

hipError_t allocate(void** memory, std::size_t bytes, int device,
                    MemoryKind kind = MemoryKind::ordinary) {
  {
    const Locked runtime;
    if (runtime->ruin_captures()) return fail(hipErrorStreamCaptureUnsupported);
    if (device >= 0 && runtime->usage.device_bytes + bytes > runtime->machine.device_bytes_left)
      return fail(hipErrorOutOfMemory);
  }
  *memory = enter({bytes, make_contents(bytes), device, kind});
  return hipSuccess;
}

// Freeing and unmapping first wait for all work that is queued on the GPU.
hipError_t release(const void* address) {
  const auto* memory = static_cast<const std::byte*>(address);
  Locked runtime;
  if (runtime->ruin_captures()) return fail(hipErrorStreamCaptureUnsupported);
  const Allocation& allocation = runtime->allocations.at(memory);
  const std::uint64_t queued = runtime->works;
  runtime.wait([&] {
    return std::ranges::none_of(runtime->queues, [&](const auto& queue) {
      const Work& work = queue.second.front();
      return work.number < queued && (allocation.device < 0 || work.device == allocation.device);
    });
  });
  EXPECT_TRUE(allocation.is_mapping || allocation.contents.use_count() == 1)
      << "memory is freed while another process maps it";
  remove(runtime, memory);
  return hipSuccess;
}

// A kind that the GPU lacks is silently replaced by the next weaker kind.
MemoryKind granted(const Machine& machine, MemoryKind kind) {
  const bool has_uncached = !machine.architectures.at(current_device).starts_with("gfx120");
  if (kind == MemoryKind::uncached && has_uncached) return kind;
  return machine.link == Link::xgmi ? MemoryKind::fine_grained : MemoryKind::ordinary;
}

void check_read_of_peer(const Machine& machine, int device, MemoryKind kind) {
  if (machine.link == Link::same_gpu) return;
  EXPECT_TRUE(machine.link == Link::xgmi || machine.link == Link::pcie)
      << "a GPU faults on the memory of a GPU to which it has no peer access";
  const std::string& reader = machine.architectures.at(device);
  const bool caches_fine_grained =
      reader.starts_with("gfx94") || reader.starts_with("gfx95") || reader.starts_with("gfx120");
  EXPECT_GE(kind, caches_fine_grained ? MemoryKind::uncached : MemoryKind::fine_grained)
      << "a " << reader << " may read stale copies of a peer's memory from its cache";
}

}  // namespace

void free_all_memory(bool keeps_pinned) {
  const Locked runtime;
  for (auto next = runtime->allocations.begin(); next != runtime->allocations.end();) {
    const auto& [memory, allocation] = *next++;
    if (allocation.device >= 0 || !keeps_pinned) remove(runtime, memory);
  }
}

// The library's threads go on writing their counters meanwhile.
[[gnu::no_sanitize_thread]] std::size_t count_in_pinned_memory(std::uint8_t value) {
  const Locked runtime;
  std::size_t bytes = 0;
  for (const auto& [address, allocation] : runtime->allocations) {
    if (allocation.device >= 0) continue;
    const auto* words = reinterpret_cast<const std::uint64_t*>(allocation.contents.get());
    for (std::size_t i = 0; i < allocation.bytes / 8; ++i)
      bytes += words[i] == value * std::uint64_t{0x0101'0101'0101'0101} ? 8 : 0;
  }
  return bytes;
}

std::byte* resolve(const void* address, std::size_t bytes, std::optional<int> device) {
  const Locked runtime;
  const auto* entry = find(runtime, address);
  const std::size_t offset =
      entry != nullptr ? static_cast<const std::byte*>(address) - entry->first : 0;
  if (entry == nullptr || offset + bytes > entry->second.bytes) {
    ADD_FAILURE() << "the GPU touches " << bytes << " bytes at " << address << ", which it may not";
    std::abort();
  }
  const Allocation& allocation = entry->second;
  const int user = device.value_or(allocation.device);
  const bool is_foreign = allocation.device >= 0 && allocation.device != user;
  EXPECT_TRUE(!is_foreign ||
              (!allocation.is_mapping && runtime->peer_access.contains({user, allocation.device})))
      << "a kernel uses another GPU's memory";
  if (is_foreign || allocation.is_mapping)
    check_read_of_peer(runtime->machine, user, allocation.kind);
  return allocation.contents.get() + offset;
}

}  // namespace gloo_rocm::fake

using namespace gloo_rocm::fake;  // NOLINT(google-build-using-namespace)

hipError_t hipMalloc(void** memory, std::size_t bytes) {
  return allocate(memory, bytes, current_device);
}

// Without the memory, some releases still report success.
hipError_t hipExtMallocWithFlags(void** memory, std::size_t bytes, unsigned flags) {
  const Machine machine = Locked()->machine;
  const bool is_uncached =
      flags == hipDeviceMallocUncached && machine.runtime_version >= 6'00'00000;
  if (!is_uncached && flags != hipDeviceMallocFinegrained) return fail(hipErrorInvalidValue);
  *memory = nullptr;
  if (machine.ipc == Ipc::lacks_memory) return hipSuccess;
  return allocate(memory, bytes, current_device,
                  granted(machine, is_uncached ? MemoryKind::uncached : MemoryKind::fine_grained));
}

hipError_t hipHostMalloc(void** memory, std::size_t bytes, unsigned flags) {
  return (flags & hipHostMallocCoherent) != 0 ? allocate(memory, bytes, -1)
                                              : fail(hipErrorInvalidValue);
}

hipError_t hipFree(void* memory) {
  return release(memory);
}

hipError_t hipHostFree(void* memory) {
  return release(memory);
}

// The GPU finds the memory at another address than the host does.
hipError_t hipHostRegister(void* memory, std::size_t bytes, unsigned flags) {
  if (flags != hipHostRegisterMapped || bytes == 0) return fail(hipErrorInvalidValue);
  {
    const Locked runtime;
    if (runtime->ruin_captures()) return fail(hipErrorStreamCaptureUnsupported);
    EXPECT_EQ(find_registered(runtime, memory, bytes), nullptr) << "memory is registered twice";
  }
  enter({.bytes = bytes,
         .contents = {static_cast<std::byte*>(memory), [](std::byte* /*callers*/) {}},
         .is_registered = true});
  return hipSuccess;
}

hipError_t hipHostUnregister(void* memory) {
  const std::byte* address = find_registered(Locked(), memory);
  return address != nullptr ? release(address) : fail(hipErrorInvalidValue);
}

hipError_t hipHostGetDevicePointer(void** address, void* memory, unsigned flags) {
  const Locked runtime;
  const auto* entry = find(runtime, memory);
  const bool is_pinned = entry != nullptr && lies_at_its_address(entry->second);
  *address = is_pinned ? memory : const_cast<std::byte*>(find_registered(runtime, memory));
  return *address != nullptr && flags == 0 ? hipSuccess : fail(hipErrorInvalidValue);
}

hipError_t hipIpcGetMemHandle(hipIpcMemHandle_t* handle, void* memory) {
  const Locked runtime;
  if (runtime->machine.ipc == Ipc::cannot_export) return fail(hipErrorInvalidValue);
  runtime->allocations.at(static_cast<std::byte*>(memory)).is_exported = true;
  *handle = {memory, {}};
  return hipSuccess;
}

hipError_t hipIpcOpenMemHandle(void** memory, hipIpcMemHandle_t handle, unsigned flags) {
  Allocation mapping;
  {
    const Locked runtime;
    const auto* exported = find(runtime, handle.memory);
    if (exported == nullptr || exported->second.device == current_device ||
        runtime->machine.ipc == Ipc::cannot_open || flags != hipIpcMemLazyEnablePeerAccess) {
      return fail(hipErrorInvalidValue);
    }
    mapping = exported->second;
    EXPECT_TRUE(std::ranges::none_of(runtime->allocations, [&](const auto& entry) {
      return entry.second.contents == mapping.contents && entry.second.device == current_device;
    })) << "a process opens a handle twice";
    if (runtime->machine.ipc == Ipc::opens_other_memory)
      mapping.contents = make_contents(mapping.bytes);
  }
  mapping.device = current_device;
  mapping.is_mapping = true;
  *memory = enter(mapping);
  return hipSuccess;
}

hipError_t hipIpcCloseMemHandle(void* memory) {
  return release(memory);
}

// An unknown pointer is an error before HIP 6, and "unregistered" since.
hipError_t hipPointerGetAttributes(hipPointerAttribute_t* attributes, const void* pointer) {
  const Locked runtime;
  const auto* entry = find(runtime, pointer);
  if (entry == nullptr && runtime->machine.runtime_version < 6'00'00000)
    return fail(hipErrorInvalidValue);
  *attributes = {-2, nullptr};
  if (entry != nullptr) {
    const int device = entry->second.device;
    *attributes = {std::max(device, 0), pointer};
  }
  return hipSuccess;
}

hipError_t hipPointerGetAttribute(void* value, hipPointer_attribute /*attribute*/, void* pointer) {
  const Locked runtime;
  const auto* entry = find(runtime, pointer);
  if (entry == nullptr) return fail(hipErrorInvalidValue);
  std::memcpy(value, &entry->second.id, sizeof entry->second.id);
  return hipSuccess;
}

hipError_t hipMemcpyAsync(void* to, const void* from, std::size_t bytes, hipMemcpyKind /*kind*/,
                          hipStream_t stream) {
  for (const void* end : {static_cast<const void*>(to), from}) {
    const Locked runtime;
    const auto* entry = find(runtime, end);
    if (entry != nullptr && entry->second.device < 0) runtime->usage.bytes_through_host += bytes;
  }
  return enqueue_command(stream,
                         {[=] { std::memcpy(resolve(to, bytes), resolve(from, bytes), bytes); }});
}

hipError_t hipMemsetAsync(void* to, int value, std::size_t bytes, hipStream_t stream) {
  return enqueue_command(stream, {[=] {
                           // A GPU sets one word with one store, so a running kernel may be using
                           // that word.
                           std::byte* target = resolve(to, bytes);
                           if (bytes == sizeof(std::uint32_t) &&
                               reinterpret_cast<std::uintptr_t>(target) % bytes == 0) {
                             std::atomic_ref(*reinterpret_cast<std::uint32_t*>(target))
                                 .store(static_cast<std::uint8_t>(value) * 0x01010101U);
                           } else {
                             std::memset(target, value, bytes);
                           }
                         }});
}
