// The device that has RDMA on every link, through libfabric.
#pragma once

#include <memory>
#include <string>
#include <vector>

#include "gloo/compat/device.h"

namespace gloo {
namespace transport {
namespace ibverbs {

/// libfabric finds the port and the GID from the card's IP address, so it has no use for the last
/// two fields.
struct attr {
  std::string name;  ///< Empty for all cards.
  int port;
  int index;
};

/// The RDMA cards that can be used, sorted by name.
inline std::vector<std::string> getDeviceNames() {
  return compat::rdma_card_names();
}

/// Throws EnforceNotMet if there is no such card.
inline std::shared_ptr<transport::Device> CreateDevice(const attr& card) {
  return compat::make_rdma_device(card.name);
}

}  // namespace ibverbs
}  // namespace transport
}  // namespace gloo
