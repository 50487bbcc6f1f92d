#include "tests/plan/expressions.h"

#include <algorithm>
#include <utility>

namespace gloo_rocm {
namespace {

std::uint64_t stir(std::uint64_t hash, std::uint64_t value) {
  hash = (hash + value + 1) * 0x9e3779b97f4a7c15;
  return hash ^ (hash >> 29);
}

}  // namespace

int Expressions::combine(std::span<const int> terms, bool scales) {
  if (terms.size() == 1 && !scales) return terms[0];
  if (matches(latest_, terms, scales)) return latest_;
  std::uint64_t hash = 0;
  for (const int term : terms) hash = stir(hash, term);
  for (auto [entry, end] = by_hash_.equal_range(hash); entry != end; ++entry) {
    if (matches(entry->second, terms, scales)) return latest_ = entry->second;
  }

  std::uint64_t rounding = scales ? 1 : 0;
  if (terms.size() == 2) {
    rounding = stir(rounding, stir(0, rounding_of(terms[0])) + stir(0, rounding_of(terms[1])));
  } else {
    for (const int term : terms) rounding = stir(rounding, rounding_of(term));
  }
  latest_ = inputs_ + static_cast<int>(nodes_.size());
  nodes_.push_back(
      {static_cast<int>(terms_.size()), static_cast<int>(terms.size()), scales, rounding});
  terms_.insert(terms_.end(), terms.begin(), terms.end());
  by_hash_.emplace(hash, latest_);
  return latest_;
}

void Expressions::check_reduction(int expression) {
  if (expression == Symbol::kUnknown) return;
  if (!is_input(expression) && std::exchange(nodes_[expression - inputs_].is_checked, true)) return;
  Census census{std::vector<bool>(inputs_)};
  count_inputs(expression, /*is_scaled=*/false, census);
  require(census.has_unknowns || std::ranges::count(census.is_present, true) == inputs_,
          goal_.recipe.collective == Collective::barrier ? "leaves before all have entered"
                                                         : "does not hold each input exactly once");
  require(goal_.recipe.order == Order::any || !census.has_unscaled, "leaves an input unscaled");
  check_scaling(expression);
}

std::uint64_t Expressions::rounding_of(int expression) const {
  return expression < inputs_ ? stir(0, expression) : nodes_[expression - inputs_].rounding;
}

bool Expressions::matches(int expression, std::span<const int> terms, bool scales) const {
  if (expression < inputs_) return false;
  const Node& node = nodes_[expression - inputs_];
  return node.scales == scales && std::ranges::equal(terms_of(node), terms);
}

void Expressions::count_inputs(int expression, bool is_scaled, Census& census) const {
  if (expression == Symbol::kUnknown) {
    census.has_unknowns = true;
  } else if (is_input(expression)) {
    require(!census.is_present[expression], "does not hold each input exactly once");
    census.is_present[expression] = true;
    census.has_unscaled |= !is_scaled;
  } else {
    const Node& node = nodes_[expression - inputs_];
    for (const int term : terms_of(node)) count_inputs(term, node.scales, census);
  }
}

// A combine that scales has raw inputs only: those of all ranks, or of one host, in rank order.
void Expressions::check_scaling(int expression) const {
  if (expression < inputs_) return;
  const Node& node = nodes_[expression - inputs_];
  const std::span<const int> terms = terms_of(node);
  if (!node.scales) {
    for (const int term : terms) check_scaling(term);
    return;
  }
  for (int index = 0; index < node.term_count; ++index) {
    const int term = terms[index];
    if (term == Symbol::kUnknown) continue;
    require(is_input(term), "scales a partial result");
    if (goal_.recipe.order == Order::by_rank) {
      require(node.term_count == inputs_ && term == index, "does not hold the ordered result");
    } else if (goal_.recipe.order == Order::by_host) {
      const std::vector<int>& housemates = goal_.hosts->housemates(term);
      const int first_known = *std::ranges::find_if(terms, [](int other) { return other >= 0; });
      require(housemates.size() == terms.size() && housemates[index] == term &&
                  &housemates == &goal_.hosts->housemates(first_known),
              "does not reduce each host's inputs at once and in rank order");
    }
  }
}

}  // namespace gloo_rocm
