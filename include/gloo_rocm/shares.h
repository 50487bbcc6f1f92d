// One piece of memory for each rank, for the collectives whose pieces may differ in size.
#pragma once

#include <concepts>
#include <cstdint>
#include <initializer_list>
#include <ranges>
#include <span>
#include <vector>

#include "gloo_rocm/buffer.h"

namespace gloo_rocm {

/// Use it as Shares or ConstShares. It keeps its own copy of the counts or the list.
///
///     comm.allgatherv(mine, {all, counts});  // one buffer, cut in rank order
///     comm.allgatherv(mine, buffers);        // a std::vector<Buffer> with one for each rank
template <class Void>
class BasicShares {
 public:
  /// None. Stands in for shares that a rank does not need.
  BasicShares() = default;

  /// `whole`, cut into consecutive pieces. The counts must add up to its count.
  template <std::ranges::input_range Counts>
    requires std::integral<std::ranges::range_value_t<Counts>>
  BasicShares(const BasicBuffer<Void>& whole, const Counts& counts)
      : buffers_{whole},
        counts_(std::ranges::begin(counts), std::ranges::end(counts)),
        is_cut_(true) {}

  template <std::integral Count>
  BasicShares(const BasicBuffer<Void>& whole, std::initializer_list<Count> counts)
      : BasicShares(whole, std::span(counts)) {}

  /// Shares are also ConstShares.
  template <class Other>
    requires(std::is_const_v<Void> && !std::is_const_v<Other>)
  BasicShares(const BasicShares<Other>& other)
      : buffers_(other.buffers().begin(), other.buffers().end()),
        counts_(other.counts().begin(), other.counts().end()),
        is_cut_(other.is_cut()) {}

  /// Separate buffers, all of one type and in one kind of memory.
  template <std::ranges::input_range Buffers>
    requires std::convertible_to<std::ranges::range_reference_t<const Buffers>, BasicBuffer<Void>>
  BasicShares(const Buffers& buffers)
      : buffers_(std::ranges::begin(buffers), std::ranges::end(buffers)) {}

  /// Whether buffers() is one buffer, which counts() cut.
  bool is_cut() const noexcept { return is_cut_; }
  std::span<const BasicBuffer<Void>> buffers() const noexcept { return buffers_; }
  std::span<const std::uint64_t> counts() const noexcept { return counts_; }

 private:
  std::vector<BasicBuffer<Void>> buffers_;
  std::vector<std::uint64_t> counts_;
  bool is_cut_ = false;
};

/// Shares that a call may write.
using Shares = BasicShares<void>;

/// Shares that a call only reads.
using ConstShares = BasicShares<const void>;

}  // namespace gloo_rocm
