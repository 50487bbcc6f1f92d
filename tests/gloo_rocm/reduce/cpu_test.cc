#include "gloo_rocm/reduce/cpu.h"

#include <array>
#include <cfenv>

#include "tests/gloo_rocm/reduce/kernel_suite.h"

namespace gloo_rocm {
namespace {

KernelUnderTest kernels_of(const std::string& name) {
  InstructionSet found{};
  for (const InstructionSet& set : usable_instruction_sets()) {
    if (set.name == name) found = set;
  }
  return {name, [=] { return found.name.empty() ? "this CPU has no " + name : ""; },
          [=](DataType type, ReduceOp op, reference::Bytes& memory, std::size_t target,
              const std::vector<std::size_t>& offsets, std::size_t bytes, Scaling scaling) {
            std::vector<const std::byte*> sources;
            for (const std::size_t offset : offsets) sources.push_back(&memory[offset]);
            found.find_kernel(type, op)(&memory[target], sources.data(),
                                        static_cast<int>(sources.size()), bytes, scaling);
          }};
}

#if defined(__x86_64__)
const std::array kBuilt{kernels_of("baseline"), kernels_of("avx2"), kernels_of("avx512")};

void flush_subnormals() {
  __builtin_ia32_ldmxcsr(__builtin_ia32_stmxcsr() | 0x8040);
}
#elif defined(__aarch64__)
const std::array kBuilt{kernels_of("baseline"), kernels_of("neon")};

void flush_subnormals() {
  std::uint64_t control = 0;
  asm volatile("mrs %0, fpcr" : "=r"(control));
  asm volatile("msr fpcr, %0" : : "r"(control | 1U << 24));
}
#else
const std::array kBuilt{kernels_of("baseline")};

void flush_subnormals() {}
#endif

INSTANTIATE_TEST_SUITE_P(Cpu, KernelSuite, testing::ValuesIn(kBuilt),
                         testing::PrintToStringParamName());

TEST_P(KernelSuite, IgnoresAndKeepsTheThreadsFloatingPointMode) {
  std::fenv_t saved{};
  std::fegetenv(&saved);
  std::fesetround(FE_UPWARD);
  flush_subnormals();
  const auto keeps_subnormals = gives(ReduceOp::sum, {0x1p-149F, 0x1p-149F}, 0x1p-148F);
  const auto rounds_to_nearest = gives(ReduceOp::sum, {1.0F, 0x1p-30F}, 1.0F);
  const auto rounds_the_factor_to_nearest = gives(ReduceOp::scaled_sum, {1.0F}, 1.0F, 1 + 0x1p-30);
  const auto rounds_float8_to_nearest =
      gives(ReduceOp::sum, {Float8E4M3(16), Float8E4M3(0.5)}, Float8E4M3(16));
  const int mode = std::fegetround();
  std::fesetenv(&saved);
  EXPECT_TRUE(keeps_subnormals);
  EXPECT_TRUE(rounds_to_nearest);
  EXPECT_TRUE(rounds_the_factor_to_nearest);
  EXPECT_TRUE(rounds_float8_to_nearest);
  EXPECT_EQ(mode, FE_UPWARD);
}

TEST(CpuKernels, TheFastestUsableOneIsChosen) {
  const std::vector<InstructionSet> sets = usable_instruction_sets();
  EXPECT_EQ(sets.back().name, "baseline");
  EXPECT_EQ(find_cpu_kernel(DataType::float16, ReduceOp::sum),
            sets.front().find_kernel(DataType::float16, ReduceOp::sum));
}

TEST(CpuKernels, ExistForExactlyTheDefinedPairsExceptCustom) {
  for (const DataType type : enumerators<DataType>()) {
    for (const ReduceOp op : enumerators<ReduceOp>()) {
      EXPECT_EQ(find_cpu_kernel(type, op) != nullptr,
                op != ReduceOp::custom && why_undefined(type, op) == nullptr)
          << name_of(type) << ", " << name_of(op);
    }
  }
}

}  // namespace
}  // namespace gloo_rocm
