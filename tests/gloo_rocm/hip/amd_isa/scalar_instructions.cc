// Integer instructions of the scalar unit, which computes once for a whole wave.

#include <algorithm>
#include <bit>
#include <cstdlib>

#include "tests/gloo_rocm/hip/amd_isa/instruction_table.h"

namespace gloo_rocm::amd_isa {
namespace {

// Like scalar(), and SCC says whether the result is not zero.
template <class Result, class... Sources>
Semantics scalar_testing_result(Result (*compute)(Sources...)) {
  return [inner = scalar(compute)](Wave& wave, const Instruction& instruction) {
    inner(wave, instruction);
    if (instruction[0].kind == Operand::Kind::null) throw Fault("a null result is not modelled");
    wave.scc = wave.read_scalar<Result>(instruction[0]) != 0;
  };
}

// `compute` gives the exact result, and SCC says whether that result does not fit a T. That is the
// carry or the borrow if T is unsigned, and the overflow if T is signed.
template <class T>
Semantics scalar_with_carry(I64 (*compute)(I64 a, I64 b, bool scc)) {
  return [compute](Wave& wave, const Instruction& instruction) {
    const I64 exact =
        compute(wave.read_scalar<T>(instruction[1]), wave.read_scalar<T>(instruction[2]), wave.scc);
    wave.write_scalar(instruction[0], static_cast<T>(exact));
    wave.scc = static_cast<T>(exact) != exact;
  };
}

// SCC says whether the first source has been chosen.
template <class T>
Semantics select_first_if(bool (*is_chosen)(T a, T b)) {
  return [is_chosen](Wave& wave, const Instruction& instruction) {
    wave.scc = is_chosen(wave.read_scalar<T>(instruction[1]), wave.read_scalar<T>(instruction[2]));
    wave.write_scalar(instruction[0], wave.read_scalar<T>(instruction[wave.scc ? 1 : 2]));
  };
}

Semantics compare_bit_with(U32 value) {
  return [value](Wave& wave, const Instruction& instruction) {
    const U32 bit = wave.read_scalar<U32>(instruction[1]) % 32;
    wave.scc = (wave.read_scalar<U32>(instruction[0]) >> bit & 1) == value;
  };
}

template <class T>
Semantics save_exec(T (*compute)(T source, T exec)) {
  return [compute](Wave& wave, const Instruction& instruction) {
    const T before = wave.read_scalar<T>(kExec);
    const T after = compute(wave.read_scalar<T>(instruction[1]), before);
    wave.write_scalar(instruction[0], before);
    wave.write_scalar(kExec, after);
    wave.scc = after != 0;
  };
}

template <class T>
void add_scalar_bit_instructions(InstructionTable& table, std::string_view type) {
  constexpr unsigned kBits = 8 * sizeof(T);
  const auto bit_and = +[](T a, T b) { return a & b; };
  const auto bit_or = +[](T a, T b) { return a | b; };
  const auto and_not = +[](T a, T b) { return a & ~b; };
  table.add("s_mov_*", type, scalar(+[](T a) { return a; }));
  table.add("s_and_*", type, scalar_testing_result(bit_and));
  table.add("s_or_*", type, scalar_testing_result(bit_or));
  table.add("s_xor_*", type, scalar_testing_result(+[](T a, T b) { return a ^ b; }));
  table.add("s_andn2_* s_and_not1_*", type, scalar_testing_result(and_not));
  table.add("s_orn2_* s_or_not1_*", type, scalar_testing_result(+[](T a, T b) { return a | ~b; }));
  table.add("s_lshl_*", type, scalar_testing_result(+[](T a, U32 n) { return a << n % kBits; }));
  table.add("s_lshr_*", type, scalar_testing_result(+[](T a, U32 n) { return a >> n % kBits; }));
  table.add("s_bcnt1_i32_*", type, scalar_testing_result(+[](T a) { return std::popcount(a); }));
  table.add("s_ff1_i32_* s_ctz_i32_*", type,
            scalar(+[](T a) { return a == 0 ? -1 : std::countr_zero(a); }));
  table.add("s_and_saveexec_*", type, save_exec(bit_and));
  table.add("s_or_saveexec_*", type, save_exec(bit_or));
  table.add("s_andn2_saveexec_* s_and_not1_saveexec_*", type, save_exec(and_not));
  table.add("s_cselect_*", type, [](Wave& wave, const Instruction& instruction) {
    wave.write_scalar(instruction[0], wave.read_scalar<T>(instruction[wave.scc ? 1 : 2]));
  });
}

// The second source holds the shift in its low bits, and the width from bit 16.
U32 extract_packed_field(U32 bits, U32 field) {
  return static_cast<U32>(bit_field(bits, field % 32, std::min(field >> 16 & 0x7f, 32U)));
}

}  // namespace

void add_scalar_instructions(InstructionTable& table) {
  add_scalar_bit_instructions<U32>(table, "b32");
  add_scalar_bit_instructions<U64>(table, "b64");
  table.add("s_movk_i32 s_sext_i32_i16", scalar(+[](I16 a) { return I32{a}; }));
  table.add("s_brev_b32", scalar(reverse_bits));
  table.add("s_pack_ll_b32_b16",
            scalar(+[](U32 low, U32 high) { return low % 0x10000 | high << 16; }));
  table.add("s_bfe_u32", scalar_testing_result(extract_packed_field));
  table.add("s_ashr_i32", scalar_testing_result(+[](I32 a, U32 n) { return a >> n % 32; }));
  table.add("s_abs_i32", scalar_testing_result(+[](I32 a) { return U32(std::abs(I64{a})); }));

  const auto add = [](I64 a, I64 b, bool /*scc*/) { return a + b; };
  const auto subtract = [](I64 a, I64 b, bool /*scc*/) { return a - b; };
  table.add("s_add_u32 s_add_co_u32", scalar_with_carry<U32>(add));
  table.add("s_add_i32 s_add_co_i32", scalar_with_carry<I32>(add));
  table.add("s_addk_i32 s_addk_co_i32", [](Wave& wave, const Instruction& instruction) {
    const I64 exact =
        I64{wave.read_scalar<I32>(instruction[0])} + wave.read_scalar<I16>(instruction[1]);
    wave.write_scalar(instruction[0], static_cast<I32>(exact));
    wave.scc = static_cast<I32>(exact) != exact;
  });
  table.add("s_sub_u32 s_sub_co_u32", scalar_with_carry<U32>(subtract));
  table.add("s_sub_i32 s_sub_co_i32", scalar_with_carry<I32>(subtract));
  table.add("s_addc_u32 s_add_co_ci_u32",
            scalar_with_carry<U32>([](I64 a, I64 b, bool scc) { return a + b + scc; }));
  table.add("s_subb_u32 s_sub_co_ci_u32",
            scalar_with_carry<U32>([](I64 a, I64 b, bool scc) { return a - b - scc; }));

  table.add("s_lshl1_add_u32",
            scalar_with_carry<U32>([](I64 a, I64 b, bool /*scc*/) { return 2 * a + b; }));

  table.add("s_min_u32", select_first_if(+[](U32 a, U32 b) { return a < b; }));
  table.add("s_max_u32", select_first_if(+[](U32 a, U32 b) { return a >= b; }));
  table.add("s_bitcmp0_b32", compare_bit_with(0));
  table.add("s_bitcmp1_b32", compare_bit_with(1));
  table.add("s_getreg_b32", [](Wave& wave, const Instruction& instruction) {
    if (instruction[1].integer != kTopOfLdsAperture) throw Fault("this register is not modelled");
    wave.write_scalar<U32>(instruction[0], kLdsAperture >> 48);
  });

  table.add("s_add_nc_u64", scalar(+[](U64 a, U64 b) { return a + b; }));
  table.add("s_sub_nc_u64", scalar(+[](U64 a, U64 b) { return a - b; }));
  table.add("s_mul_u64", scalar(+[](U64 a, U64 b) { return a * b; }));
  table.add("s_mul_i32", scalar(+[](U32 a, U32 b) { return a * b; }));
  table.add("s_mulk_i32", [](Wave& wave, const Instruction& instruction) {
    const auto factor = static_cast<U32>(I32{wave.read_scalar<I16>(instruction[1])});
    wave.write_scalar(instruction[0], wave.read_scalar<U32>(instruction[0]) * factor);
  });
  table.add("s_mul_hi_u32", scalar(+[](U32 a, U32 b) { return U32(U64{a} * b >> 32); }));
}

}  // namespace gloo_rocm::amd_isa
