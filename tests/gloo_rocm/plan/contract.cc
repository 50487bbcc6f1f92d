#include "tests/gloo_rocm/plan/contract.h"

#include <utility>

namespace gloo_rocm {

Blocks Contract::inputs(int rank) const {
  switch (goal.entry.collective) {
    case Collective::broadcast:
    case Collective::scatter: return {0, rank == goal.root ? shape.blocks : 0};
    case Collective::allgather:
    case Collective::gather: return {rank};
    default: return {0, shape.blocks};
  }
}

Blocks Contract::outputs(int rank) const {
  switch (goal.entry.collective) {
    case Collective::reduce:
    case Collective::gather: return {0, rank == goal.root ? shape.blocks : 0};
    case Collective::reduce_scatter:
    case Collective::scatter: return {rank};
    default: return {0, shape.blocks};
  }
}

Symbol Contract::given(int rank, int block) const {
  const bool folds = goal.is_local && goal.entry.collective == Collective::reduce_scatter;
  return folds ? Symbol{0, block} : Symbol{block, rank};
}

Symbol Contract::due(int rank, int block) const {
  switch (goal.entry.collective) {
    case Collective::broadcast:
    case Collective::scatter: return {block, goal.root};
    case Collective::allgather:
    case Collective::gather: return {block, block};
    case Collective::all_to_all: return goal.is_local ? Symbol{block, rank} : Symbol{rank, block};
    default: return {block, Symbol::kReduction};
  }
}

std::size_t Contract::bytes_of(Symbol symbol) const {
  if (goal.entry.collective != Collective::all_to_all || goal.is_local) return 1 + symbol.block;
  // A rank that is in place gets back as much as it gives.
  int from = symbol.expression;
  int to = symbol.block;
  if (from > to && (goal.is_in_place(from) || goal.is_in_place(to))) std::swap(from, to);
  return 1 + from * goal.size + to;
}

Layout Contract::layout(int rank) const {
  const auto side_of = [&](Blocks blocks, Symbol (Contract::*contents)(int, int) const) {
    const auto share = [&](int block) {
      return Extent{nullptr, bytes_of((this->*contents)(rank, block))};
    };
    if (blocks.count == 1) return Side{share(blocks.first)};
    Side side;
    for (int block = 0; block < blocks.count; ++block) side.table.push_back(share(block));
    return side;
  };
  return {side_of(inputs(rank), &Contract::given), side_of(outputs(rank), &Contract::due),
          /*has_shares=*/true};
}

}  // namespace gloo_rocm
