// Where devices are on the PCI bus, for a program that picks the interface nearest to its GPU.
#pragma once

#include <string>
#include <vector>

#include "gloo/compat/sysfs.h"

namespace gloo {

/// Selects the devices whose class code has `value` in the bits of `mask`.
struct PCIClassMatch {
  int value;
  int mask;
};

inline std::vector<std::string> pciDevices(PCIClassMatch match) {
  return compat::pci_devices(compat::kSysfs, match.value, match.mask);
}

inline int pciDistance(const std::string& a, const std::string& b) {
  return compat::pci_distance(compat::kSysfs, a, b);
}

inline const std::string& interfaceToBusID(const std::string& name) {
  return compat::bus_id_of(compat::kSysfs, name);
}

inline int getInterfaceSpeedByName(const std::string& name) {
  return compat::speed_of(compat::kSysfs, name);
}

}  // namespace gloo
