// The device that has TLS on every link.
#pragma once

#include <memory>
#include <string>
#include <utility>

#include "gloo/transport/tcp/device.h"

namespace gloo {
namespace transport {
namespace tcp {
namespace tls {

/// It trusts the CAs in `caFile`, or if that is empty, those in the directory `caPath`.
inline std::shared_ptr<transport::Device> CreateDevice(const attr& address, std::string key,
                                                       std::string cert, std::string caFile,
                                                       std::string caPath) {
  return compat::make_device(
      compat::DeviceKind::tls, address,
      {std::move(key), std::move(cert), std::move(caFile), std::move(caPath)});
}

}  // namespace tls
}  // namespace tcp
}  // namespace transport
}  // namespace gloo
