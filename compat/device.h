// Gloo's Device. Here it only holds the options of the communicators that are made with it.
#pragma once

#include <string>

#include "gloo/compat/device.h"
#include "gloo_rocm/options.h"
#include "gloo_rocm/tools.h"

namespace gloo::compat {

class Device final : public transport::Device {
 public:
  Device(DeviceKind kind, const transport::tcp::attr& address, const TlsFiles& files);

  /// For libfabric. Unless the card `is_named`, it only stands for all RDMA cards.
  Device(const gloo_rocm::tools::NetworkCard& card, bool is_named);

  std::string str() const override { return description_; }
  const std::string& getPCIBusID() const override { return bus_id_; }
  int getInterfaceSpeed() const override { return speed_; }

  bool is_lazy() const { return is_lazy_; }
  const gloo_rocm::Options& options() const { return options_; }

 private:
  bool is_lazy_ = false;
  gloo_rocm::Options options_;
  std::string description_;
  std::string bus_id_;
  int speed_ = -1;
};

}  // namespace gloo::compat
