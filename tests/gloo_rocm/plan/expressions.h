// The trees of combines that plans compute. A number below the count of inputs is that rank's
// input. Any other is a combination, and equal trees have equal numbers.
#pragma once

#include <cstdint>
#include <span>
#include <unordered_map>
#include <vector>

#include "tests/gloo_rocm/plan/contract.h"

namespace gloo_rocm {

/// An expression written out: a rank's input if it has no terms, and otherwise a Combine.
struct Tree {
  int rank = 0;
  std::vector<Tree> terms{};
  bool is_last = false;
  std::vector<int> inputs{};
};

class Expressions {
 public:
  explicit Expressions(const Contract& contract)
      : goal_(contract.goal), inputs_(contract.contributors()) {}

  /// Throws a Fault if `inputs` is not empty, and is not how many each term holds.
  int combine(std::span<const int> terms, bool is_last, std::span<const int> inputs);

  /// Throws a Fault unless `expression` holds each input once, in the algorithm's order and with no
  /// more roundings than the goal allows. Where parts of it are unknown, the known inputs must be
  /// in their places, and none there twice.
  void check_reduction(int expression);

  /// Equal for expressions that round alike: a + b does as b + a, but a + b + c not as b + c + a.
  std::uint64_t rounding_of(int expression) const;

  Tree tree_of(int expression) const;

 private:
  struct Node {
    int first_term;
    int term_count;
    bool is_last;
    bool counts_inputs;
    int inputs;  // 0 if some are unknown.
    int roundings;
    std::uint64_t rounding;
    bool is_checked = false;
  };

  struct InputSet {
    std::vector<bool> is_present;
    bool has_unknowns = false;
  };

  bool is_input(int expression) const { return expression >= 0 && expression < inputs_; }
  std::span<const int> terms_of(const Node& node) const {
    return std::span(terms_).subspan(node.first_term, node.term_count);
  }
  bool matches(int expression, std::span<const int> terms, bool is_last, bool counts_inputs) const;
  void count_inputs(int expression, InputSet& found) const;
  int inputs_of(int expression) const;
  void check_order(int expression) const;
  void check_partial_results(const Node& node) const;

  const Goal& goal_;
  const int inputs_;
  std::vector<Node> nodes_;
  std::vector<int> terms_;
  std::unordered_multimap<std::uint64_t, int> by_hash_;
  int latest_ = Symbol::kUnwritten;  // Neighbouring blocks mostly repeat it.
};

}  // namespace gloo_rocm
