// What Linux says of PCI devices and network interfaces.
#pragma once

#include <string>
#include <vector>

#include "gloo/compat/export.h"

namespace gloo {
namespace compat {

constexpr const char* kSysfs = "/sys";

// A bus ID looks like 0000:3b:00.0. Each call takes the directory where sysfs is mounted.

/// The bus IDs, in order, of the devices whose class has `value` in the bits of `mask`.
GLOO_COMPAT_API std::vector<std::string> pci_devices(const std::string& sysfs, int value, int mask);

/// The steps from one device to the other in the tree of buses. Throws EnforceNotMet for an ID
/// that no device has.
GLOO_COMPAT_API int pci_distance(const std::string& sysfs, const std::string& a,
                                 const std::string& b);

/// Empty if the interface is not on the PCI bus. The string lasts as long as the process.
GLOO_COMPAT_API const std::string& bus_id_of(const std::string& sysfs,
                                             const std::string& interface);

/// In Mbit/s; -1 if the interface does not say.
GLOO_COMPAT_API int speed_of(const std::string& sysfs, const std::string& interface);

}  // namespace compat
}  // namespace gloo
