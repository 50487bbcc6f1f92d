// Choosing a call's algorithm and tile size. Only values that all ranks share go in, so all ranks
// choose alike without asking each other.
#pragma once

#include <algorithm>
#include <cstddef>
#include <cstdint>

#include "gloo_rocm/plan/algorithms.h"
#include "gloo_rocm/plan/tiling.h"

namespace gloo_rocm {

/// The layout of a group.
struct Topology {
  Hosts hosts;
  int size = 1;
  bool has_sockets = false;        ///< Some pair of ranks talks through a socket.
  bool is_oversubscribed = false;  ///< Some host has more ranks than cores.
  int rails = 1;                   ///< The most that a call may use.
  bool has_fabric = false;         ///< The links that `has_sockets` counts go through libfabric.
};

/// The properties of a call that the choice of algorithm and tiling depends on.
struct CallTraits {
  Collective collective = Collective::allreduce;

  /// The size of the buffer, or of the largest share. In a pairwise call, ranks may differ in it.
  std::size_t bytes = 0;

  Order loosest_order = Order::any;  ///< The loosest order that the call permits.
  bool is_on_device = false;
  bool is_uneven = false;

  /// The loosest order that the library chooses by itself, if stricter than `loosest_order`.
  Order loosest_default = Order::any;

  /// Whether a rank's input is a reduction of replicas, and so has been rounded once already.
  bool has_replicas = false;

  bool is_enqueued = false;

  bool operator==(const CallTraits&) const = default;
  Order default_order() const { return std::min(loosest_order, loosest_default); }
  bool is_pairwise() const { return is_uneven && gloo_rocm::is_pairwise(collective); }
  bool allows(const AlgorithmEntry& entry) const {
    return entry.collective == collective && entry.order <= loosest_order &&
           !(is_uneven && entry.needs_equal_shares);
  }
};

/// Groups up to this size get the ordered result, if they share one host or have a host each.
inline constexpr int kLargestOrderedGroup = 16;

/// The most that one round of one slice sends, receives or keeps in scratch. These bound a rail's
/// memory whatever the size of the call.
inline constexpr std::size_t kSharedMemoryRoundBytes = 512 << 10;
inline constexpr std::size_t kSocketRoundBytes = 2 << 20;
inline constexpr std::size_t kLargePinnedRoundBytes = 2 << 20;

/// Where the cut affects the rounding, all transports and devices use this tile and give equal
/// bits.
inline constexpr std::size_t kFixedTile = 255 << 10;

/// The bound of a round for GpuPath::small_pinned, which has one lane.
std::size_t small_pinned_round_bytes(int group_size);

/// What a blocking or asynchronous device call's payloads pass through: a small or a large area of
/// pinned memory, or the windows of the plan kernel, which has its own tiles.
enum class GpuPath : std::uint8_t { small_pinned, large_pinned, windows };

Algorithm choose_algorithm(const CallTraits& traits, const Topology& topology);

/// The PlanArgs::hierarchy for `algorithm`.
Hierarchy choose_hierarchy(const CallTraits& traits, const Topology& topology, Algorithm algorithm);

/// How many rails a call is large enough for, and how many of them an algorithm uses.
int most_rails(const CallTraits& traits, const Topology& topology);
int choose_rails(const CallTraits& traits, const Topology& topology, Algorithm algorithm);

/// Cuts a call into tiles of at most `tile` bytes, or of kFixedTile if the shape needs that.
Tiling cut_into_tiles(const CallTraits& traits, Shape shape, std::size_t tile, int lanes,
                      int rails);

Tiling choose_tiling(const CallTraits& traits, const Topology& topology, Shape shape,
                     GpuPath gpu_path = GpuPath::large_pinned, int rails = 1);

}  // namespace gloo_rocm
