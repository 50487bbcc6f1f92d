#include "tests/gloo_rocm/hip/amd_isa/listing.h"

#include <algorithm>
#include <charconv>
#include <optional>
#include <utility>

#include "support/parse.h"
#include "tests/gloo_rocm/hip/amd_isa/instruction_table.h"

namespace gloo_rocm::amd_isa {
namespace {

using Kind = Operand::Kind;

constexpr std::pair<std::string_view, Operand> kNamedOperands[] = {
    {"vcc", kVcc},
    {"vcc_lo", {Kind::sgpr, kVcc.first_register, 1}},
    {"vcc_hi", {Kind::sgpr, kVcc.first_register + 1, 1}},
    {"exec", kExec},
    {"exec_lo", {Kind::sgpr, kExec.first_register, 1}},
    {"exec_hi", {Kind::sgpr, kExec.first_register + 1, 1}},
    {"ttmp7", {Kind::sgpr, kFirstTtmp + 7, 1}},
    {"ttmp9", {Kind::sgpr, kFirstTtmp + 9, 1}},
    {"null", {}},
    {"off", {}},
    {"0.5", {.kind = Kind::real, .real = 0.5}},
    {"1.0", {.kind = Kind::real, .real = 1}},
    {"2.0", {.kind = Kind::real, .real = 2}},
    {"4.0", {.kind = Kind::real, .real = 4}},
    {"src_shared_base", {.kind = Kind::integer, .integer = kLdsAperture}},
    {"hwreg(HW_REG_SH_MEM_BASES, 16, 16)", {.kind = Kind::integer, .integer = kTopOfLdsAperture}},
    {"sendmsg(MSG_DEALLOC_VGPRS)", {.kind = Kind::integer, .integer = kDeallocateVgprs}},
};

constexpr std::pair<std::string_view, Field> kSdwaFields[] = {
    {"BYTE_0", {0, 8}},  {"BYTE_1", {8, 8}},   {"BYTE_2", {16, 8}}, {"BYTE_3", {24, 8}},
    {"WORD_0", {0, 16}}, {"WORD_1", {16, 16}}, {"DWORD", {0, 32}},
};

// These modifiers choose the caches that an access uses. The last three of them are only hints.
constexpr std::string_view kCachePolicies[] = {"glc",   "dlc", "sc0", "sc1",
                                               "scope", "slc", "nt",  "th"};

bool remove_prefix(std::string_view& text, std::string_view prefix) {
  if (!text.starts_with(prefix)) return false;
  text.remove_prefix(prefix.size());
  return true;
}

bool remove_suffix(std::string_view& text, std::string_view suffix) {
  if (!text.ends_with(suffix)) return false;
  text.remove_suffix(suffix.size());
  return true;
}

// Like support's split(), but a separator inside brackets or parentheses does not count.
std::vector<std::string_view> split_outside_brackets(std::string_view text,
                                                     std::string_view separators) {
  std::vector<std::string_view> pieces;
  std::size_t start = 0;
  int depth = 0;
  for (std::size_t i = 0; i <= text.size(); ++i) {
    if (i == text.size() || (depth == 0 && separators.find(text[i]) != separators.npos)) {
      if (i > start) pieces.push_back(text.substr(start, i - start));
      start = i + 1;
    } else if (text[i] == '[' || text[i] == '(') {
      ++depth;
    } else if (text[i] == ']' || text[i] == ')') {
      --depth;
    }
  }
  return pieces;
}

std::optional<std::int64_t> to_number(std::string_view text) {
  const bool is_negative = remove_prefix(text, "-");
  const int base = remove_prefix(text, "0x") ? 16 : 10;
  std::uint64_t value = 0;
  const auto [end, error] = std::from_chars(text.data(), text.data() + text.size(), value, base);
  if (error != std::errc() || end != text.data() + text.size()) return std::nullopt;
  return static_cast<std::int64_t>(is_negative ? -value : value);
}

// Takes "s4", "v[2:3]" or "v1.h".
std::optional<Operand> to_register(std::string_view text) {
  const bool is_vector = remove_prefix(text, "v");
  if (!is_vector && !remove_prefix(text, "s")) return std::nullopt;
  Operand operand{is_vector ? Kind::vgpr : Kind::sgpr};
  if (remove_suffix(text, ".l")) operand.field = {0, 16};
  if (remove_suffix(text, ".h")) operand.field = {16, 16};
  const std::vector<std::string_view> ends = split(text, "[:]");
  if (ends.empty()) return std::nullopt;
  const std::optional first = to_number(ends.front());
  const std::optional last = to_number(ends.back());
  if (!first || !last || *first < 0 || *first > *last || *last >= (is_vector ? 256 : kGeneralSgprs))
    return std::nullopt;
  operand.first_register = static_cast<int>(*first);
  operand.registers = static_cast<int>(*last - *first + 1);
  return operand;
}

std::optional<Operand> to_operand(std::string_view text) {
  if (remove_prefix(text, "lit(") && !remove_suffix(text, ")")) return std::nullopt;
  if (const std::optional number = to_number(text)) {
    return Operand{
        .kind = Kind::integer, .integer = *number, .is_literal = *number < -16 || *number > 64};
  }
  const bool is_sign_extended = remove_prefix(text, "sext(") && remove_suffix(text, ")");
  const bool is_negated = remove_prefix(text, "-");
  const bool is_absolute = remove_prefix(text, "|") && remove_suffix(text, "|");
  std::optional<Operand> operand = to_register(text);
  for (const auto& [name, named] : kNamedOperands) {
    if (name == text) operand = named;
  }
  if (!operand) return std::nullopt;
  operand->is_sign_extended = is_sign_extended;
  operand->is_negated = is_negated;
  operand->is_absolute = is_absolute;
  return operand;
}

// Turns "[1,0,1]" into 0b101, with the first item in the lowest bit.
unsigned to_flags(std::string_view text) {
  unsigned flags = 0;
  unsigned bit = 1;
  for (const std::string_view item : split(text, "[,]")) {
    if (item == "1") flags |= bit;
    bit <<= 1;
  }
  return flags;
}

// Returns false if the modifier is unknown.
bool apply_modifier(Instruction& instruction, std::string_view mnemonic, std::string_view text) {
  const std::string_view key = text.substr(0, text.find(':'));
  const std::string_view value = text.substr(std::min(key.size() + 1, text.size()));
  const std::optional number = to_number(value);
  const bool is_packed = mnemonic.starts_with("v_pk_");
  std::vector<Operand>& operands = instruction.operands;
  // The destination of a carry comes between the result and the sources.
  const std::size_t first_source = mnemonic.find("_co_") == mnemonic.npos ? 1 : 2;

  const auto select_field = [&](std::size_t index) {
    for (const auto& [name, field] : kSdwaFields) {
      if (name != value || index >= operands.size()) continue;
      operands[index].field = field;
      return true;
    }
    return false;
  };
  if (key == "dst_sel") return select_field(0);
  if (key == "src0_sel") return select_field(first_source);
  if (key == "src1_sel") return select_field(first_source + 1);

  if ((key == "offset" || key == "offset0") && number) {
    instruction.offset = *number;
  } else if (key == "offset1" && number) {
    instruction.second_offset = *number;
  } else if (key == "bitop3" && number) {
    instruction.truth_table = static_cast<unsigned>(*number);
  } else if (text == "dst_unused:UNUSED_PAD" && !operands.empty()) {
    operands[0].keeps_other_bits = false;
  } else if (key == "op_sel" && is_packed) {
    instruction.op_sel = to_flags(value);
  } else if (key == "op_sel_hi" && is_packed) {
    instruction.op_sel_hi = to_flags(value);
  } else if (key == "neg_lo" && is_packed) {
    instruction.neg_lo = to_flags(value);
  } else if (key == "neg_hi" && is_packed) {
    instruction.neg_hi = to_flags(value);
  } else if (key == "op_sel" && split(value, "[,]").size() == operands.size()) {
    // The flags of the sources come first, and the flag of the destination comes last.
    for (std::size_t i = 0; i < operands.size(); ++i) {
      if ((to_flags(value) >> i & 1) != 0) operands[(i + 1) % operands.size()].field = {16, 16};
    }
  } else {
    return std::ranges::count(kCachePolicies, key) > 0;
  }
  return true;
}

// In an atomic, glc and sc0 ask for the old value instead, and no cache before L2 takes part.
Scope scope_of(const std::vector<std::string_view>& words, int generation) {
  const auto has = [&](std::string_view word) { return std::ranges::count(words, word) > 0; };
  if (has("scope:SCOPE_SYS")) return Scope::system;
  if (words[0].find("_atomic_") != words[0].npos) return has("sc1") ? Scope::system : Scope::device;
  if (has("sc1")) return has("sc0") ? Scope::system : Scope::device;
  if (has("scope:SCOPE_DEV")) return Scope::device;
  if (has("scope:SCOPE_SE")) return Scope::shader_engine;
  if (has("glc")) return generation == 10 && !has("dlc") ? Scope::shader_engine : Scope::device;
  return Scope::compute_unit;
}

// Only a wait for a count of 0 is trusted. From gfx10, stores have a counter of their own.
bool awaits_stores(const std::vector<std::string_view>& words, int generation) {
  if (words[0] == "s_waitcnt") return generation == 9 && std::ranges::count(words, "vmcnt(0)") > 0;
  if (words[0] == "s_wait_storecnt_dscnt") return to_number(words.back()).value() >> 8 == 0;
  return (words[0] == "s_waitcnt_vscnt" || words[0] == "s_wait_storecnt") && words.back() == "0x0";
}

Instruction parse_instruction(std::string_view text, std::uint64_t address, int generation) {
  Instruction instruction;
  instruction.text = text;
  instruction.address = address;

  const std::vector<std::string_view> words = split_outside_brackets(text, ", ");
  std::string_view name = words.at(0);
  const bool has_short_encoding =
      remove_suffix(name, "_e32") || remove_suffix(name, "_e64") || remove_suffix(name, "_sdwa");
  const std::string mnemonic = remove_prefix(name, "v_dual_") ? concat("v_", name) : concat(name);
  const InstructionTable::Row* row = instruction_table().find(mnemonic);
  if (row == nullptr) throw Fault("unknown instruction: ", text);
  instruction.semantics = &row->semantics;
  instruction.mnemonic = mnemonic;
  instruction.awaits_stores = awaits_stores(words, generation);
  if (row->ignores_operands) return instruction;

  auto word = words.begin() + 1;
  for (; word != words.end(); ++word) {
    const std::optional<Operand> operand = to_operand(*word);
    if (!operand) break;
    instruction.operands.push_back(*operand);
  }
  // This instruction extends its literal with zeros, so the literal is the value as it is printed.
  if (mnemonic == "s_mov_b64") instruction.operands.at(1).is_literal = false;
  // On gfx9, a 16-bit result clears the upper half of its register, unless the instruction exists
  // only in the long encoding. Later generations always keep the other half.
  if (!instruction.operands.empty())
    instruction.operands[0].keeps_other_bits = generation >= 10 || !has_short_encoding;
  instruction.scope = scope_of(words, generation);
  for (; word != words.end(); ++word) {
    if (!apply_modifier(instruction, mnemonic, *word))
      throw Fault("unknown operand or modifier '", *word, "': ", text);
  }
  return instruction;
}

}  // namespace

std::vector<Instruction> parse_listing(std::string_view listing, int generation) {
  std::vector<Instruction> code;
  for (const std::string_view line : split(listing, "\n")) {
    // Each instruction is followed by "// address: encoding". Other lines are headings.
    const std::size_t comment = line.find("//");
    if (comment == line.npos) continue;
    const std::uint64_t address = std::stoull(std::string(line.substr(comment + 2)), nullptr, 16);
    std::string_view text = trim(line.substr(0, comment));
    if (const std::size_t dual = text.find(" :: "); dual != text.npos) {
      code.push_back(parse_instruction(text.substr(0, dual), address, generation));
      code.back().is_dual = true;
      text.remove_prefix(dual + 4);
    }
    code.push_back(parse_instruction(text, address, generation));
  }
  return code;
}

}  // namespace gloo_rocm::amd_isa
