// The functions behind every CreateDevice.
#pragma once

#include <cstdint>
#include <memory>
#include <string>
#include <vector>

#include "gloo/compat/export.h"
#include "gloo/transport/device.h"
#include "gloo/transport/tcp/attr.h"

namespace gloo {
namespace compat {

enum class DeviceKind : std::uint8_t { tcp, lazy, tls, uv };

/// Paths of PEM files. `ca_path` is a directory of PEM files.
struct TlsFiles {
  std::string key;
  std::string certificate;
  std::string ca_file;
  std::string ca_path;
};

/// Throws EnforceNotMet if this host has no such address.
GLOO_COMPAT_API std::shared_ptr<transport::Device> make_device(DeviceKind kind,
                                                               const transport::tcp::attr& address,
                                                               const TlsFiles& files = {});

/// As in gloo/transport/ibverbs/device.h.
GLOO_COMPAT_API std::vector<std::string> rdma_card_names();
GLOO_COMPAT_API std::shared_ptr<transport::Device> make_rdma_device(const std::string& card);

}  // namespace compat
}  // namespace gloo
