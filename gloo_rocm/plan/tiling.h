// From a plan's blocks to bytes: how a call is cut, and where its operands lie in memory.
//
// A buffer is cut into slices, and a slice into blocks of at most one tile. Several slices are
// under way at once, each in a lane with scratch of its own. A large call deals its slices out to
// several rails, each with lanes, links and a thread of its own.
#pragma once

#include <algorithm>
#include <cstddef>
#include <vector>

#include "gloo_rocm/plan/plan.h"

namespace gloo_rocm {

inline constexpr int kMaxLanes = 2;
inline constexpr int kMaxRails = 6;

/// Blocks start at multiples of a cache line, which every element size divides.
inline constexpr std::size_t kBlockAlignment = 64;

constexpr std::size_t divide_up(std::size_t a, std::size_t b) {
  return (a + b - 1) / b;
}

/// One stretch of the caller's buffer, or the same stretch of every share. Its last blocks may be
/// short or empty.
struct Slice {
  std::size_t start = 0;
  std::size_t bytes = 0;
  std::size_t block_bytes = 0;

  /// The largest offset at which a block starts. Lowering it makes the last blocks overlap.
  std::size_t latest_start = bytes;

  std::size_t start_of(int block) const { return std::min(block * block_bytes, latest_start); }
};

class Tiling {
 public:
  Tiling() = default;

  /// Even an empty buffer has one slice, so that ranks still compare their calls. For a collective
  /// with shares, pass the size of the largest share, and one block.
  Tiling(std::size_t bytes, int blocks, std::size_t tile, int lanes) : lanes_(lanes) {
    tile = std::max(tile - tile % kBlockAlignment, kBlockAlignment);
    whole_ = {0, tile * blocks, tile};
    count_ = std::max<std::size_t>(divide_up(bytes, whole_.bytes), 1);
    last_.start = (count_ - 1) * whole_.bytes;
    last_.bytes = bytes - last_.start;
    // A lone block is not padded, so that a bundle has no gaps.
    last_.block_bytes = blocks == 1
                            ? last_.bytes
                            : divide_up(last_.bytes, blocks * kBlockAlignment) * kBlockAlignment;
    last_.latest_start = last_.bytes;
    limit_lanes();
  }

  /// Makes all blocks equally long, for a plan with Shape::has_equal_blocks.
  void overlap_last_blocks() {
    last_.block_bytes = std::min(last_.block_bytes, last_.bytes);
    last_.latest_start = last_.bytes - last_.block_bytes;
  }

  /// The part of a whole tiling that `rail` has. There must be a slice for each of the `rails`.
  Tiling on_rail(int rail, int rails) const {
    Tiling part = *this;
    part.first_ = rail;
    part.stride_ = rails;
    part.count_ = divide_up(count_ - rail, rails);
    part.limit_lanes();
    return part;
  }

  std::size_t slice_count() const { return count_; }
  int lanes() const { return lanes_; }

  /// The first slice has the largest blocks.
  Slice slice(std::size_t index) const {
    const std::size_t start = (first_ + index * stride_) * whole_.bytes;
    return start == last_.start ? last_ : Slice{start, whole_.bytes, whole_.block_bytes};
  }

  /// Whether all that a rank sends in a round is small enough for shared memory to lend at once.
  bool may_lend = false;

 private:
  void limit_lanes() { lanes_ = static_cast<int>(std::min<std::size_t>(lanes_, count_)); }

  Slice whole_;
  Slice last_;
  std::size_t count_ = 1;
  std::size_t first_ = 0;
  std::size_t stride_ = 1;
  int lanes_ = 1;
};

/// A range of memory. An input's range is never written.
struct Extent {
  std::byte* data = nullptr;
  std::size_t bytes = 0;

  bool operator==(const Extent&) const = default;
};

/// The input or the output of a call.
struct Side {
  /// The whole buffer, or the first share.
  Extent first{};

  /// The bytes from one share to the next, or 0 if the rank has only its own share.
  std::size_t stride = 0;

  /// Replaces `first` and `stride` if shares differ in size or lie apart.
  std::vector<Extent> table{};

  Extent share(int index) const {
    return table.empty() ? Extent{first.data + index * stride, first.bytes} : table[index];
  }
};

struct Layout {
  Side input;
  Side output;
  bool has_shares = false;

  /// The whole share that an operand is a piece of, or stands for.
  Extent share_of(const Operand& operand) const {
    return (operand.area == Area::output ? output : input).share(operand.blocks.first);
  }

  std::size_t size_of(const Operand& operand, const Slice& slice) const {
    const std::size_t whole = operand.width() * slice.block_bytes;
    if (operand.is_bundle) return whole;
    if (!has_shares) return std::min(whole, slice.bytes - slice.start_of(operand.blocks.first));
    const std::size_t share = share_of(operand).bytes;
    return std::min(share - std::min(slice.start, share), whole);
  }

  Extent locate(const Operand& operand, const Slice& slice, std::byte* scratch) const {
    const std::size_t bytes = size_of(operand, slice);
    if (operand.area == Area::scratch) return {scratch + operand.slot * slice.block_bytes, bytes};
    if (has_shares) {
      const Extent share = share_of(operand);
      return {share.data + std::min(slice.start, share.bytes), bytes};
    }
    std::byte* buffer = (operand.area == Area::output ? output : input).first.data;
    return {buffer + slice.start + slice.start_of(operand.blocks.first), bytes};
  }
};

}  // namespace gloo_rocm
