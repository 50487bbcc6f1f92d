#include "tests/gloo_rocm/hip/amd_isa/instruction_table.h"

#include "support/parse.h"

namespace gloo_rocm::amd_isa {

void InstructionTable::add(std::string_view mnemonics, const Semantics& semantics) {
  insert(mnemonics, "", {semantics});
}

void InstructionTable::add(std::string_view mnemonics, std::string_view type,
                           const Semantics& semantics) {
  insert(mnemonics, type, {semantics});
}

void InstructionTable::add_without_operands(std::string_view mnemonics,
                                            const Semantics& semantics) {
  insert(mnemonics, "", {semantics, true});
}

void InstructionTable::add_without_effect(std::string_view mnemonics) {
  add_without_operands(mnemonics, [](Wave& /*wave*/, const Instruction& /*instruction*/) {});
}

void InstructionTable::insert(std::string_view mnemonics, std::string_view type, const Row& row) {
  for (const std::string_view pattern : split(mnemonics, " ")) {
    const std::size_t star = pattern.find('*');
    const std::string mnemonic =
        star == pattern.npos ? concat(pattern)
                             : concat(pattern.substr(0, star), type, pattern.substr(star + 1));
    if (!rows_.emplace(mnemonic, row).second) throw Fault("the table has two rows for ", mnemonic);
  }
}

const InstructionTable::Row* InstructionTable::find(const std::string& mnemonic) const {
  const auto found = rows_.find(mnemonic);
  return found == rows_.end() ? nullptr : &found->second;
}

const InstructionTable& instruction_table() {
  static const InstructionTable kTable = [] {
    InstructionTable table;
    add_control_instructions(table);
    add_scalar_instructions(table);
    add_integer_instructions(table);
    add_float_instructions(table);
    add_comparison_instructions(table);
    add_memory_instructions(table);
    return table;
  }();
  return kTable;
}

void require_operands(const Instruction& instruction, std::size_t count) {
  if (instruction.operands.size() != count) throw Fault("expected ", count, " operands");
}

}  // namespace gloo_rocm::amd_isa
