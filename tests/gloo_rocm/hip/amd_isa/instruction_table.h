// The table from mnemonics to what they do, and the adapters that turn a plain function into a row.
// Each family of instructions has its rows in a file of its own. The meanings are those of AMD's
// instruction set references for CDNA and RDNA.
#pragma once

#include <cstddef>
#include <map>
#include <string>
#include <string_view>
#include <type_traits>
#include <utility>

#include "tests/gloo_rocm/hip/amd_isa/instruction.h"
#include "tests/gloo_rocm/hip/amd_isa/values.h"
#include "tests/gloo_rocm/hip/amd_isa/wave.h"

namespace gloo_rocm::amd_isa {

class InstructionTable {
 public:
  struct Row {
    Semantics semantics;
    bool ignores_operands = false;
  };

  /// Generations name the same instruction differently, so `mnemonics` is a list with spaces. A
  /// mnemonic has no suffix for its encoding, such as "_e32". Each "*" stands for `type`.
  void add(std::string_view mnemonics, const Semantics& semantics);
  void add(std::string_view mnemonics, std::string_view type, const Semantics& semantics);

  /// For instructions whose operands are not parsed.
  void add_without_operands(std::string_view mnemonics, const Semantics& semantics);

  /// For instructions that affect only what is not modelled. Their operands are not parsed.
  void add_without_effect(std::string_view mnemonics);

  /// Null if the mnemonic is unknown.
  const Row* find(const std::string& mnemonic) const;

 private:
  void insert(std::string_view mnemonics, std::string_view type, const Row& row);

  std::map<std::string, Row> rows_;
};

const InstructionTable& instruction_table();

void add_control_instructions(InstructionTable& table);
void add_scalar_instructions(InstructionTable& table);
void add_integer_instructions(InstructionTable& table);
void add_float_instructions(InstructionTable& table);
void add_comparison_instructions(InstructionTable& table);
void add_memory_instructions(InstructionTable& table);

void require_operands(const Instruction& instruction, std::size_t count);

template <class Result, class... Sources, std::size_t... index>
void compute_once(Wave& wave, const Instruction& instruction, Result (*compute)(Sources...),
                  std::index_sequence<index...> /*indices*/) {
  require_operands(instruction, 1 + sizeof...(Sources));
  wave.write_scalar(instruction[0], compute(wave.read_scalar<Sources>(instruction[1 + index])...));
}

/// The instruction "destination, sources...", computed once for the wave. SCC is left alone.
template <class Result, class... Sources>
Semantics scalar(Result (*compute)(Sources...)) {
  return [compute](Wave& wave, const Instruction& instruction) {
    compute_once(wave, instruction, compute, std::index_sequence_for<Sources...>());
  };
}

template <class Result, class... Sources, std::size_t... index>
void compute_per_lane(Wave& wave, const Instruction& instruction, Result (*compute)(Sources...),
                      std::index_sequence<index...> /*indices*/) {
  require_operands(instruction, 1 + sizeof...(Sources));
  const LaneBits sources[] = {wave.read<Sources>(instruction[1 + index]).bits...};
  Lanes<Result> results;
  wave.for_active_lanes(
      [&](int lane) { results.set(lane, compute(from_bits<Sources>(sources[index][lane])...)); });
  wave.write(instruction[0], results);
}

/// The instruction "destination, sources...", computed for each active lane.
template <class Result, class... Sources>
Semantics per_lane(Result (*compute)(Sources...)) {
  return [compute](Wave& wave, const Instruction& instruction) {
    compute_per_lane(wave, instruction, compute, std::index_sequence_for<Sources...>());
  };
}

/// Reads the half of a packed source that bit `source` of `selects` chooses.
template <class T>
Lanes<T> read_half(Wave& wave, const Instruction& instruction, int source, unsigned selects,
                   unsigned negations) {
  using Pair = std::conditional_t<sizeof(T) == 2, U32, U64>;
  const Operand& operand = instruction[1 + source];
  const bool is_upper = (selects >> source & 1) != 0;
  const bool is_plain =
      operand.registers > 0 || (operand.kind == Operand::Kind::integer && operand.integer >= 0 &&
                                (sizeof(T) == 2 || operand.integer == 0));
  if (is_upper && !is_plain) throw Fault("the upper half of this constant is not modelled");
  Lanes<T> half{is_upper ? wave.read<Pair>(operand).bits : wave.read<T>(operand).bits};
  const U64 sign = U64{negations >> source & 1} << (8 * sizeof(T) - 1);
  for (U64& bits : half.bits) bits = (is_upper ? bits >> 8 * sizeof(T) : bits) ^ sign;
  return half;
}

template <class T>
void write_halves(Wave& wave, const Operand& destination, const Lanes<T>& low,
                  const Lanes<T>& high) {
  Lanes<std::conditional_t<sizeof(T) == 2, U32, U64>> pairs;
  for (int lane = 0; lane < kMaxLanes; ++lane)
    pairs.bits[lane] = to_bits(low[lane]) | to_bits(high[lane]) << 8 * sizeof(T);
  wave.write(destination, pairs);
}

/// The instruction "destination, a, b", in which each lane of each operand holds two values.
template <class T>
Semantics packed(T (*compute)(T, T)) {
  return [compute](Wave& wave, const Instruction& instruction) {
    require_operands(instruction, 3);
    const auto compute_half = [&](unsigned selects, unsigned negations) {
      const Lanes<T> a = read_half<T>(wave, instruction, 0, selects, negations);
      const Lanes<T> b = read_half<T>(wave, instruction, 1, selects, negations);
      Lanes<T> results;
      wave.for_active_lanes([&](int lane) { results.set(lane, compute(a[lane], b[lane])); });
      return results;
    };
    write_halves(wave, instruction[0], compute_half(instruction.op_sel, instruction.neg_lo),
                 compute_half(instruction.op_sel_hi, instruction.neg_hi));
  };
}

}  // namespace gloo_rocm::amd_isa
