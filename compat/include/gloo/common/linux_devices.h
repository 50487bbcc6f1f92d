// The PCI classes that pciDevices is usually asked for.
#pragma once

#include "gloo/common/linux.h"

namespace gloo {

constexpr PCIClassMatch kPCIClassNetwork{0x020000, 0xff0000};
constexpr PCIClassMatch kPCIClass3D{0x030200, 0xffff00};

}  // namespace gloo
