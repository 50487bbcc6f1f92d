// A test oracle: each rank's inputs in a scenario, and the outputs that the serial reference gives.
#pragma once

#include <map>
#include <tuple>
#include <vector>

#include "tests/gloo_rocm/scenario.h"

namespace gloo_rocm {

/// `count` elements of a sequence that repeats `period` for ever, from its element `start`.
struct Piece {
  const reference::Bytes* period = nullptr;
  DataType type = DataType::uint8;
  std::size_t start = 0;
  std::size_t count = 0;

  std::size_t bytes() const { return count * size_of(type); }
  void copy_to(std::byte* target) const;
};

/// One rank's inputs and expected outputs. Each list has one piece, or a piece for each share,
/// tensor or replica. Both lists are filled even if only the root needs one of them.
struct RankData {
  std::vector<Piece> inputs;
  std::vector<Piece> outputs;
  Reduction reduction;
};

/// The reference is slow, so it works on one period of each sequence, which scenarios share.
class Oracle {
 public:
  struct Config {
    int size = 1;
    bool is_always_ordered = false;
    bool is_layered = false;
  };

  explicit Oracle(Config config) : config_(config) {}

  /// `turn` varies the data, the uneven counts and the numbers of replicas. The result points into
  /// the oracle.
  RankData data_for(const Scenario& scenario, int turn, int rank);

 private:
  enum class Values : std::uint8_t { any_bytes, rounding, exact };

  // All that the inputs and the result depend on.
  struct Key {
    DataType type;
    ReduceOp op;
    bool is_commutative;
    bool folds;
    Values values;
    std::vector<int> replicas;

    bool operator<(const Key& other) const {
      return std::tie(type, op, is_commutative, folds, values, replicas) <
             std::tie(other.type, other.op, other.is_commutative, other.folds, other.values,
                      other.replicas);
    }
  };

  struct Periods {
    std::vector<std::vector<reference::Bytes>> inputs;  // By rank and replica.
    reference::Bytes result;
  };

  bool is_ordered(const Scenario& scenario) const;
  const Periods& periods(const Scenario& scenario, DataType type, int turn);
  static reference::Bytes input(const Key& key, int index, int total);

  Config config_;
  std::map<Key, Periods> known_;
};

}  // namespace gloo_rocm
