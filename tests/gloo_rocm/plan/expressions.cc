#include "tests/gloo_rocm/plan/expressions.h"

#include <algorithm>
#include <utility>

namespace gloo_rocm {
namespace {

std::uint64_t mix(std::uint64_t hash, std::uint64_t value) {
  hash = (hash + value + 1) * 0x9e3779b97f4a7c15;
  return hash ^ (hash >> 29);
}

}  // namespace

int Expressions::combine(std::span<const int> terms, bool is_last, std::span<const int> inputs) {
  const bool counts = !inputs.empty();
  require(!counts || inputs.size() == terms.size(), "miscounts the inputs of a source");
  for (std::size_t i = 0; i < inputs.size(); ++i) {
    require(inputs_of(terms[i]) == 0 || inputs_of(terms[i]) == inputs[i],
            "miscounts the inputs of a source");
    require(inputs[i] == 1 || i < kLargestTeam, "has more partial results than a kernel can weigh");
  }
  if (terms.size() == 1 && !is_last) return terms[0];
  if (matches(latest_, terms, is_last, counts)) return latest_;
  std::uint64_t hash = 0;
  for (const int term : terms) hash = mix(hash, term);
  for (auto [entry, end] = by_hash_.equal_range(hash); entry != end; ++entry) {
    if (matches(entry->second, terms, is_last, counts)) return latest_ = entry->second;
  }

  Node node{static_cast<int>(terms_.size()),
            static_cast<int>(terms.size()),
            is_last,
            counts,
            0,
            1,
            is_last ? 1U : 0U};
  for (const int term : terms) {
    node.inputs += inputs_of(term);
    if (term >= inputs_)
      node.roundings = std::max(node.roundings, nodes_[term - inputs_].roundings + 1);
    if (terms.size() != 2) node.rounding = mix(node.rounding, rounding_of(term));
  }
  if (terms.size() == 2) {
    node.rounding =
        mix(node.rounding, mix(0, rounding_of(terms[0])) + mix(0, rounding_of(terms[1])));
  }
  if (std::ranges::any_of(terms, [this](int term) { return inputs_of(term) == 0; }))
    node.inputs = 0;
  latest_ = inputs_ + static_cast<int>(nodes_.size());
  nodes_.push_back(node);
  terms_.insert(terms_.end(), terms.begin(), terms.end());
  by_hash_.emplace(hash, latest_);
  return latest_;
}

void Expressions::check_reduction(int expression) {
  if (expression == Symbol::kUnknown) return;
  if (!is_input(expression) && std::exchange(nodes_[expression - inputs_].is_checked, true)) return;
  InputSet found{std::vector<bool>(inputs_)};
  count_inputs(expression, found);
  require(found.has_unknowns || std::ranges::count(found.is_present, true) == inputs_,
          goal_.entry.collective == Collective::barrier ? "leaves before all have entered"
                                                        : "does not hold each input exactly once");
  require(!is_input(expression) && nodes_[expression - inputs_].is_last,
          "leaves a result unscaled");
  const Node& last = nodes_[expression - inputs_];
  require(last.roundings <= goal_.most_roundings, "rounds an input too often");
  require(last.counts_inputs || goal_.hierarchy.levels == 0 || inputs_ == 1,
          "does not count inputs");
  check_partial_results(last);
  check_order(expression);
}

std::uint64_t Expressions::rounding_of(int expression) const {
  return expression < inputs_ ? mix(0, expression) : nodes_[expression - inputs_].rounding;
}

Tree Expressions::tree_of(int expression) const {
  if (is_input(expression)) return {expression};
  const Node& node = nodes_[expression - inputs_];
  Tree tree{.is_last = node.is_last};
  for (const int term : terms_of(node)) {
    tree.terms.push_back(tree_of(term));
    if (node.counts_inputs) tree.inputs.push_back(inputs_of(term));
  }
  return tree;
}

bool Expressions::matches(int expression, std::span<const int> terms, bool is_last,
                          bool counts_inputs) const {
  if (expression < inputs_) return false;
  const Node& node = nodes_[expression - inputs_];
  return node.is_last == is_last && node.counts_inputs == counts_inputs &&
         std::ranges::equal(terms_of(node), terms);
}

int Expressions::inputs_of(int expression) const {
  return expression < 0 ? 0 : is_input(expression) ? 1 : nodes_[expression - inputs_].inputs;
}

void Expressions::count_inputs(int expression, InputSet& found) const {
  if (expression == Symbol::kUnknown) {
    found.has_unknowns = true;
  } else if (is_input(expression)) {
    require(!found.is_present[expression], "does not hold each input exactly once");
    found.is_present[expression] = true;
  } else {
    for (const int term : terms_of(nodes_[expression - inputs_])) count_inputs(term, found);
  }
}

// A partial result is stored as its combine counts inputs or not, and must be read in the same way.
void Expressions::check_partial_results(const Node& node) const {
  for (const int term : terms_of(node)) {
    if (term < inputs_) continue;
    const Node& partial = nodes_[term - inputs_];
    require(!partial.is_last, "scales a partial result");
    require(partial.counts_inputs == node.counts_inputs, "counts inputs only in some combines");
    check_partial_results(partial);
  }
}

// The ordered result is one combine of all inputs. A hierarchical one has a combine of each host's.
void Expressions::check_order(int expression) const {
  const Node& node = nodes_[expression - inputs_];
  const std::span<const int> terms = terms_of(node);
  for (int index = 0; index < node.term_count; ++index) {
    const int term = terms[index];
    if (term == Symbol::kUnknown) continue;
    if (goal_.entry.order == Order::by_rank) {
      require(node.term_count == inputs_ && term == index, "does not hold the ordered result");
    } else if (!is_input(term)) {
      check_order(term);
    } else if (goal_.entry.algorithm == Algorithm::hierarchical) {
      const std::vector<int>& local_ranks = goal_.hosts->local_ranks(term);
      const auto is_in_place = [](int held, int due) {
        return held == due || held == Symbol::kUnknown;
      };
      require(local_ranks.size() == 1 || std::ranges::equal(terms, local_ranks, is_in_place),
              "does not reduce each host's inputs at once and in rank order");
    }
  }
}

}  // namespace gloo_rocm
