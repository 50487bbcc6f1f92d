// The address that a device listens on.
#pragma once

#include <sys/socket.h>

#include <string>

namespace gloo {
namespace transport {
namespace tcp {

/// `iface` comes before `hostname`. With neither, the machine's own name is used.
struct attr {
  attr() = default;
  attr(const char* host) : hostname(host) {}

  std::string hostname;
  std::string iface;
  int ai_family = AF_UNSPEC;
};

}  // namespace tcp
}  // namespace transport
}  // namespace gloo
