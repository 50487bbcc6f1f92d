#include "tests/plan/checker.h"

#include <algorithm>
#include <map>
#include <set>
#include <stdexcept>
#include <utility>

#include "support/text.h"

namespace gloo_rocm {
namespace {

class Fault : public std::runtime_error {
 public:
  using std::runtime_error::runtime_error;
};

// A block's contents. An expression below the group's size is that rank's input; any other is a
// combination, and equal trees have equal numbers.
struct Symbol {
  int block = 0;
  int expression = -1;  // Nothing has been written.
};
using Symbols = std::vector<Symbol>;
using Place = std::pair<Area, int>;

class Simulation {
 public:
  Simulation(const std::vector<Plan>& plans, bool is_in_place)
      : plans_(plans), shape_(plans[0].shape), is_in_place_(is_in_place), memory_(plans.size()) {
    for (rank_ = 0; rank_ < size_; ++rank_) {
      const Plan& plan = plans[rank_];
      require(plan.shape.blocks == shape_.blocks && plan.shape.width == shape_.width,
              "has another shape than rank 0");
      require(!plan.rounds.empty(), "has no round");
      int last = -1;
      for (const Round& round : plan.rounds) {
        require(std::exchange(last, round.number) < round.number, "has rounds out of order");
        rounds_[round.number][rank_] = &round;
      }
      for (int block = 0; block < shape_.blocks; ++block) {
        memory_[rank_][places_of(input({block}))[0]] = {block, rank_};
      }
    }
  }

  void run(Goal goal) {
    for (const auto& [number, rounds] : rounds_) {
      when_ = concat(" in round ", number);
      for (const auto& [rank, round] : rounds) send(rank_ = rank, *round);
      for (const auto& [rank, round] : rounds) receive(rank_ = rank, *round);
      for (const auto& [rank, round] : rounds) combine(rank_ = rank, *round);
      if (!mail_.empty()) rank_ = mail_.begin()->first.first;
      require(mail_.empty(), "sends what nobody receives");
    }
    when_ = " at the end";
    for (int block = 0; block < shape_.blocks; ++block) check_result(block, goal);
  }

 private:
  void require(bool holds, const char* fault) const {
    if (!holds)
      throw Fault(concat("rank ", rank_, " ", fault, when_, is_in_place_ ? ", in place" : ""));
  }

  std::vector<Place> places_of(const Operand& operand) const {
    const bool is_scratch = operand.area == Area::scratch;
    const auto [first, count] = operand.blocks;
    require(first >= 0 && count >= 1 && first + count <= shape_.blocks, "names a missing block");
    require(operand.copies == 1 || (is_scratch && shape_.blocks == 1), "misuses copies");
    require(!is_scratch || (operand.slot >= 0 && operand.slot + operand.width() <= shape_.width),
            "uses more scratch than the plan's width");
    const Area area = is_in_place_ && !is_scratch ? Area::output : operand.area;
    std::vector<Place> places;
    for (int i = 0; i < operand.width(); ++i) {
      places.emplace_back(area, (is_scratch ? operand.slot : first) + i);
    }
    return places;
  }

  // Blocks differ in length, so an operand may only hold the blocks that it says it does.
  void require_blocks(const Operand& operand, const Symbols& symbols) const {
    require(std::ssize(symbols) == operand.width(), "mixes operands of different widths");
    for (int i = 0; i < operand.width(); ++i) {
      require(symbols[i].block == operand.blocks.first + i % operand.blocks.count,
              "mixes up blocks");
    }
  }

  Symbols read(const Operand& operand) {
    Symbols symbols;
    for (const Place& place : places_of(operand)) {
      symbols.push_back(memory_[rank_][place]);
      require(symbols.back().expression >= 0, "reads what was never written");
    }
    require_blocks(operand, symbols);
    return symbols;
  }

  void write(const Operand& operand, const Symbols& symbols) {
    require(operand.area != Area::input, "writes its input");
    require_blocks(operand, symbols);
    const std::vector<Place> places = places_of(operand);
    for (std::size_t i = 0; i < places.size(); ++i) memory_[rank_][places[i]] = symbols[i];
  }

  void send(int rank, const Round& round) {
    int width = 0;
    for (const auto& [peers, source] : round.sends) {
      width += source.width();
      for (const int peer : peers) {
        require(peer >= 0 && peer < size_ && peer != rank, "sends to no other rank");
        require(mail_.emplace(std::pair(rank, peer), read(source)).second, "sends twice to a peer");
      }
    }
    require(width <= shape_.width, "sends more than the plan's width");
  }

  void receive(int rank, const Round& round) {
    std::set<Place> busy;
    for (const Send& send : round.sends) {
      for (const Place& place : places_of(send.source)) busy.insert(place);
    }
    int width = 0;
    for (const auto& [peer, target, borrows] : round.receives) {
      width += target.width();
      const auto letter = mail_.extract({peer, rank});
      require(!letter.empty(), "receives what nobody sends");
      require(!borrows || target.area == Area::scratch, "borrows outside scratch");
      for (const Place& place : places_of(target)) {
        require(busy.insert(place).second, "receives into what another transfer uses");
      }
      write(target, letter.mapped());
    }
    require(width <= shape_.width, "receives more than the plan's width");
  }

  void combine(int rank, const Round& round) {
    std::map<Place, int> loans;  // The slot at which each borrowed place's loan starts.
    for (const Receive& receive : round.receives) {
      if (!receive.borrows) continue;
      for (const Place& place : places_of(receive.target)) loans[place] = receive.target.slot;
    }
    for (const auto& [target, sources] : round.combines) {
      require(!sources.empty(), "combines nothing");
      std::vector<std::vector<int>> terms(target.width());
      Symbols result;
      for (const Operand& source : sources) {
        for (const Place& place : places_of(source)) {
          require(!loans.contains(place) || loans[place] == source.slot, "reads part of a loan");
        }
        result = read(source);
        require_blocks(target, result);
        for (int i = 0; i < target.width(); ++i) terms[i].push_back(result[i].expression);
      }
      for (const Place& place : places_of(target)) require(!loans.contains(place), "writes a loan");
      for (int i = 0; i < target.width(); ++i) result[i].expression = number_of(terms[i]);
      write(target, result);
    }
    for (const auto& [place, slot] : loans) memory_[rank].erase(place);
  }

  int number_of(const std::vector<int>& terms) {
    if (terms.size() == 1) return terms[0];
    const auto [entry, is_new] = numbers_.emplace(terms, size_ + static_cast<int>(trees_.size()));
    if (is_new) trees_.push_back(&entry->first);
    return entry->second;
  }

  void count_inputs(int expression, std::vector<int>& counts) const {
    if (expression < size_) {
      ++counts[expression];
      return;
    }
    for (const int term : *trees_[expression - size_]) count_inputs(term, counts);
  }

  void check_result(int block, Goal goal) {
    rank_ = 0;
    const int result = read(output({block}))[0].expression;
    std::vector<int> counts(size_);
    count_inputs(result, counts);
    if (goal.collective == Collective::broadcast) {
      require(result == goal.root, "does not hold the root's input");
    } else {
      require(counts == std::vector(size_, 1), "does not hold each input exactly once");
    }
    if (goal.is_ordered && result >= size_) {
      const std::vector<int>& terms = *trees_[result - size_];
      require(std::ssize(terms) == size_ && std::is_sorted(terms.begin(), terms.end()),
              "does not hold the ordered result");
    }
    for (rank_ = 1; rank_ < size_; ++rank_) {
      require(read(output({block}))[0].expression == result, "holds another result than rank 0");
    }
  }

  const std::vector<Plan>& plans_;
  const int size_ = static_cast<int>(plans_.size());
  const Shape shape_;
  const bool is_in_place_;

  std::map<int, std::map<int, const Round*>> rounds_;  // By number, then by rank.
  std::vector<std::map<Place, Symbol>> memory_;
  std::map<std::pair<int, int>, Symbols> mail_;  // By sender and receiver.
  std::map<std::vector<int>, int> numbers_;
  std::vector<const std::vector<int>*> trees_;
  int rank_ = 0;
  std::string when_;
};

}  // namespace

std::string find_fault(const std::vector<Plan>& plans, Goal goal) {
  try {
    Simulation(plans, false).run(goal);
    Simulation(plans, true).run(goal);
    return "";
  } catch (const Fault& fault) {
    return fault.what();
  }
}

}  // namespace gloo_rocm
