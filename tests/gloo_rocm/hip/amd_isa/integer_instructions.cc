// Integer instructions of the vector unit, and those that only move bits.

#include <algorithm>
#include <bit>

#include "tests/gloo_rocm/hip/amd_isa/instruction_table.h"

namespace gloo_rocm::amd_isa {
namespace {

// The operands are "result, carries out, a, b", and for some instructions the carries in.
// Bit 32 of what `compute` gives is the carry or the borrow.
Semantics per_lane_with_carry(U64 (*compute)(U64 a, U64 b, U64 carry)) {
  return [compute](Wave& wave, const Instruction& instruction) {
    const Lanes a = wave.read<U32>(instruction[2]);
    const Lanes b = wave.read<U32>(instruction[3]);
    const U64 carries_in = instruction.operands.size() > 4 ? wave.read_mask(instruction[4]) : 0;
    Lanes<U32> results;
    U64 carries_out = 0;
    wave.for_active_lanes([&](int lane) {
      const U64 wide = compute(a[lane], b[lane], carries_in >> lane & 1);
      results.set(lane, static_cast<U32>(wide));
      carries_out |= (wide >> 32 & 1) << lane;
    });
    wave.write(instruction[0], results);
    wave.write_mask(instruction[1], carries_out);
  };
}

void multiply_add_wide(Wave& wave, const Instruction& instruction) {
  const Lanes a = wave.read<U32>(instruction[2]);
  const Lanes b = wave.read<U32>(instruction[3]);
  const Lanes c = wave.read<U64>(instruction[4]);
  Lanes<U64> results;
  U64 carries = 0;
  wave.for_active_lanes([&](int lane) {
    results.set(lane, U64{a[lane]} * b[lane] + c[lane]);
    carries |= U64{results[lane] < c[lane]} << lane;
  });
  wave.write(instruction[0], results);
  wave.write_mask(instruction[1], carries);
}

template <class T>
void select_by_mask(Wave& wave, const Instruction& instruction) {
  // As half of a dual instruction, it names no mask.
  const U64 mask = wave.read_mask(instruction.operands.size() > 3 ? instruction[3] : kVcc);
  const Lanes<T> if_set = wave.read<T>(instruction[2]);
  Lanes<T> results = wave.read<T>(instruction[1]);
  wave.for_active_lanes([&](int lane) {
    if ((mask >> lane & 1) != 0) results.set(lane, if_set[lane]);
  });
  wave.write(instruction[0], results);
}

// The bits of the three sources, with the first as the highest, are an index into the truth table.
template <class T>
void apply_truth_table(Wave& wave, const Instruction& instruction) {
  const Lanes<T> a = wave.read<T>(instruction[1]);
  const Lanes<T> b = wave.read<T>(instruction[2]);
  const Lanes<T> c = wave.read<T>(instruction[3]);
  Lanes<T> results;
  wave.for_active_lanes([&](int lane) {
    for (unsigned bit = 0; bit < 8 * sizeof(T); ++bit) {
      const auto row = (a[lane] >> bit & 1) * 4 + (b[lane] >> bit & 1) * 2 + (c[lane] >> bit & 1);
      results.bits[lane] |= U64{instruction.truth_table >> row & 1} << bit;
    }
  });
  wave.write(instruction[0], results);
}

// Each byte of `selectors` chooses a byte of the sources, the sign of a 16-bit word, 0 or 0xff.
U32 permute_bytes(U32 high, U32 low, U32 selectors) {
  const U64 bytes = U64{high} << 32 | low;
  U64 result = 0;
  for (unsigned shift = 0; shift < 32; shift += 8) {
    const U32 selector = selectors >> shift & 0xff;
    U64 byte = selector == 12 ? 0 : 0xff;
    if (selector < 8) {
      byte = bit_field(bytes, 8 * selector, 8);
    } else if (selector < 12) {
      byte = 0xff * bit_field(bytes, 16 * (selector - 8) + 15, 1);
    }
    result |= byte << shift;
  }
  return static_cast<U32>(result);
}

U32 multiply_low_24_bits(U32 a, U32 b) {
  return (a & 0xffffff) * (b & 0xffffff);
}

U32 extract_unsigned(U32 bits, U32 shift, U32 width) {
  return static_cast<U32>(bit_field(bits, shift % 32, width % 32));
}

I32 extract_signed(I32 bits, U32 shift, U32 width) {
  return width % 32 == 0 ? 0 : static_cast<I32>(sign_extend(bits >> shift % 32, width % 32));
}

// Adds the number of bits that are set for lower lanes. The source is one word of a mask.
Semantics count_lower_lanes(int first_lane) {
  return [first_lane](Wave& wave, const Instruction& instruction) {
    const Lanes mask = wave.read<U32>(instruction[1]);
    Lanes results = wave.read<U32>(instruction[2]);
    wave.for_active_lanes([&](int lane) {
      const U64 lower = bit_field(U64{mask[lane]} << first_lane, 0, lane);
      results.set(lane, results[lane] + std::popcount(lower));
    });
    wave.write(instruction[0], results);
  };
}

void add_cross_lane_instructions(InstructionTable& table) {
  table.add("v_mbcnt_lo_u32_b32", count_lower_lanes(0));
  table.add("v_mbcnt_hi_u32_b32", count_lower_lanes(32));
  table.add("v_readfirstlane_b32", [](Wave& wave, const Instruction& instruction) {
    const U64 active = wave.read_mask(kExec);
    const int lane = active == 0 ? 0 : std::countr_zero(active);
    wave.write_scalar(instruction[0], wave.vgpr(instruction[1], 0, lane));
  });
  table.add("v_readlane_b32", [](Wave& wave, const Instruction& instruction) {
    const int lane = wave.read_scalar<U16>(instruction[2]) % wave.size();
    wave.write_scalar(instruction[0], wave.vgpr(instruction[1], 0, lane));
  });
  table.add("v_writelane_b32", [](Wave& wave, const Instruction& instruction) {
    const int lane = wave.read_scalar<U16>(instruction[2]) % wave.size();
    wave.vgpr(instruction[0], 0, lane) = wave.read_scalar<U32>(instruction[1]);
  });
}

template <class T>
void add_bit_instructions(InstructionTable& table, std::string_view type) {
  constexpr unsigned kBits = 8 * sizeof(T);
  table.add("v_mov_*", type, per_lane(+[](T a) { return a; }));
  table.add("v_and_*", type, per_lane(+[](T a, T b) { return T(a & b); }));
  table.add("v_or_*", type, per_lane(+[](T a, T b) { return T(a | b); }));
  table.add("v_xor_*", type, per_lane(+[](T a, T b) { return T(a ^ b); }));
  table.add("v_lshlrev_*", type, per_lane(+[](T n, T a) { return T(a << n % kBits); }));
  table.add("v_lshrrev_*", type, per_lane(+[](T n, T a) { return T(a >> n % kBits); }));
  table.add("v_cndmask_*", type, select_by_mask<T>);
  table.add("v_bitop3_*", type, apply_truth_table<T>);
}

template <class T>
void add_wrapping_arithmetic(InstructionTable& table, std::string_view type) {
  table.add("v_add_* v_add_nc_*", type, per_lane(+[](T a, T b) { return T(a + b); }));
  table.add("v_sub_* v_sub_nc_*", type, per_lane(+[](T a, T b) { return T(a - b); }));
  table.add("v_subrev_* v_subrev_nc_*", type, per_lane(+[](T a, T b) { return T(b - a); }));
  table.add("v_mul_lo_*", type, per_lane(+[](T a, T b) { return T(U32{a} * b); }));
}

template <class T>
void add_extremes(InstructionTable& table, std::string_view type) {
  const auto least = +[](T a, T b) { return std::min(a, b); };
  const auto greatest = +[](T a, T b) { return std::max(a, b); };
  table.add("v_min_*", type, per_lane(least));
  table.add("v_max_*", type, per_lane(greatest));
  if constexpr (sizeof(T) == 2) {
    table.add("v_pk_min_*", type, packed(least));
    table.add("v_pk_max_*", type, packed(greatest));
  }
}

}  // namespace

void add_integer_instructions(InstructionTable& table) {
  add_cross_lane_instructions(table);
  add_bit_instructions<U16>(table, "b16");
  add_bit_instructions<U32>(table, "b32");
  add_wrapping_arithmetic<U16>(table, "u16");
  add_wrapping_arithmetic<U32>(table, "u32");
  add_extremes<I16>(table, "i16");
  add_extremes<U16>(table, "u16");
  add_extremes<I32>(table, "i32");
  add_extremes<U32>(table, "u32");

  table.add("v_mov_b64", per_lane(+[](U64 a) { return a; }));
  table.add("v_lshlrev_b64", per_lane(+[](U32 n, U64 a) { return a << n % 64; }));
  table.add("v_lshrrev_b64", per_lane(+[](U32 n, U64 a) { return a >> n % 64; }));
  table.add("v_ashrrev_i16", per_lane(+[](U16 n, I16 a) { return I16(a >> n % 16); }));
  table.add("v_ashrrev_i32", per_lane(+[](U32 n, I32 a) { return a >> n % 32; }));
  table.add("v_not_b32", per_lane(+[](U32 a) { return ~a; }));
  table.add("v_bfrev_b32", per_lane(reverse_bits));
  table.add("v_bfe_u32", per_lane(extract_unsigned));
  table.add("v_bfe_i32", per_lane(extract_signed));
  table.add("v_perm_b32", per_lane(permute_bytes));
  table.add("v_bfi_b32",
            per_lane(+[](U32 mask, U32 a, U32 b) { return (mask & a) | (~mask & b); }));
  table.add("v_alignbit_b32", per_lane(+[](U32 high, U32 low, U32 n) {
              return U32((U64{high} << 32 | low) >> n % 32);
            }));
  table.add("v_or3_b32", per_lane(+[](U32 a, U32 b, U32 c) { return a | b | c; }));
  table.add("v_and_or_b32", per_lane(+[](U32 a, U32 b, U32 c) { return (a & b) | c; }));
  table.add("v_lshl_or_b32", per_lane(+[](U32 a, U32 n, U32 c) { return a << n % 32 | c; }));

  table.add("v_add3_u32", per_lane(+[](U32 a, U32 b, U32 c) { return a + b + c; }));
  table.add("v_lshl_add_u32", per_lane(+[](U32 a, U32 n, U32 c) { return (a << n % 32) + c; }));
  table.add("v_lshl_add_u64", per_lane(+[](U64 a, U32 n, U64 c) { return (a << n % 8) + c; }));
  table.add("v_mul_u32_u24", per_lane(multiply_low_24_bits));
  table.add("v_mad_u32_u24",
            per_lane(+[](U32 a, U32 b, U32 c) { return multiply_low_24_bits(a, b) + c; }));
  table.add("v_mul_hi_u32", per_lane(+[](U32 a, U32 b) { return U32(U64{a} * b >> 32); }));
  table.add("v_mad_u64_u32 v_mad_co_u64_u32", multiply_add_wide);
  table.add("v_add_co_u32 v_addc_co_u32 v_add_co_ci_u32",
            per_lane_with_carry([](U64 a, U64 b, U64 carry) { return a + b + carry; }));
  table.add("v_sub_co_u32 v_subb_co_u32 v_sub_co_ci_u32",
            per_lane_with_carry([](U64 a, U64 b, U64 borrow) { return a - b - borrow; }));
  table.add("v_subrev_co_u32 v_subbrev_co_u32 v_subrev_co_ci_u32",
            per_lane_with_carry([](U64 a, U64 b, U64 borrow) { return b - a - borrow; }));

  table.add("v_pk_add_u16", packed(+[](U16 a, U16 b) { return U16(a + b); }));
  table.add("v_pk_mul_lo_u16", packed(+[](U16 a, U16 b) { return U16(U32{a} * b); }));
  table.add("v_pk_lshlrev_b16", packed(+[](U16 n, U16 a) { return U16(a << n % 16); }));
  table.add("v_pk_lshrrev_b16", packed(+[](U16 n, U16 a) { return U16(a >> n % 16); }));
  table.add("v_pk_mov_b32", [](Wave& wave, const Instruction& instruction) {
    write_halves(wave, instruction[0], read_half<U32>(wave, instruction, 0, instruction.op_sel, 0),
                 read_half<U32>(wave, instruction, 1, instruction.op_sel, 0));
  });
}

}  // namespace gloo_rocm::amd_isa
