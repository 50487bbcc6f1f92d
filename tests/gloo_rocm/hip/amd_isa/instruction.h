// A decoded instruction: what the listing parser produces, and what a wave executes.
#pragma once

#include <cstddef>
#include <cstdint>
#include <functional>
#include <string>
#include <vector>

#include "tests/gloo_rocm/hip/amd_isa/fault.h"

namespace gloo_rocm::amd_isa {

/// The part of a register that SDWA, `op_sel` or a suffix such as ".h" selects.
struct Field {
  int shift = 0;
  int width = 32;
};

struct Operand {
  enum class Kind {
    vgpr,
    sgpr,
    null,  ///< Reads as zero, and discards what is written. `off` is the same.
    integer,
    real,
  };

  Kind kind = Kind::null;
  int first_register = 0;
  int registers = 0;
  std::int64_t integer = 0;
  double real = 0;
  Field field = {};
  bool is_literal = false;  ///< The integer follows the instruction, as 32 bits.
  bool is_negated = false;
  bool is_absolute = false;
  bool is_sign_extended = false;
  bool keeps_other_bits = false;  ///< A write to the field leaves the register's other bits alone.
};

// The special registers are SGPRs with these numbers.
constexpr int kGeneralSgprs = 106;
constexpr int kFirstTtmp = 108;
constexpr int kSgprs = 128;
constexpr Operand kVcc{Operand::Kind::sgpr, 106, 2};
constexpr Operand kExec{Operand::Kind::sgpr, 126, 2};

// The messages that s_sendmsg can name.
constexpr int kDeallocateVgprs = 3;

// A flat address with these upper 32 bits lies in LDS. No address of the host has them.
constexpr std::uint64_t kLdsAperture = std::uint64_t{1} << 48;

// The bit fields of hardware registers that s_getreg can name.
constexpr int kTopOfLdsAperture = 0x7c0f;

/// Among whom an access is coherent, from few to many. No access has the scope `none`.
enum class Scope { none, compute_unit, shader_engine, device, system };

class Wave;
struct Instruction;

/// What an instruction does.
using Semantics = std::function<void(Wave&, const Instruction&)>;

struct Instruction {
  /// For a branch, whose operand counts words from the next instruction and is printed unsigned.
  std::uint64_t branch_target() const {
    return address + 4 + 4 * static_cast<std::int16_t>((*this)[0].integer);
  }

  const Operand& operator[](std::size_t index) const {
    if (index >= operands.size()) throw Fault("too few operands");
    return operands[index];
  }

  std::string text;
  std::string mnemonic;  ///< As the table of instructions has it.
  std::uint64_t address = 0;
  const Semantics* semantics = nullptr;
  std::vector<Operand> operands;  ///< In the order of the listing, so destinations come first.
  std::int64_t offset = 0;
  std::int64_t second_offset = 0;  ///< Of an instruction that accesses two places in LDS.
  Scope scope = Scope::compute_unit;
  bool awaits_stores = false;  ///< It waits until the wave has no store or write-back under way.

  // The modifiers of packed instructions. Bit n is for source n.
  unsigned op_sel = 0;
  unsigned op_sel_hi = ~0U;
  unsigned neg_lo = 0;
  unsigned neg_hi = 0;

  unsigned truth_table = 0;  ///< Of v_bitop3.
  bool is_dual = false;      ///< This instruction and the next are the two halves of "x :: y".
  bool was_reached = false;
};

}  // namespace gloo_rocm::amd_isa
