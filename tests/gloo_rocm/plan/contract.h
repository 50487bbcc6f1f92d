// What a collective gives each rank and owes it, stated without reference to any algorithm.
#pragma once

#include <cstddef>
#include <cstdint>
#include <exception>
#include <limits>

#include "gloo_rocm/plan/algorithms.h"
#include "gloo_rocm/plan/tiling.h"

namespace gloo_rocm {

/// What a rank does wrong. The checker adds which rank, and when.
class Fault : public std::exception {
 public:
  explicit Fault(const char* fault) : fault_(fault) {}
  const char* what() const noexcept override { return fault_; }

 private:
  const char* fault_;
};

inline void require(bool holds, const char* fault) {
  if (!holds) throw Fault(fault);
}

/// Which ranks have input block b and output block b in the same memory.
enum class Aliasing : std::uint8_t { apart, in_place, mixed };

/// One call of a whole group.
struct Goal {
  AlgorithmEntry entry;
  int size = 1;
  int root = 0;
  const Hosts* hosts = nullptr;
  Hierarchy hierarchy{};
  Aliasing aliasing = Aliasing::apart;

  /// The shares are those of one rank: an all-to-all copies them, and a reduce-scatter folds them.
  bool is_local = false;

  /// How often an input of a reduction may be rounded on its way to an output.
  int most_roundings = std::numeric_limits<int>::max();

  bool is_in_place(int rank) const {
    return aliasing == Aliasing::mixed ? rank % 3 == 1 : aliasing == Aliasing::in_place;
  }
};

/// A block's contents: which block of the inputs it comes from, and of whose.
struct Symbol {
  static constexpr int kUnwritten = -1;
  static constexpr int kUnknown = -2;    ///< From a rank that is not being followed.
  static constexpr int kReduction = -3;  ///< Only as what is due: all inputs, combined.

  int block = kUnknown;
  int expression = kUnwritten;  ///< See Expressions.

  bool operator==(const Symbol&) const = default;
};

class Contract {
 public:
  Contract(const Goal& call, Shape common) : goal(call), shape(common) {}

  /// The blocks that a rank has at all.
  Blocks inputs(int rank) const;
  Blocks outputs(int rank) const;

  /// What an input block holds at the start, and what an output block must hold at the end.
  Symbol given(int rank, int block) const;
  Symbol due(int rank, int block) const;

  /// How many inputs a reduction has.
  int contributors() const { return goal.is_local ? shape.blocks : goal.size; }

  bool has_uneven_shares() const {
    return has_shares(goal.entry.collective) && !goal.entry.needs_equal_shares;
  }

  /// The size of an uneven share. No two have the same, unless the collective forces them to.
  std::size_t bytes_of(Symbol symbol) const;

  /// What a rank knows of those sizes.
  Layout layout(int rank) const;

  const Goal goal;
  const Shape shape;
};

}  // namespace gloo_rocm
