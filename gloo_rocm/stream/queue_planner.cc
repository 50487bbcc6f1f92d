#include "gloo_rocm/stream/queue_planner.h"

#include <algorithm>
#include <utility>

namespace gloo_rocm {
namespace {

constexpr std::size_t kMostCachedPlans = 256;

// A channel is worth its signals once each of its threads has a pack to move.
constexpr std::size_t kSmallestPiece = 8 << 10;

// Larger pieces need fewer signals, and smaller pieces are still in the cache when they are read.
// Where processes take turns on a GPU, each signal costs a turn, and pieces fill their slots.
constexpr std::size_t kLargestPiece = 128 << 10;

// The first number of channels nearly saturates the bus to the host. A process that takes turns on
// its GPU gains a little from more, and holds up the other processes for less long.
constexpr std::uint32_t kMostChannelsForProxy = 24;
constexpr std::uint32_t kMostChannelsForProxyIfTimeSliced = 64;

constexpr std::size_t kScratchBytesWithinHost = 8 << 20;
constexpr std::size_t kLargestTile = 1 << 30;

std::size_t align_down(std::size_t bytes) {
  return bytes - bytes % kBlockAlignment;
}

std::size_t align_up(std::size_t bytes) {
  return align_down(bytes + kBlockAlignment - 1);
}

// `widest_block` decides the channels. `piece_limit` must allow for it in `most_channels`.
Geometry geometry_of(const Tiling& tiling, std::size_t widest_block, bool has_equal_pieces,
                     std::size_t most_channels, std::size_t piece_limit) {
  const std::size_t channels = std::clamp<std::size_t>(
      divide_up(widest_block, std::min(kSmallestPiece, piece_limit)), 1, most_channels);
  const auto piece_of = [channels](std::size_t block) {
    return static_cast<std::uint32_t>(align_up(divide_up(block, channels)));
  };
  const Slice first = tiling.slice(0);
  const Slice last = tiling.slice(tiling.slice_count() - 1);
  return {.slice_bytes = first.bytes,
          .slices = static_cast<std::uint32_t>(tiling.slice_count()),
          .block_bytes = static_cast<std::uint32_t>(first.block_bytes),
          .piece_bytes = piece_of(widest_block),
          .last_block_bytes = static_cast<std::uint32_t>(last.block_bytes),
          .last_piece_bytes = piece_of(has_equal_pieces ? widest_block : last.block_bytes),
          .channels_per_rail = static_cast<std::uint32_t>(channels)};
}

}  // namespace

int QueuePlanner::most_rails() const {
  return near_.needs_proxy ? std::min<int>(topology_.rails, static_cast<int>(near_.channels)) : 1;
}

// Rounding each channel's piece up adds less than an eighth.
std::size_t QueuePlanner::scratch_bytes() const {
  const std::size_t bytes =
      near_.needs_proxy ? kProxyBufferBytes * kMaxLanes * most_rails() : kScratchBytesWithinHost;
  return bytes + bytes / 8;
}

// A group on one host is small enough for each rank to look at all ranks' plans.
QueuePlanner::Widths QueuePlanner::widths_of(const AlgorithmEntry& entry, PlanArgs args,
                                             const Shape& shape) const {
  if (near_.needs_proxy) {
    if (entry.algorithm != Algorithm::hierarchical) return {shape.width};
    return {has_shares(entry.collective) ? 1 : shape.blocks / args.hierarchy.shards};
  }
  Widths widths;
  for (args.group.rank = 0; args.group.rank < args.group.size; ++args.group.rank) {
    const Plan plan = make_plan(entry, args);
    widths.scratch = std::max<int>(widths.scratch, static_cast<int>(lower(plan, {}).scratch_slots));
    for (const Round& round : plan.rounds) {
      for (const Send& send : round.sends)
        widths.transfer = std::max(widths.transfer, send.source.width());
    }
  }
  return widths;
}

QueuePlanner::CachedPlan& QueuePlanner::find_plan(const PlanKey& key, Algorithm algorithm) {
  const PlanArgs args{group_, key.root, &topology_.hosts,
                      choose_hierarchy(key.traits, topology_, algorithm), key.is_in_place};
  const CacheKey cache_key{key.kind, key.traits.collective, algorithm, args.hierarchy,
                           key.root, key.is_in_place};
  if (const auto found = cache_.find(cache_key); found != cache_.end()) return found->second;
  if (cache_.size() == kMostCachedPlans) cache_.clear();
  CachedPlan made;
  if (key.kind == PlanKey::Kind::collective) {
    const AlgorithmEntry& entry = *find_algorithm(key.traits.collective, algorithm);
    made.plan = make_plan(entry, args);
    made.widths = widths_of(entry, args, made.plan.shape);
  } else {
    made.plan = key.kind == PlanKey::Kind::copy ? copy_shares(key.root)
                                                : fold_shares(key.root, /*fetches=*/false);
  }
  return cache_.emplace(cache_key, std::move(made)).first->second;
}

// Sizes are rounded up to whole cache lines, and the kernel cuts the caller's pieces short. So no
// block is misaligned in the library's memory, and no plan needs its last blocks to overlap.
PlannedTask QueuePlanner::plan(const PlanKey& key) {
  CallTraits traits = key.traits;
  const bool is_collective = key.kind == PlanKey::Kind::collective;
  Algorithm algorithm = key.algorithm;
  if (is_collective && algorithm == Algorithm::automatic)
    algorithm = choose_algorithm(traits, topology_);
  CachedPlan& cached = find_plan(key, algorithm);
  const Shape& shape = cached.plan.shape;
  const bool may_need_proxy = is_collective && near_.needs_proxy;
  int rails =
      may_need_proxy
          ? std::min({choose_rails(traits, topology_, algorithm), most_rails(), key.most_rails})
          : 1;

  std::size_t piece_limit = align_down(near_.slot_bytes / cached.widths.transfer);
  if (!near_.has_time_sliced_gpu && !shape.is_order_per_block)
    piece_limit = std::min(piece_limit, kLargestPiece);
  std::size_t most_channels = near_.channels / rails;
  const bool uses_windows =
      is_collective &&
      piece_limit * most_channels >= (shape.is_order_per_block ? kFixedTile : kBlockAlignment);
  if (!uses_windows) piece_limit = kLargestTile;
  if (!uses_windows && may_need_proxy) {
    const std::uint32_t on_all_rails =
        near_.has_time_sliced_gpu ? kMostChannelsForProxyIfTimeSliced : kMostChannelsForProxy;
    most_channels = std::min<std::size_t>(most_channels, on_all_rails / rails);
  }

  std::size_t tile = std::min(piece_limit * most_channels, kLargestTile);
  if (may_need_proxy) tile = std::min(tile, kProxyBufferBytes / shape.width);
  if (cached.widths.scratch > 0)
    tile = std::min(tile, kScratchBytesWithinHost / cached.widths.scratch);
  tile = align_down(tile);
  traits.bytes = align_up(traits.bytes);
  const Tiling tiling = cut_into_tiles(traits, shape, tile, static_cast<int>(near_.lanes), rails);
  rails = static_cast<int>(std::min<std::size_t>(rails, tiling.slice_count()));

  std::shared_ptr<const Program>& program =
      uses_windows ? cached.through_windows : cached.through_proxy;
  if (!program) {
    program = std::make_shared<Program>(
        lower(cached.plan, uses_windows ? near_.ranks : std::span<const int>()));
  }

  // The ranks of a pairwise call know different sizes, so only the tile may decide their pieces.
  Geometry geometry = geometry_of(tiling, traits.is_pairwise() ? tile : tiling.slice(0).block_bytes,
                                  traits.is_pairwise(), most_channels, piece_limit);
  const Tiling longest = tiling.on_rail(0, rails);
  geometry.rails = rails;
  geometry.lanes = longest.lanes();
  geometry.steps = static_cast<std::uint32_t>(divide_up(longest.slice_count(), geometry.lanes) *
                                              geometry.lanes * program->rounds);
  return {program, geometry, tiling, algorithm};
}

}  // namespace gloo_rocm
