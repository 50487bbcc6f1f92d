#include "tests/gloo_rocm/plan/checker.h"

#include <algorithm>
#include <optional>
#include <stdexcept>
#include <utility>

#include "support/text.h"
#include "tests/gloo_rocm/plan/rules.h"

namespace gloo_rocm {
namespace {

// One rank's blocks and slots. Its operands have passed the Rules.
class Memory {
 public:
  Memory(const Contract& contract, int rank, int slots) : contract_(contract) {
    const Blocks inputs = contract.inputs(rank);
    const Blocks outputs = contract.outputs(rank);
    // In place, the side with fewer blocks lies within the other.
    const bool is_in_place = contract.goal.is_in_place(rank);
    input_ = slots - (is_in_place && outputs.count > inputs.count ? outputs : inputs).first;
    output_ = is_in_place && inputs.count > 0 ? input_ : slots + inputs.count - outputs.first;
    symbols_.resize(slots + (is_in_place ? std::max(inputs.count, outputs.count)
                                         : inputs.count + outputs.count));
    for (int block = inputs.first; block < inputs.first + inputs.count; ++block) {
      symbols_[input_ + block] = contract.given(rank, block);
    }
    if (contract.has_uneven_shares()) layout_ = contract.layout(rank);
  }

  std::span<Symbol> at(const Operand& operand) {
    const int start = operand.area == Area::scratch ? operand.slot
                      : operand.area == Area::input ? input_ + operand.blocks.first
                                                    : output_ + operand.blocks.first;
    return std::span(symbols_).subspan(start, operand.width());
  }

  std::span<const Symbol> read(const Operand& operand) {
    const std::span<const Symbol> symbols = at(operand);
    for (const Symbol& symbol : symbols) {
      require(symbol.expression != Symbol::kUnwritten, "reads what was never written");
    }
    check_size(operand);
    return symbols;
  }

  // An operand's size comes from the blocks that it names, and must be that of what it holds.
  void check_size(const Operand& operand) {
    if (operand.is_bundle || contract_.goal.entry.needs_equal_shares) return;
    int block = operand.blocks.first;
    for (const Symbol& symbol : at(operand)) {
      const int named = block++;
      if (symbol.block == Symbol::kUnknown) continue;
      if (layout_) {
        require(layout_->share_of(operand).bytes == contract_.bytes_of(symbol),
                "takes a share to have another's size");
      } else {
        require(symbol.block == named, "mixes up blocks");
      }
    }
  }

 private:
  const Contract& contract_;
  std::vector<Symbol> symbols_;
  int input_;  // Where block 0 is, or would be.
  int output_;
  std::optional<Layout> layout_;
};

class Simulation {
 public:
  Simulation(const Plans& plans, const Goal& goal)
      : plans_(plans), contract_(goal, plans.begin()->second.shape) {}

  std::string run() {
    try {
      Rules rules(contract_);
      for (const auto& [rank, plan] : plans_) admit(rank_ = rank, plan, rules);
      for (const auto& [number, turns] : rounds_) {
        round_ = number;
        for (const auto& [rank, round] : turns) send(rank_ = rank, *round);
        for (const auto& [rank, round] : turns) receive(rank_ = rank, *round);
        if (undelivered_ > 0) report_unreceived();
        for (const auto& [rank, round] : turns) combine(rank_ = rank, *round);
      }
      round_.reset();
      for (const auto& [rank, plan] : plans_) check_outputs(rank_ = rank);
      return "";
    } catch (const Fault& fault) {
      return concat("rank ", rank_, " ", fault.what(), round_ ? concat(" in round ", *round_) : "");
    }
  }

  // After run().
  Tree first_result() {
    const int rank = contract_.goal.root;
    return expressions_.tree_of(
        memories_[rank]->at(output({contract_.outputs(rank).first}))[0].expression);
  }

 private:
  struct Transfer {
    int sender;
    std::span<const Symbol> symbols;  // The Rules keep them intact until the round's combines.
  };

  void admit(int rank, const Plan& plan, Rules& rules) {
    rules.check_outline(plan);
    int slots = 0;
    const auto make_room = [&slots](const Operand& operand) {
      if (operand.area == Area::scratch) slots = std::max(slots, operand.slot + operand.width());
    };
    for (const Round& round : plan.rounds) {
      round_ = round.number;
      rules.check(rank, round);
      rounds_[round.number].emplace_back(rank, &round);
      for (const Send& send : round.sends) make_room(send.source);
      for (const Receive& receive : round.receives) make_room(receive.target);
      for (const Combine& combine : round.combines) {
        make_room(combine.target);
        std::ranges::for_each(combine.sources, make_room);
      }
    }
    round_.reset();
    memories_[rank].emplace(contract_, rank, slots);
  }

  void send(int rank, const Round& round) {
    for (const auto& [peers, source] : round.sends) {
      const std::span<const Symbol> symbols = memories_[rank]->read(source);
      for (const int peer : peers) {
        if (!memories_[peer]) continue;
        inboxes_[peer].push_back({rank, symbols});
        ++undelivered_;
      }
    }
  }

  void receive(int rank, const Round& round) {
    Memory& memory = *memories_[rank];
    std::vector<Transfer>& inbox = inboxes_[rank];
    for (const auto& [sender, symbols] : inbox) arrived_[sender] = symbols;
    for (const auto& [peer, target, borrows] : round.receives) {
      if (!memories_[peer]) {
        std::ranges::fill(memory.at(target), Symbol{Symbol::kUnknown, Symbol::kUnknown});
        continue;
      }
      const std::span<const Symbol> symbols = std::exchange(arrived_[peer], {});
      require(!symbols.empty(), "receives what nobody sends");
      require(std::ssize(symbols) == target.width(), "receives another width than is sent");
      std::ranges::copy(symbols, memory.at(target).begin());
      memory.check_size(target);
      --undelivered_;
    }
    std::erase_if(inbox, [this](const Transfer& transfer) {
      return std::exchange(arrived_[transfer.sender], {}).empty();
    });
  }

  void report_unreceived() {
    rank_ = std::ranges::find_if_not(inboxes_, std::ranges::empty)->front().sender;
    throw Fault("sends what nobody receives");
  }

  void combine(int rank, const Round& round) {
    Memory& memory = *memories_[rank];
    for (const Combine& combine : round.combines) {
      const auto& [target, sources, is_last, inputs] = combine;
      sources_.clear();
      for (const Operand& source : sources) sources_.push_back(memory.read(source).data());
      terms_.resize(sources.size());
      const std::span<Symbol> results = memory.at(target);
      for (std::size_t i = 0; i < results.size(); ++i) results[i] = combine_at(i, combine);
      memory.check_size(target);
    }
    for (const Receive& receive : round.receives) {
      if (receive.borrows) std::ranges::fill(memory.at(receive.target), Symbol{});
    }
  }

  Symbol combine_at(std::size_t offset, const Combine& combine) {
    int block = Symbol::kUnknown;
    for (std::size_t i = 0; i < sources_.size(); ++i) {
      const Symbol& symbol = sources_[i][offset];
      terms_[i] = symbol.expression;
      if (symbol.block == Symbol::kUnknown) continue;
      require(block == Symbol::kUnknown || block == symbol.block, "mixes up blocks");
      block = symbol.block;
    }
    const Collective collective = contract_.goal.entry.collective;
    require((terms_.size() == 1 && !combine.is_last) || has_operator(collective) ||
                collective == Collective::barrier,
            "reduces without an operator");
    return {block, expressions_.combine(terms_, combine.is_last, combine.inputs)};
  }

  void check_outputs(int rank) {
    const Blocks outputs = contract_.outputs(rank);
    for (int block = outputs.first; block < outputs.first + outputs.count; ++block) {
      const Symbol held = memories_[rank]->at(output({block}))[0];
      const Symbol due = contract_.due(rank, block);
      require(held.expression != Symbol::kUnwritten, "leaves an output unwritten");
      if (held.block == Symbol::kUnknown) continue;
      require(held.block == due.block, "ends with the wrong block");
      if (due.expression == Symbol::kReduction) {
        check_result(held);
      } else {
        require(held == due, "ends with the wrong rank's input");
      }
    }
  }

  void check_result(Symbol held) {
    expressions_.check_reduction(held.expression);
    if (std::ssize(plans_) < contract_.goal.size) return;
    int& agreed = results_[held.block];
    if (agreed == Symbol::kUnwritten) agreed = held.expression;
    require(held.expression == agreed, "holds another result than the first rank");
    // The cut into blocks differs between transports and devices. That into shares does not.
    if (contract_.shape.is_order_per_block || has_shares(contract_.goal.entry.collective)) return;
    require(expressions_.rounding_of(agreed) == expressions_.rounding_of(results_[0]),
            "rounds blocks differently, which its shape does not say");
  }

  const Plans& plans_;
  const Contract contract_;
  const std::size_t size_ = contract_.goal.size;
  Expressions expressions_{contract_};

  std::map<int, std::vector<std::pair<int, const Round*>>> rounds_;  // By number.
  std::vector<std::optional<Memory>> memories_{size_};
  std::vector<std::vector<Transfer>> inboxes_{size_};
  std::vector<std::span<const Symbol>> arrived_{size_};  // For one rank, by sender.
  int undelivered_ = 0;
  std::vector<const Symbol*> sources_;
  std::vector<int> terms_;
  std::vector<int> results_ = std::vector(contract_.shape.blocks, Symbol::kUnwritten);

  int rank_ = 0;
  std::optional<int> round_;
};

}  // namespace

std::string find_fault(const Plans& plans, const Goal& goal) {
  return Simulation(plans, goal).run();
}

Tree reduction_of(const Plans& plans, const Goal& goal) {
  Simulation simulation(plans, goal);
  if (const std::string fault = simulation.run(); !fault.empty()) throw std::logic_error(fault);
  return simulation.first_result();
}

}  // namespace gloo_rocm
