#include "gloo_rocm/plan/selection.h"

#include <algorithm>

namespace gloo_rocm {
namespace {

using enum Algorithm;

constexpr std::size_t kKiB = 1024;

// Up to this size, a call gains more from few messages than from sharing its work among ranks.
constexpr std::size_t kLargestUncutCall = 16 * kKiB;

// The most that libfabric is given at once. Each large message costs it a handshake.
constexpr std::size_t kFabricTile = 512 * kKiB;

// More shards than this gain little on the network, and make the tiles small.
constexpr int kMostShards = 8;

// A chain sends half of what a tree does, but takes a tile and a latency per rank to fill.
Algorithm broadcast_among(int size, std::size_t bytes) {
  return bytes / size < (size <= kLargestOrderedGroup ? 256 : 1024) * kKiB ? tree : ring;
}

// docs/algorithms.md lists the switch points, and says which are measured.
class Selector {
 public:
  Selector(const CallTraits& traits, const Topology& topology)
      : traits_(traits), topology_(topology) {}

  Algorithm choose() const {
    switch (traits_.collective) {
      case Collective::allreduce:
      case Collective::barrier: return allreduce();
      case Collective::broadcast: return broadcast();
      case Collective::reduce: return reduce();
      case Collective::allgather: return allgather();
      case Collective::reduce_scatter: return reduce_scatter();
      case Collective::all_to_all: return prefers_relaying(256) ? bruck : direct;
      case Collective::gather:
      case Collective::scatter: break;
    }
    return is_large_group() && has_small_shares(1 * kKiB) ? tree : direct;
  }

 private:
  bool is_large_group() const { return size_ > kLargestOrderedGroup; }
  bool has_small_shares(std::size_t most) const { return !traits_.is_uneven && bytes_ <= most; }
  bool goes_by_host() const {
    return topology_.hosts.is_hierarchical() && order_ >= Order::by_level;
  }
  bool goes_by_rank() const { return !is_large_group() || order_ == Order::by_rank; }

  bool is_latency_bound() const {
    return topology_.has_sockets && size_ > 3 && !traits_.is_on_device;
  }

  // Whether relaying the shares, in log P messages, beats sending each share straight to its rank.
  bool prefers_relaying(std::size_t most_in_large_group) const {
    return is_large_group() ? has_small_shares(most_in_large_group)
                            : is_latency_bound() && has_small_shares(8 * kKiB);
  }

  // A ring of many hosts takes too many rounds for small shares.
  bool shares_go_by_host() const {
    return goes_by_host() &&
           (topology_.hosts.count() <= kLargestOrderedGroup || !has_small_shares(1 * kKiB));
  }

  Algorithm allreduce() const {
    // The replicas, the hosts and two levels above them would round an input four times.
    const bool has_too_many_levels = traits_.has_replicas && order_ == Order::by_level &&
                                     topology_.hosts.count() > kLargestOrderedGroup;
    if (goes_by_host() && !has_too_many_levels) return hierarchical;
    if (goes_by_rank()) return ordered_allreduce();
    if (order_ == Order::by_level) return ordered_allreduce() == bruck ? bruck : multilevel;
    if (bytes_ <= kLargestUncutCall) return recursive_doubling;
    // The ring's many rounds pay off once full tiles in two lanes hide their latency.
    return bytes_ / size_ < 512 * kKiB ? halving_doubling : ring;
  }

  Algorithm ordered_allreduce() const {
    const auto up_to = [this](std::size_t most, Algorithm small) {
      return bytes_ <= most ? small : direct;
    };
    // The other ordered algorithms would link a rank to every peer for a few bytes.
    if (is_large_group()) return up_to(512 * kKiB / size_, bruck);
    // A round through the GPU costs more than moving this much, so it is rounds that count. Two
    // ranks move no more in one round than in two.
    const std::size_t round = traits_.is_enqueued ? 2048 * kKiB : 4096 * kKiB;
    if (traits_.is_on_device) return size_ == 2 ? all_pairs : up_to(round / size_, all_pairs);
    if (!topology_.has_sockets) return up_to(size_ <= 4 ? 16 * kKiB : 4 * kKiB, all_pairs);
    // Ranks that share cores pay for each other's messages, so the fewest in all win.
    if (topology_.is_oversubscribed && size_ > 2) return up_to(64 * kKiB, star);
    if (topology_.has_fabric && size_ == 2) return up_to(kFabricTile, all_pairs);
    if (size_ <= 3) return up_to(size_ == 3 ? 64 * kKiB : 256 * kKiB, all_pairs);
    if (bytes_ <= 128 * kKiB / size_) return bruck;
    return up_to(16 * kKiB * std::min(size_, 8), relay);
  }

  Algorithm broadcast() const {
    if (goes_by_host()) return hierarchical;
    if (size_ <= 2 || (!topology_.has_sockets && !is_large_group())) return direct;
    return broadcast_among(size_, bytes_);
  }

  Algorithm reduce() const {
    if (goes_by_host()) return hierarchical;
    if (!goes_by_rank()) return order_ == Order::by_level ? multilevel : tree;
    const bool counts_bytes = !topology_.has_sockets && !traits_.is_on_device;
    const std::size_t most = counts_bytes ? 1024 * kKiB / size_ / size_ : 64 * kKiB;
    return size_ == 2 || bytes_ <= most ? star : direct;
  }

  Algorithm allgather() const {
    if (shares_go_by_host()) return hierarchical;
    if (is_large_group()) return has_small_shares(1 * kKiB) ? bruck : ring;
    return is_latency_bound() && has_small_shares(32 * kKiB) ? bruck : direct;
  }

  Algorithm reduce_scatter() const {
    if (shares_go_by_host()) return hierarchical;
    if (goes_by_rank()) return prefers_relaying(1 * kKiB) ? relay : direct;
    if (order_ == Order::by_level) return has_small_shares(1 * kKiB) ? relay : multilevel;
    return has_small_shares(1 * kKiB) ? bruck : ring;
  }

  const CallTraits& traits_;
  const Topology& topology_;
  const std::size_t bytes_ = traits_.bytes;
  const int size_ = topology_.size;
  const Order order_ = traits_.default_order();
};

int levels_among(int members) {
  return members <= kLargestOrderedGroup ? 1 : members <= kLargestTeam * kLargestTeam ? 2 : 3;
}

Hierarchy multilevel_hierarchy(const CallTraits& traits, int size) {
  const Algorithm uncut = traits.collective == Collective::allreduce ? all_pairs : star;
  const bool is_cut = traits.bytes > kLargestUncutCall || has_shares(traits.collective);
  return {is_cut ? direct : uncut, levels_among(size)};
}

// Up to 16 hosts, going by levels sends no more bytes across the network than halving-doubling.
Hierarchy host_hierarchy(const CallTraits& traits, const Topology& topology) {
  const int hosts = topology.hosts.count();
  const bool has_few_hosts = hosts <= kLargestOrderedGroup;
  const bool needs_levels = traits.default_order() < Order::any;
  const int levels = levels_among(hosts);
  const bool is_too_wide = hosts * topology.hosts.most() > std::max(2 * topology.size, 4096);
  const bool is_cut = traits.bytes > kLargestUncutCall && !is_too_wide;
  const int shards = is_cut ? std::min(topology.hosts.fewest(), kMostShards) : 1;
  switch (traits.collective) {
    case Collective::broadcast: return {broadcast_among(hosts, traits.bytes)};
    case Collective::allgather: return {ring};
    case Collective::reduce_scatter:
      return needs_levels ? Hierarchy{direct, levels} : Hierarchy{ring};
    case Collective::reduce:
      if (!needs_levels) return {tree};
      // With two levels of stars, the root receives from at most 6 of 16 hosts.
      if (has_few_hosts) return {star, hosts <= 4 ? 1 : 2, shards};
      return {is_cut ? direct : star, levels, shards};
    default: break;
  }
  if (is_cut)
    return has_few_hosts || needs_levels ? Hierarchy{direct, levels, shards}
                                         : Hierarchy{halving_doubling, 0, shards};
  if (hosts <= 3) return {all_pairs, 1};
  if (!needs_levels) return {recursive_doubling};
  if (levels > 1) return {all_pairs, levels};
  return {is_too_wide || traits.bytes < kBlockAlignment * hosts ? star : direct, 1};
}

struct Limits {
  std::size_t tile;
  std::size_t round;
  int lanes = kMaxLanes;
};

Limits limits_of(const CallTraits& traits, const Topology& topology, GpuPath gpu_path) {
  if (traits.is_on_device) {
    if (gpu_path == GpuPath::small_pinned)
      return {256 * kKiB, small_pinned_round_bytes(topology.size), 1};
    return {kLargePinnedRoundBytes, kLargePinnedRoundBytes};
  }
  if (topology.has_fabric) return {kFabricTile, kSocketRoundBytes};
  // A socket's tile is just short of a power of two, so that its header needs no packet of its own.
  if (topology.has_sockets) return {511 * kKiB, kSocketRoundBytes};
  return {64 * kKiB, kSharedMemoryRoundBytes};
}

}  // namespace

// No plan is wider than two blocks per rank, or than 4,096.
std::size_t small_pinned_round_bytes(int group_size) {
  return std::max(256 * kKiB, 2 * kBlockAlignment * group_size);
}

Algorithm choose_algorithm(const CallTraits& traits, const Topology& topology) {
  return Selector(traits, topology).choose();
}

Hierarchy choose_hierarchy(const CallTraits& traits, const Topology& topology,
                           Algorithm algorithm) {
  if (algorithm == multilevel) return multilevel_hierarchy(traits, topology.size);
  return algorithm == hierarchical ? host_hierarchy(traits, topology) : Hierarchy{};
}

// A rail must have enough to do to be worth the waking of its thread.
int most_rails(const CallTraits& traits, const Topology& topology) {
  if (traits.is_pairwise()) return 1;
  const std::size_t worth = traits.bytes / (topology.has_sockets ? 512 * kKiB : 1024 * kKiB);
  return static_cast<int>(std::clamp<std::size_t>(worth, 1, topology.rails));
}

// An algorithm that links all ranks of a large group gets one rail, to limit its descriptors.
int choose_rails(const CallTraits& traits, const Topology& topology, Algorithm algorithm) {
  const bool links_all = algorithm == direct || algorithm == all_pairs || algorithm == star;
  return links_all && topology.size > kLargestOrderedGroup ? 1 : most_rails(traits, topology);
}

Tiling cut_into_tiles(const CallTraits& traits, Shape shape, std::size_t tile, int lanes,
                      int rails) {
  const int blocks = has_shares(traits.collective) ? 1 : shape.blocks;
  if (shape.is_order_per_block) return {traits.bytes, blocks, kFixedTile, lanes};
  const Tiling tiling(traits.bytes, blocks, tile, lanes);
  if (rails == 1) return tiling;
  // Smaller tiles, so that all rails have as many slices.
  const std::size_t slices = divide_up(tiling.slice_count(), rails) * rails;
  tile = divide_up(traits.bytes, slices * blocks * kBlockAlignment) * kBlockAlignment;
  return {traits.bytes, blocks, tile, lanes};
}

Tiling choose_tiling(const CallTraits& traits, const Topology& topology, Shape shape,
                     GpuPath gpu_path, int rails) {
  const Limits limits = limits_of(traits, topology, gpu_path);
  const std::size_t tile = std::min(limits.tile, limits.round / shape.width);
  Tiling tiling = cut_into_tiles(traits, shape, tile, limits.lanes, rails);
  if (shape.has_equal_blocks) tiling.overlap_last_blocks();
  const std::size_t largest_block = traits.is_pairwise() ? tile : tiling.slice(0).block_bytes;
  tiling.may_lend = largest_block * shape.width <= kSharedMemoryRoundBytes;
  return tiling;
}

}  // namespace gloo_rocm
