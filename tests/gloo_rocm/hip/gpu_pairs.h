// Pairs of fake GPUs that may, and may not, reach each other's memory.
#pragma once

#include <string>
#include <vector>

#include "support/text.h"
#include "tests/gloo_rocm/hip/fake/fake_runtime.h"

namespace gloo_rocm {

struct GpuPair {
  const char* architecture;
  int runtime_version;
  fake::Link link;
  const char* obstacle;  ///< A part of the warning, or null if the data may go from GPU to GPU.

  fake::Machine machine() const {
    return {.architectures = {architecture, architecture},
            .runtime_version = runtime_version,
            .link = link};
  }
  std::string name() const {
    return concat(architecture, ", HIP ", runtime_version, ", link ", static_cast<int>(link));
  }
};

inline std::vector<GpuPair> gpu_pairs() {
  using enum fake::Link;
  constexpr int kHip5 = 5'07'31921;
  constexpr int kHip6 = 6'04'43484;
  constexpr const char* kStale = "no memory that other GPUs can read without stale data";
  return {
      {"gfx942", kHip6, xgmi, nullptr},
      {"gfx942", kHip5, xgmi, kStale},
      {"gfx90a", kHip5, xgmi, nullptr},
      {"gfx1030", kHip6, pcie, nullptr},
      {"gfx1030", kHip5, pcie, kStale},
      {"gfx1201", kHip6, pcie, kStale},
      {"gfx1201", kHip6, same_gpu, nullptr},
      {"gfx1030", kHip6, pcie_without_peer_access, "is not open to peer access from GPU"},
      {"gfx942", kHip6, hidden, "is hidden from this process"},
  };
}

}  // namespace gloo_rocm
