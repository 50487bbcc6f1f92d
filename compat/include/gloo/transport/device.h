// Where and how a context connects. A device holds only settings, and serves any number of
// contexts.
#pragma once

#include <memory>
#include <string>

#include "gloo/config.h"
#include "gloo/transport/context.h"

namespace gloo {
namespace transport {

class Device {
 public:
  virtual ~Device() = default;

  virtual std::string str() const = 0;

  /// Empty for an interface that is not on the PCI bus.
  virtual const std::string& getPCIBusID() const = 0;

  /// In Mbit/s; -1 if the interface does not say.
  virtual int getInterfaceSpeed() const { return 0; }

  virtual bool hasGPUDirect() const { return false; }
};

}  // namespace transport
}  // namespace gloo
