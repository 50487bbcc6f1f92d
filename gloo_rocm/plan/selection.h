// Choosing a call's algorithm and tile size. Only values that all ranks share go in, so all ranks
// choose alike without asking each other.
#pragma once

#include <cstddef>

#include "gloo_rocm/plan/algorithms.h"
#include "gloo_rocm/plan/tiling.h"

namespace gloo_rocm {

/// The layout of a group.
struct Topology {
  int size = 1;
  bool has_shared_memory = false;  ///< Some pair of ranks talks through shared memory.
  bool has_sockets = false;        ///< Some pair talks through a socket.
  bool is_crowded = false;         ///< Some host has more ranks than cores.
};

/// What a call asks for, as far as the choice depends on it.
struct Request {
  Collective collective = Collective::allreduce;
  std::size_t bytes = 0;
  bool must_be_ordered = false;
  bool is_on_device = false;
};

/// Groups up to this size always get the ordered result.
inline constexpr int kLargestOrderedGroup = 16;

/// The most that one round of one slice sends, receives or keeps in scratch. These bound a rank's
/// memory whatever the size of the call.
inline constexpr std::size_t kSharedMemoryRoundBytes = 512 << 10;
inline constexpr std::size_t kSocketRoundBytes = 2 << 20;
inline constexpr std::size_t kDeviceRoundBytes = 4 << 20;

Algorithm choose_algorithm(const Request& request, const Topology& topology);

Tiling choose_tiling(const Request& request, const Topology& topology, Shape shape);

}  // namespace gloo_rocm
