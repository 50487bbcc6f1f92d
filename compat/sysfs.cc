#include "gloo/compat/sysfs.h"

#include <algorithm>
#include <filesystem>
#include <fstream>
#include <mutex>
#include <set>
#include <system_error>

#include "gloo/common/enforce.h"

namespace gloo::compat {
namespace {

std::filesystem::path bus_of(const std::string& sysfs) {
  return sysfs + "/bus/pci/devices";
}

std::filesystem::path directory_of(const std::string& sysfs, const std::string& interface) {
  return sysfs + "/class/net/" + interface;
}

// The directory of a device lies within the directory of its bridge.
std::filesystem::path place_of(const std::string& sysfs, const std::string& id) {
  std::error_code error;
  std::filesystem::path place = std::filesystem::canonical(bus_of(sysfs) / id, error);
  GLOO_ENFORCE(!error && !id.empty(), "There is no PCI device '", id, "'.");
  return place;
}

}  // namespace

std::vector<std::string> pci_devices(const std::string& sysfs, int value, int mask) {
  std::vector<std::string> ids;
  std::error_code no_bus;
  for (const auto& device : std::filesystem::directory_iterator(bus_of(sysfs), no_bus)) {
    int code = 0;
    if (std::ifstream(device.path() / "class") >> std::hex >> code && (code & mask) == value)
      ids.push_back(device.path().filename());
  }
  std::ranges::sort(ids);
  return ids;
}

int pci_distance(const std::string& sysfs, const std::string& a, const std::string& b) {
  const std::filesystem::path way = place_of(sysfs, a).lexically_relative(place_of(sysfs, b));
  return way == "." ? 0 : static_cast<int>(std::distance(way.begin(), way.end()));
}

// A virtio interface is not itself a PCI device, but lies within one.
const std::string& bus_id_of(const std::string& sysfs, const std::string& interface) {
  std::error_code no_device;
  std::string id;
  for (const auto& part :
       std::filesystem::canonical(directory_of(sysfs, interface) / "device", no_device)) {
    const std::string& name = part.native();
    if (name.size() == 12 && name[4] == ':' && name[7] == ':' && name[10] == '.') id = name;
  }
  static std::mutex mutex;
  static std::set<std::string> kept;
  const std::lock_guard lock(mutex);
  return *kept.insert(id).first;
}

int speed_of(const std::string& sysfs, const std::string& interface) {
  int speed = 0;
  return std::ifstream(directory_of(sysfs, interface) / "speed") >> speed ? speed : -1;
}

}  // namespace gloo::compat
