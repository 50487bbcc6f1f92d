// Comparisons, which set SCC in the scalar unit and a mask of lanes in the vector unit.

#include <utility>

#include "tests/gloo_rocm/hip/amd_isa/instruction_table.h"

namespace gloo_rocm::amd_isa {
namespace {

// Any two values are in exactly one of these relations. A condition is a set of relations.
constexpr unsigned kLess = 1;
constexpr unsigned kEqual = 2;
constexpr unsigned kGreater = 4;
constexpr unsigned kUnordered = 8;

constexpr std::pair<std::string_view, unsigned> kConditions[] = {
    {"lt", kLess},
    {"eq", kEqual},
    {"gt", kGreater},
    {"le", kLess | kEqual},
    {"ge", kGreater | kEqual},
    {"lg", kLess | kGreater},
    {"ne", kLess | kGreater},
    {"o", kLess | kEqual | kGreater},
    {"u", kUnordered},
};

template <class T>
bool satisfies(unsigned condition, T a, T b) {
  const unsigned relation = a < b ? kLess : a > b ? kGreater : a == b ? kEqual : kUnordered;
  return (condition & relation) != 0;
}

// The sources are the last two operands. Inactive lanes give 0.
template <class T>
U64 compare_lanes(const Wave& wave, const Instruction& instruction, unsigned condition) {
  const std::size_t count = instruction.operands.size();
  const Lanes<T> a = wave.read<T>(instruction[count - 2]);
  const Lanes<T> b = wave.read<T>(instruction[count - 1]);
  U64 mask = 0;
  wave.for_active_lanes(
      [&](int lane) { mask |= U64{satisfies(condition, a[lane], b[lane])} << lane; });
  return mask;
}

template <class T>
bool compare_scalars(const Wave& wave, const Instruction& instruction, unsigned condition) {
  return satisfies(condition, wave.read_scalar<T>(instruction[0]),
                   wave.read_scalar<T>(instruction[1]));
}

// The constant has 16 bits, and is extended as the type of the comparison says.
template <class T, class Constant>
bool compare_with_constant(const Wave& wave, const Instruction& instruction, unsigned condition) {
  return satisfies<T>(condition, wave.read_scalar<T>(instruction[0]),
                      wave.read_scalar<Constant>(instruction[1]));
}

void add_vector_comparisons(InstructionTable& table, std::string_view type,
                            U64 (*compare)(const Wave&, const Instruction&, unsigned)) {
  for (const auto& row : kConditions) {
    const std::string suffix = concat(row.first, "_", type);
    const unsigned condition = row.second;
    table.add("v_cmp_*", suffix, [=](Wave& wave, const Instruction& instruction) {
      require_operands(instruction, 3);
      wave.write_mask(instruction[0], compare(wave, instruction, condition));
    });
    table.add("v_cmpx_*", suffix, [=](Wave& wave, const Instruction& instruction) {
      require_operands(instruction, 2);  // The form of gfx9 has a second destination.
      wave.write_mask(kExec, compare(wave, instruction, condition));
    });
  }
}

void add_scalar_comparisons(InstructionTable& table, std::string_view pattern,
                            bool (*compare)(const Wave&, const Instruction&, unsigned)) {
  for (const auto& row : kConditions) {
    table.add(pattern, row.first,
              [compare, condition = row.second](Wave& wave, const Instruction& instruction) {
                wave.scc = compare(wave, instruction, condition);
              });
  }
}

}  // namespace

void add_comparison_instructions(InstructionTable& table) {
  add_vector_comparisons(table, "i16", compare_lanes<I16>);
  add_vector_comparisons(table, "i32", compare_lanes<I32>);
  add_vector_comparisons(table, "i64", compare_lanes<I64>);
  add_vector_comparisons(table, "u16", compare_lanes<U16>);
  add_vector_comparisons(table, "u32", compare_lanes<U32>);
  add_vector_comparisons(table, "u64", compare_lanes<U64>);
  add_vector_comparisons(table, "f16", compare_lanes<F16>);
  add_vector_comparisons(table, "f32", compare_lanes<F32>);
  add_vector_comparisons(table, "f64", compare_lanes<F64>);
  add_scalar_comparisons(table, "s_cmp_*_i32", compare_scalars<I32>);
  add_scalar_comparisons(table, "s_cmp_*_u32", compare_scalars<U32>);
  add_scalar_comparisons(table, "s_cmp_*_u64", compare_scalars<U64>);
  add_scalar_comparisons(table, "s_cmp_*_f32", compare_scalars<F32>);
  add_scalar_comparisons(table, "s_cmpk_*_i32", compare_with_constant<I32, I16>);
  add_scalar_comparisons(table, "s_cmpk_*_u32", compare_with_constant<U32, U16>);
}

}  // namespace gloo_rocm::amd_isa
