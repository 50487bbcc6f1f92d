#include "tests/gloo_rocm/plan/rules.h"

#include <cstdlib>
#include <utility>

namespace gloo_rocm {

Rules::Rules(const Contract& contract)
    : contract_(contract),
      uses_(2 * contract.shape.blocks + contract.shape.width),
      sent_to_(contract.goal.size),
      received_from_(contract.goal.size) {}

void Rules::check_outline(const Plan& plan) const {
  const Goal& goal = contract_.goal;
  const Shape& shape = contract_.shape;
  require(plan.shape == shape, "has another shape than the first rank");
  require(shape.blocks >= 1 && shape.width >= 1, "has an empty shape");
  require(!has_shares(goal.entry.collective) || goal.is_local || shape.blocks == goal.size,
          "has not one block per share");
  require(!plan.rounds.empty(), "has no round");
  int last = -1;
  for (const Round& round : plan.rounds) {
    require(std::exchange(last, round.number) < round.number, "has rounds out of order");
    require(!round.sends.empty() || !round.receives.empty() || !round.combines.empty(),
            "has an empty round");
  }
}

void Rules::check(int rank, const Round& round) {
  rank_ = rank;
  inputs_ = contract_.inputs(rank);
  outputs_ = contract_.outputs(rank);
  ++stamp_;
  check_sends(round);
  check_receives(round);
  for (const Combine& combine : round.combines) check_combine(combine);
}

void Rules::check_sends(const Round& round) {
  int width = 0;
  for (const auto& [peers, source] : round.sends) {
    check_operand(source);
    require(!peers.empty(), "sends to nobody");
    for (const int peer : peers) check_peer(peer, sent_to_);
    std::fill_n(uses_.begin() + place_of(source), source.width(), Use{stamp_});
    width += source.width();
  }
  require(width <= contract_.shape.width, "sends more than the plan's width");
}

void Rules::check_receives(const Round& round) {
  int width = 0;
  for (const Receive& receive : round.receives) {
    const Operand& target = receive.target;
    check_operand(target);
    check_peer(receive.peer, received_from_);
    require(target.area != Area::input, "writes its input");
    require(!receive.borrows || target.area == Area::scratch, "borrows outside scratch");
    for (Use& use : std::span(uses_).subspan(place_of(target), target.width())) {
      require(use.stamp != stamp_, "receives into what another transfer uses");
      use = {stamp_, receive.borrows ? &receive : nullptr};
    }
    width += target.width();
  }
  require(width <= contract_.shape.width, "receives more than the plan's width");
}

void Rules::check_combine(const Combine& combine) const {
  const int width = combine.target.width();
  check_operand(combine.target);
  require(combine.target.area != Area::input, "writes its input");
  require(!combine.sources.empty(), "combines nothing");
  const int target = place_of(combine.target);
  for (int i = 0; i < width; ++i) require(loan_at(target + i) == nullptr, "writes a loan");
  for (const Operand& source : combine.sources) {
    check_operand(source);
    require(source.width() == width, "combines operands of different widths");
    const int place = place_of(source);
    require(place == target || std::abs(place - target) >= width, "overwrites part of a source");
    for (int i = 0; i < width; ++i) {
      const Receive* loan = loan_at(place + i);
      require(!loan || (loan->target.slot == source.slot && loan->target.width() == width),
              "reads part of a loan");
    }
  }
}

void Rules::check_operand(const Operand& operand) const {
  const auto lies_in = [&operand](Blocks range) {
    return operand.blocks.first >= range.first &&
           operand.blocks.first + operand.width() <= range.first + range.count;
  };
  const AlgorithmEntry& entry = contract_.goal.entry;
  const Shape& shape = contract_.shape;
  require(operand.width() >= 1, "names no block");
  if (operand.is_bundle) {
    require(operand.area == Area::scratch, "has a bundle outside scratch");
    require(shape.blocks == 1 || entry.needs_equal_shares || shape.has_equal_blocks,
            "bundles blocks that may differ in size");
  } else {
    require(lies_in({0, shape.blocks}), "names a missing block");
    require(operand.width() == 1 || !has_shares(entry.collective), "takes shares to be adjacent");
    require(operand.width() == 1 || !shape.has_equal_blocks,
            "takes overlapping blocks to be adjacent");
  }
  switch (operand.area) {
    case Area::input: return require(lies_in(inputs_), "touches input that it does not have");
    case Area::output: return require(lies_in(outputs_), "touches output that it does not have");
    case Area::scratch:
      return require(operand.slot >= 0 && operand.slot + operand.width() <= shape.width,
                     "uses more scratch than the plan's width");
  }
}

void Rules::check_peer(int peer, std::vector<int>& stamps) const {
  require(peer >= 0 && peer < contract_.goal.size && peer != rank_, "names no other rank");
  require(std::exchange(stamps[peer], stamp_) != stamp_, "has two transfers one way with a peer");
}

// Input, output and scratch in one row. In place, the input is the output.
int Rules::place_of(const Operand& operand) const {
  const int blocks = contract_.shape.blocks;
  if (operand.area == Area::scratch) return 2 * blocks + operand.slot;
  const bool is_output = operand.area == Area::output || contract_.goal.is_in_place(rank_);
  return (is_output ? blocks : 0) + operand.blocks.first;
}

const Receive* Rules::loan_at(int place) const {
  return uses_[place].stamp == stamp_ ? uses_[place].loan : nullptr;
}

}  // namespace gloo_rocm
