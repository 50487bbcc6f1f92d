// From blocks to bytes: the size of tiles, and where operands lie.

#include <algorithm>
#include <set>

#include <gmock/gmock.h>
#include <gtest/gtest.h>

#include "gloo_rocm/core/settings.h"
#include "gloo_rocm/plan/tiling.h"
#include "support/text.h"
#include "tests/gloo_rocm/plan/groups.h"
#include "tests/gloo_rocm/plan/trial.h"

namespace gloo_rocm {
namespace {

constexpr std::size_t kHugeCall = std::size_t{1} << 40;

void expect_tiles_to_fit(const CallTraits& traits, const Topology& topology, Shape shape) {
  const auto round_bytes = [&](bool is_on_device, GpuPath gpu_path) {
    CallTraits placed = traits;
    placed.is_on_device = is_on_device;
    const Tiling tiling = choose_tiling(placed, topology, shape, gpu_path);
    const std::size_t bytes = tiling.slice(0).block_bytes * shape.width;
    EXPECT_EQ(tiling.may_lend, bytes <= kSharedMemoryRoundBytes);
    EXPECT_LE(tiling.lanes(), gpu_path == GpuPath::small_pinned ? 1 : kMaxLanes);
    return bytes;
  };
  // Blocks cannot shrink below a cache line, so thousands of ranks on one host do not lend.
  const bool lends = !topology.has_sockets && topology.size <= 4096;
  EXPECT_LE(round_bytes(false, GpuPath::large_pinned),
            lends ? kSharedMemoryRoundBytes : kSocketRoundBytes);
  EXPECT_LE(round_bytes(true, GpuPath::large_pinned), kLargePinnedRoundBytes);
  EXPECT_LE(round_bytes(true, GpuPath::small_pinned), small_pinned_round_bytes(topology.size));
}

TEST(EveryAlgorithmsTiles, FitTheRoundLimitsInAnyGroup) {
  for (const int size : {1, 2, 3, 16, 17, 33, 127, 129, 1000, 2049, 4096, 9001, kMaxRanks}) {
    for (const auto& [name, hosts] : host_layouts(size)) {
      const std::vector<Topology> topologies = topologies_of(hosts, size);
      for (const AlgorithmEntry& entry : algorithm_entries()) {
        // Others have the same shape on any hosts, and one host has every kind of link.
        if (entry.algorithm != Algorithm::hierarchical && hosts.count() > 1) continue;
        SCOPED_TRACE(concat(name_of(entry.collective), " ", name_of(entry.algorithm), ", ", size,
                            " ranks, ", name));
        for (const Hierarchy hierarchy : chosen_hierarchies(entry, hosts)) {
          const Shape shape = plan_of({entry, size, 0, &hosts, hierarchy}, 0).shape;
          for (const Topology& topology : topologies) {
            expect_tiles_to_fit({entry.collective, kHugeCall}, topology, shape);
          }
        }
      }
    }
  }
}

TEST(Tiles, OfTheSmallPinnedPathHave256KiBPerRoundUpTo2048Ranks) {
  EXPECT_EQ(small_pinned_round_bytes(1), 256 << 10);
  EXPECT_EQ(small_pinned_round_bytes(2048), 256 << 10);
  EXPECT_EQ(small_pinned_round_bytes(kMaxRanks), 2 << 20);
}

TEST(Tiles, FallAlikeOnEveryPathWhereTheCutAffectsRounding) {
  const Shape shape = ring_allreduce({{0, 20}}).shape;
  std::set<std::size_t> tiles;
  for (const Topology& topology : topologies_of(hosts_of(20, 20), 20)) {
    for (const bool is_on_device : {false, true}) {
      for (const GpuPath gpu_path : {GpuPath::small_pinned, GpuPath::large_pinned}) {
        const CallTraits traits{.bytes = kHugeCall, .is_on_device = is_on_device};
        tiles.insert(choose_tiling(traits, topology, shape, gpu_path).slice(0).block_bytes);
      }
    }
  }
  EXPECT_THAT(tiles, testing::ElementsAre(255 << 10));
}

// The two ends of an uneven all-to-all each cut their shares as their own largest requires.
TEST(Tiles, CutAShareAlikeOnRanksThatKnowDifferentSizes) {
  const Shape shape = direct_all_to_all({{0, 4}}).shape;
  std::vector<std::byte> memory(3 << 20);
  for (const Topology& topology : topologies_of(hosts_of(4, 4), 4)) {
    for (const std::size_t bytes : {1, 65536, 65537, 600000}) {
      const auto cut_with = [&](std::size_t largest) {
        const CallTraits traits{Collective::all_to_all, largest, Order::any, false, true};
        const Tiling tiling = choose_tiling(traits, topology, shape);
        const Layout layout{{{memory.data(), bytes}}, {}, /*has_shares=*/true};
        std::vector<std::size_t> pieces;
        for (std::size_t index = 0; index < tiling.slice_count(); ++index) {
          const std::size_t piece = layout.locate(input(), tiling.slice(index), nullptr).bytes;
          if (piece > 0) pieces.push_back(piece);
        }
        return std::pair(pieces, tiling.may_lend);
      };
      EXPECT_EQ(cut_with(bytes), cut_with(bytes + 1));
      EXPECT_EQ(cut_with(bytes), cut_with(memory.size()));
    }
  }
}

TEST(Tiling, CoversEveryByteOnceInAlignedBlocksOfAtMostATile) {
  std::vector<std::byte> memory(3000);
  for (const int blocks : {1, 2, 3, 7}) {
    for (std::size_t bytes = 0; bytes < memory.size(); bytes += 2) {
      const Tiling tiling(bytes, blocks, 200, 2);
      const Layout layout{{{memory.data(), bytes}}, {}};
      std::size_t covered = 0;
      for (std::size_t index = 0; index < tiling.slice_count(); ++index) {
        const Slice slice = tiling.slice(index);
        ASSERT_LE(slice.block_bytes, std::min<std::size_t>(200, tiling.slice(0).block_bytes));
        ASSERT_EQ(layout.locate(input({0, blocks}), slice, nullptr),
                  (Extent{memory.data() + covered, slice.bytes}));
        for (int block = 0; block < blocks; ++block) {
          const Extent extent = layout.locate(input({block}), slice, nullptr);
          ASSERT_EQ(extent.data, memory.data() + covered);
          ASSERT_TRUE(covered % 64 == 0 || covered == bytes);
          covered += extent.bytes;
        }
      }
      ASSERT_EQ(covered, bytes);
    }
  }
}

TEST(Tiling, WithEqualBlocksCoversEveryByteAndNoOther) {
  for (const int blocks : {2, 3, 7}) {
    for (std::size_t bytes = 0; bytes < 3000; bytes += 4) {
      Tiling tiling(bytes, blocks, 200, 2);
      tiling.overlap_last_blocks();
      std::vector<std::byte> memory(bytes);
      const Layout layout{{{memory.data(), bytes}}, {}};
      for (std::size_t index = 0; index < tiling.slice_count(); ++index) {
        const Slice slice = tiling.slice(index);
        std::size_t covered = slice.start;
        for (int block = 0; block < blocks; ++block) {
          const Extent extent = layout.locate(input({block}), slice, nullptr);
          const auto start = static_cast<std::size_t>(extent.data - memory.data());
          ASSERT_EQ(extent.bytes, slice.block_bytes);
          ASSERT_TRUE(start >= slice.start && start <= covered && start % 4 == 0);
          covered = start + extent.bytes;
        }
        ASSERT_EQ(covered, slice.start + slice.bytes);
      }
    }
  }
}

TEST(Tiling, DealsEverySliceToOneRailAndAsManyToEach) {
  const Topology topology{hosts_of(3, 3), 3, true};
  const Shape shape = direct_allreduce({{0, 3}}).shape;
  for (const int rails : {2, 3, 6}) {
    for (const std::size_t bytes : {2'100'000, 5 << 20, 33'333'332}) {
      const Tiling whole =
          choose_tiling({.bytes = bytes}, topology, shape, GpuPath::large_pinned, rails);
      std::size_t covered = 0;
      for (std::size_t index = 0; index < whole.slice_count(); ++index) {
        const Tiling part = whole.on_rail(static_cast<int>(index % rails), rails);
        ASSERT_EQ(part.slice_count() * rails, whole.slice_count());
        ASSERT_EQ(part.slice(index / rails).start, covered);
        covered += part.slice(index / rails).bytes;
      }
      EXPECT_EQ(covered, bytes);
    }
  }
}

TEST(Tiling, ReachesBeyond32Bits) {
  const Tiling tiling((std::size_t{5} << 32) + 8, 4, 1 << 16, 2);
  const Slice last = tiling.slice(tiling.slice_count() - 1);
  EXPECT_EQ(last.start, std::size_t{5} << 32);
  EXPECT_EQ(last.bytes, 8);
}

// How often each byte of `memory` is in an operand, if `side` lies there and is input and output.
std::vector<int> visits_of(const std::vector<std::byte>& memory, const Side& side, int shares,
                           std::size_t largest) {
  const Tiling tiling(largest, 1, 128, 2);
  std::vector<std::byte> slots(2 * 128);
  std::vector<int> visits(memory.size());
  for (std::size_t index = 0; index < tiling.slice_count(); ++index) {
    const Slice slice = tiling.slice(index);
    for (int share = 0; share < shares; ++share) {
      const Extent extent = Layout{side, {}, true}.locate(input({share}), slice, nullptr);
      EXPECT_EQ((Layout{{}, side, true}.locate(output({share}), slice, nullptr)), extent);
      EXPECT_EQ((Layout{side, {}, true}.locate(scratch(1, {share}), slice, slots.data())),
                (Extent{slots.data() + slice.block_bytes, extent.bytes}));
      for (std::size_t i = 0; i < extent.bytes; ++i) ++visits.at(extent.data - memory.data() + i);
    }
  }
  return visits;
}

TEST(Layout, CoversEveryByteOfEqualSharesOnce) {
  for (const std::size_t bytes : {1, 63, 128, 129, 1000}) {
    std::vector<std::byte> memory(3 * bytes);
    EXPECT_THAT(visits_of(memory, {{memory.data(), bytes}, bytes}, 3, bytes), testing::Each(1));
  }
}

TEST(Layout, CoversEveryByteOfUnevenSharesOnceAndNoneBetweenThem) {
  std::vector<std::byte> memory(2000);
  std::vector<int> expected(memory.size());
  Side side;
  for (const auto& [start, bytes] : std::vector<std::pair<int, std::size_t>>{
           {1500, 3}, {0, 0}, {10, 700}, {710, 128}, {1000, 129}, {1744, 256}}) {
    side.table.push_back({memory.data() + start, bytes});
    std::fill_n(expected.begin() + start, bytes, 1);
  }
  EXPECT_EQ(visits_of(memory, side, 6, 700), expected);
}

TEST(Layout, GivesARanksOnlyShareWhateverItsNumber) {
  std::vector<std::byte> memory(100);
  const Layout layout{{{memory.data(), 100}}, {}, /*has_shares=*/true};
  EXPECT_EQ(layout.locate(input({7}), {64, 64, 64}, nullptr), (Extent{memory.data() + 64, 36}));
}

TEST(Layout, LeavesNoGapsInABundle) {
  std::vector<std::byte> memory(100);
  const Layout layout{{{memory.data(), 10}, 10}, {}, /*has_shares=*/true};
  const Slice slice = Tiling(10, 1, 128, 2).slice(0);
  EXPECT_EQ(layout.locate(bundle(2, 3), slice, memory.data()), (Extent{memory.data() + 20, 30}));
}

}  // namespace
}  // namespace gloo_rocm
