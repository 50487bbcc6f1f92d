#include "gloo_rocm/plan/selection.h"

#include <algorithm>

namespace gloo_rocm {
namespace {

constexpr std::size_t kKiB = 1024;

// The switch points are measured: docs/algorithms.md lists them.
Algorithm choose_ordered_allreduce(const Request& request, const Topology& topology) {
  const auto up_to = [&request](std::size_t bytes, Algorithm small) {
    return request.bytes <= bytes ? small : Algorithm::direct;
  };
  const int size = topology.size;
  // A round through the GPU costs more than moving this much, so it is rounds that count.
  if (request.is_on_device) return up_to(4096 * kKiB / size, Algorithm::all_pairs);
  if (!topology.has_sockets) return up_to(size <= 4 ? 16 * kKiB : 4 * kKiB, Algorithm::all_pairs);
  // Ranks that share cores pay for each other's messages, so the fewest in all win.
  if (topology.is_crowded && size > 2) return up_to(64 * kKiB, Algorithm::star);
  if (size <= 3) return up_to(size == 3 ? 64 * kKiB : 256 * kKiB, Algorithm::all_pairs);
  return up_to(32 * kKiB, Algorithm::bruck);
}

Algorithm choose_allreduce(const Request& request, const Topology& topology) {
  if (request.must_be_ordered || topology.size <= kLargestOrderedGroup) {
    return choose_ordered_allreduce(request, topology);
  }
  if (request.bytes <= 16 * kKiB) return Algorithm::recursive_doubling;
  // The ring's many rounds pay off once each of them moves a sizeable block.
  return request.bytes / topology.size < 64 * kKiB ? Algorithm::halving_doubling : Algorithm::ring;
}

Algorithm choose_broadcast(const Request& request, const Topology& topology) {
  if (!topology.has_sockets || topology.size <= 2) return Algorithm::direct;
  return request.bytes / topology.size < 256 * kKiB ? Algorithm::tree : Algorithm::ring;
}

}  // namespace

Algorithm choose_algorithm(const Request& request, const Topology& topology) {
  return request.collective == Collective::allreduce ? choose_allreduce(request, topology)
                                                     : choose_broadcast(request, topology);
}

Tiling choose_tiling(const Request& request, const Topology& topology, Shape shape) {
  struct Limits {
    std::size_t tile;
    std::size_t round;
    int lanes;
  };
  // A socket's tile is just short of a power of two, so that its header needs no packet of its own.
  const Limits limits = request.is_on_device ? Limits{2048 * kKiB, kDeviceRoundBytes, kMaxLanes}
                        : topology.has_shared_memory ? Limits{64 * kKiB, kSharedMemoryRoundBytes, 2}
                                                     : Limits{511 * kKiB, kSocketRoundBytes, 2};
  // One tile for every path, where that is what makes them all give the same bits.
  const std::size_t tile = shape.is_order_per_block ? 255 * kKiB : limits.tile;
  return {request.bytes, shape.blocks, std::min(tile, limits.round / shape.width), limits.lanes};
}

}  // namespace gloo_rocm
