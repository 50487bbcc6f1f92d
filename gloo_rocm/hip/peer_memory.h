// GPU memory that other processes map through IPC, and the conditions for reading it.
#pragma once

#include <cstddef>
#include <memory>

#include "gloo_rocm/core/queue_device.h"
#include "gloo_rocm/hip/resources.h"
#include "support/destroy.h"

namespace gloo_rocm {

IpcHandle::BusId bus_id_of(int device);

/// A random number other than 0.
Stamp new_stamp();

struct ExportedArea {
  DeviceMemory memory;
  IpcHandle ipc_handle;  ///< Has a new stamp.
};

/// `device` must be the thread's current GPU, here and in open_area().
ExportedArea export_area(int device, std::size_t bytes);

/// Unmapping waits for the whole GPU.
using MappedArea = std::unique_ptr<std::byte, Destroy<hipIpcCloseMemHandle>>;

/// Maps another process's area. Throws DeviceError, with the cause, unless the kernels of `device`
/// can read that area and always see its latest contents.
MappedArea open_area(int device, const IpcHandle& ipc_handle);

/// The same for an area of this process, at its own address.
void enable_access(int device, const IpcHandle& ipc_handle);

}  // namespace gloo_rocm
