// From a plan's blocks to bytes. A buffer is cut into slices, and a slice into blocks of at most
// one tile. Several slices are under way at once, each in a lane with scratch of its own.
#pragma once

#include <algorithm>
#include <cstddef>

#include "gloo_rocm/plan/plan.h"

namespace gloo_rocm {

inline constexpr int kMaxLanes = 4;

/// Blocks start at multiples of a cache line, which every element size divides.
inline constexpr std::size_t kBlockAlignment = 64;

/// One stretch of the caller's buffer, or the same stretch of every share. Its last blocks may be
/// short or empty.
struct Slice {
  std::size_t start = 0;
  std::size_t bytes = 0;
  std::size_t block_bytes = 0;

  /// Where a block of a buffer starts, within the slice.
  std::size_t boundary(int block) const { return std::min(block * block_bytes, bytes); }
};

class Tiling {
 public:
  Tiling() = default;

  /// Even an empty buffer has one slice, so that ranks still compare their calls. Shares are cut as
  /// the largest of them would be into single blocks.
  Tiling(std::size_t bytes, int blocks, std::size_t tile, int lanes) {
    tile = std::max(tile - tile % kBlockAlignment, kBlockAlignment);
    whole_ = {0, tile * blocks, tile};
    count_ = std::max<std::size_t>(divide_up(bytes, whole_.bytes), 1);
    lanes_ = static_cast<int>(std::min<std::size_t>(lanes, count_));
    last_.start = (count_ - 1) * whole_.bytes;
    last_.bytes = bytes - last_.start;
    // A lone block is not padded, so that a bundle has no gaps.
    last_.block_bytes = blocks == 1
                            ? last_.bytes
                            : divide_up(last_.bytes, blocks * kBlockAlignment) * kBlockAlignment;
  }

  std::size_t slice_count() const { return count_; }
  int lanes() const { return lanes_; }

  /// The first slice has the largest blocks.
  Slice slice(std::size_t index) const {
    if (index + 1 == count_) return last_;
    return {index * whole_.bytes, whole_.bytes, whole_.block_bytes};
  }

  /// Whether all that a rank sends in a round is small enough for shared memory to lend at once.
  bool may_lend = false;

 private:
  static std::size_t divide_up(std::size_t a, std::size_t b) { return (a + b - 1) / b; }

  Slice whole_;
  Slice last_;
  std::size_t count_ = 1;
  int lanes_ = 1;
};

}  // namespace gloo_rocm
