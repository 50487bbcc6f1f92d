// The device that has TCP through libuv on every link.
#pragma once

#include <memory>

#include "gloo/compat/device.h"

namespace gloo {
namespace transport {
namespace uv {

/// A type of its own, or an unqualified CreateDevice would also find tcp::CreateDevice.
struct attr {
  attr() = default;
  attr(const char* host) : hostname(host) {}

  std::string hostname;
  std::string iface;
  int ai_family = AF_UNSPEC;
};

inline std::shared_ptr<transport::Device> CreateDevice(const attr& address) {
  tcp::attr same;
  same.hostname = address.hostname;
  same.iface = address.iface;
  same.ai_family = address.ai_family;
  return compat::make_device(compat::DeviceKind::uv, same);
}

}  // namespace uv
}  // namespace transport
}  // namespace gloo
