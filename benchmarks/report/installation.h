// What --info finds, and its two forms: lines for people and JSON for programs.
#pragma once

#include <optional>
#include <ostream>
#include <string>
#include <vector>

#include "gloo_rocm/tools.h"

namespace gloo_rocm::bench {

struct Installation {
  /// A shared library that was loaded.
  struct Library {
    std::string version;
    std::string file;
  };

  struct Feature {
    std::string name;
    bool is_built = false;
    std::string option;  ///< The CMake option that adds it.
  };

  struct GpuLibrary {
    std::string file;
    std::vector<std::string> architectures;
    std::string built_with;  ///< Such as "HIP 6.2".
    Library runtime;
  };

  struct Interface {
    std::string name;
    std::string address;
  };

  struct Fabric {
    Library library;
    std::vector<std::string> providers;
    std::vector<tools::NetworkCard> cards;
  };

  std::string host;
  Library library;
  std::vector<Feature> features;

  std::optional<GpuLibrary> gpu_library;
  std::vector<std::string> gpus;
  std::optional<std::string> gpu_error;  ///< Why there is no GPU library, or no GPU.

  std::vector<Interface> interfaces;
  std::optional<std::vector<std::string>> selected;  ///< The addresses of GLOO_SOCKET_IFNAME.

  /// Neither is set in a build without libfabric.
  std::optional<Fabric> fabric;
  std::optional<std::string> fabric_error;

  std::vector<std::string> problems;
};

void print_installation(std::ostream& out, const Installation& installation);
std::string to_json(const Installation& installation);

}  // namespace gloo_rocm::bench
