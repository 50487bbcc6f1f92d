// The usual devices: shared memory within a host, and TCP between hosts.
#pragma once

#include <memory>

#include "gloo/compat/device.h"

namespace gloo {
namespace transport {
namespace tcp {

/// Must stay without overloads: Horovod takes its address.
inline std::shared_ptr<transport::Device> CreateDevice(const attr& address) {
  return compat::make_device(compat::DeviceKind::tcp, address);
}

/// With this device, connectFullMesh returns at once, and the context's first use waits for the
/// group.
inline std::shared_ptr<transport::Device> CreateLazyDevice(const attr& address) {
  return compat::make_device(compat::DeviceKind::lazy, address);
}

}  // namespace tcp
}  // namespace transport
}  // namespace gloo
