#include "gloo_rocm/plan/selection.h"

#include <algorithm>
#include <bit>
#include <cstdlib>

namespace gloo_rocm {
namespace {

constexpr std::size_t KiB = 1024;

Algorithm choose_ordered_allreduce(const Request& request, const Topology& topology) {
  const std::size_t gathered = request.bytes * (topology.size - 1);
  if (!topology.has_sockets) return gathered <= 16 * KiB ? Algorithm::all_pairs : Algorithm::direct;
  if (topology.size <= 3) return gathered <= 128 * KiB ? Algorithm::all_pairs : Algorithm::direct;
  return gathered <= 128 * KiB ? Algorithm::bruck : Algorithm::direct;
}

Algorithm choose_allreduce(const Request& request, const Topology& topology) {
  if (request.must_be_ordered || topology.size <= kLargestOrderedGroup) {
    return choose_ordered_allreduce(request, topology);
  }
  if (request.bytes <= 16 * KiB) return Algorithm::recursive_doubling;
  // The ring's many rounds pay off once each of them moves a sizeable block.
  return request.bytes / topology.size < 64 * KiB ? Algorithm::halving_doubling : Algorithm::ring;
}

Algorithm choose_broadcast(const Request& request, const Topology& topology) {
  if (!topology.has_sockets || topology.size <= 2) return Algorithm::direct;
  return request.bytes / topology.size < 256 * KiB ? Algorithm::tree : Algorithm::ring;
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
  Limits limits = request.is_on_device         ? Limits{2048 * KiB, kDeviceRoundBytes, kMaxLanes}
                  : topology.has_shared_memory ? Limits{64 * KiB, kSharedMemoryRoundBytes, 2}
                                               : Limits{256 * KiB, kSocketRoundBytes, 2};
  if (const char* t = std::getenv("X_TILE")) limits.tile = std::atoi(t) * KiB;
  if (const char* t = std::getenv("X_LANES")) limits.lanes = std::atoi(t);
  return {request.bytes, shape.blocks, std::min(limits.tile, limits.round / shape.width),
          limits.lanes};
}

}  // namespace gloo_rocm
