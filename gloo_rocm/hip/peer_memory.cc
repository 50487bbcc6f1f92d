#include "gloo_rocm/hip/peer_memory.h"

#include <bit>
#include <cstdint>
#include <optional>
#include <random>
#include <string_view>

#include "gloo_rocm/hip/devices.h"

namespace gloo_rocm {
namespace {

// Memory of which no other GPU keeps stale copies in its cache; empty if this GPU has none.
#if defined(GLOO_ROCM_CUDA)
std::optional<DeviceMemory> allocate_coherent(int /*device*/, std::size_t bytes) {
  return allocate_on_device(bytes);
}

// CUDA checks for peer access when it opens a handle, even that of a hidden GPU.
void require_access(int /*device*/, const IpcHandle& /*ipc_handle*/) {}
#else
// HIP replaces a kind of memory that the GPU lacks with a weaker kind, and reports success. So the
// kind has to be worked out beforehand.
std::optional<unsigned> coherent_kind(int device) {
  constexpr unsigned kUncached = 3;  // hipDeviceMallocUncached, which HIP 5.2 does not declare.
  const std::string architecture = identify(device).architecture;
  if (architecture.starts_with("gfx120")) return std::nullopt;
  if (runtime_version() >= 6'00'00000) return kUncached;

  // Fine-grained memory needs xGMI or HSA_FORCE_FINE_GRAIN_PCIE=1, and an MI300's peers cache it.
  int has_fine_grained = 0;
  check(hipDeviceGetAttribute(&has_fine_grained, hipDeviceAttributeFineGrainSupport, device),
        "ask for fine-grained GPU memory");
  if (has_fine_grained == 0 || architecture.starts_with("gfx94")) return std::nullopt;
  return hipDeviceMallocFinegrained;
}

std::optional<DeviceMemory> allocate_coherent(int device, std::size_t bytes) {
  const std::optional<unsigned> kind = coherent_kind(device);
  if (!kind) return std::nullopt;
  void* memory = nullptr;
  const hipError_t status = hipExtMallocWithFlags(&memory, bytes, *kind);
  check(status == hipSuccess && memory == nullptr ? hipErrorOutOfMemory : status,
        concat("allocate ", bytes, " bytes of GPU memory for other GPUs to read"));
  return DeviceMemory(static_cast<std::byte*>(memory));
}

// Opening a handle checks none of this, and a bad access ends the process.
void require_access(int device, const IpcHandle& ipc_handle) {
  if (ipc_handle.bus_id == bus_id_of(device)) return;  // Processes on one GPU share its cache.
  const std::string_view field(ipc_handle.bus_id.data(), ipc_handle.bus_id.size());
  const std::string bus_id(field.substr(0, field.find('\0')));
  const auto refuse = [&](std::string_view why) {
    throw DeviceError(concat("another rank's GPU, at PCI address ", bus_id, ", ", why));
  };
  if (ipc_handle.coherence != IpcHandle::Coherence::all_gpus)
    refuse("has no memory that other GPUs can read without stale data");
  int peer = 0;
  if (hipDeviceGetByPCIBusId(&peer, bus_id.c_str()) != hipSuccess) {
    forget_last_error();
    refuse("is hidden from this process. Let all ranks on a host see the same GPUs");
  }
  int has_access = 0;
  check(hipDeviceCanAccessPeer(&has_access, device, peer), "ask for peer access");
  if (has_access == 0) refuse(concat("is not open to peer access from GPU ", device));
}
#endif

}  // namespace

IpcHandle::BusId bus_id_of(int device) {
  IpcHandle::BusId bus_id{};
  check(hipDeviceGetPCIBusId(bus_id.data(), static_cast<int>(bus_id.size()), device),
        concat("read the PCI address of GPU ", device));
  return bus_id;
}

Stamp new_stamp() {
  std::random_device random;
  return std::uint64_t{random()} << 32 | random() | 1;
}

ExportedArea export_area(int device, std::size_t bytes) {
  using enum IpcHandle::Coherence;
  std::optional<DeviceMemory> coherent = allocate_coherent(device, bytes);
  DeviceMemory memory = coherent ? std::move(*coherent) : allocate_on_device(bytes);
  hipIpcMemHandle_t handle;
  check(hipIpcGetMemHandle(&handle, memory.get()), "export GPU memory");
  return {std::move(memory),
          {new_stamp(), std::bit_cast<IpcHandle::Bytes>(handle), bus_id_of(device),
           coherent ? all_gpus : own_gpu}};
}

MappedArea open_area(int device, const IpcHandle& ipc_handle) {
  require_access(device, ipc_handle);
  void* address = nullptr;
  check(hipIpcOpenMemHandle(&address, std::bit_cast<hipIpcMemHandle_t>(ipc_handle.bytes),
                            hipIpcMemLazyEnablePeerAccess),
        "map another rank's GPU memory");
  return MappedArea(static_cast<std::byte*>(address));
}

void enable_access(int device, const IpcHandle& ipc_handle) {
  if (ipc_handle.bus_id == bus_id_of(device)) return;
  require_access(device, ipc_handle);
  int peer = 0;
  check(hipDeviceGetByPCIBusId(&peer, ipc_handle.bus_id.data()), "find another rank's GPU");
  const hipError_t status = hipDeviceEnablePeerAccess(peer, 0);
  if (status == hipErrorPeerAccessAlreadyEnabled) return forget_last_error();
  check(status, concat("reach GPU ", peer, " from GPU ", device));
}

}  // namespace gloo_rocm
