// What each rank of a scenario puts in and must get out, by the serial reference.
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

/// One rank's part in a scenario. A side has one piece, or one for each share, tensor or replica.
/// Both sides are there even if only the root needs one.
struct Part {
  std::vector<Piece> inputs;
  std::vector<Piece> outputs;
  Reduction reduction;
};

/// The reference is slow, so it works on one period of each sequence, which scenarios share.
class Script {
 public:
  struct Setting {
    int size = 1;
    bool is_always_ordered = false;
    bool is_layered = false;
  };

  explicit Script(Setting setting) : setting_(setting) {}

  /// `turn` varies the data, the uneven counts and the numbers of replicas. The part lasts as long
  /// as the script.
  Part part(const Scenario& scenario, int turn, int rank);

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

  Setting setting_;
  std::map<Key, Periods> known_;
};

}  // namespace gloo_rocm
