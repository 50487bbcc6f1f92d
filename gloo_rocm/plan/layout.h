// Where a plan's operands lie in the caller's memory.
#pragma once

#include <algorithm>
#include <cstddef>
#include <vector>

#include "gloo_rocm/plan/tiling.h"

namespace gloo_rocm {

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

  Extent locate(const Operand& operand, const Slice& slice, std::byte* scratch) const {
    Extent extent;
    if (operand.is_bundle) {
      extent.bytes = operand.width() * slice.block_bytes;
    } else if (has_shares) {
      const Extent share = share_of(operand);
      const std::size_t start = std::min(slice.start, share.bytes);
      extent = {share.data + start, std::min(share.bytes - start, slice.block_bytes)};
    } else {
      const std::size_t start = slice.start_of(operand.blocks.first);
      extent = {(operand.area == Area::output ? output : input).first.data + slice.start + start,
                std::min(operand.width() * slice.block_bytes, slice.bytes - start)};
    }
    if (operand.area == Area::scratch) extent.data = scratch + operand.slot * slice.block_bytes;
    return extent;
  }
};

}  // namespace gloo_rocm
