// The library's own AMD machine code, run by the interpreter. Faults that are planted in that code
// show that these tests can fail.

#include <algorithm>
#include <cmath>
#include <filesystem>
#include <iostream>
#include <limits>
#include <span>

#include "gloo_rocm/hip/kernels.h"
#include "gloo_rocm/reduce/cpu.h"
#include "tests/fixtures/throws.h"
#include "tests/gloo_rocm/hip/amd_isa/stream.h"
#include "tests/gloo_rocm/hip/amd_isa/targets.h"
#include "tests/gloo_rocm/hip/amd_isa/tool.h"
#include "tests/gloo_rocm/reduce/kernel_suite.h"

namespace gloo_rocm::amd_isa {
namespace {

using reference::Bytes;

// A copy of some bytes that starts at a 64-byte boundary.
class AlignedBytes {
 public:
  explicit AlignedBytes(const Bytes& bytes) : lines_(bytes.size() / 64 + 1), size_(bytes.size()) {
    std::ranges::copy(bytes, data());
  }

  std::byte* data() { return reinterpret_cast<std::byte*>(lines_.data()); }
  Bytes read() { return {data(), data() + size_}; }

 private:
  struct alignas(64) Line {
    std::byte bytes[64];
  };

  std::vector<Line> lines_;
  std::size_t size_;
};

// Runs a reduction that may access its operands, and not a byte beside them.
void run_kernel(Stream& stream, DataType type, ReduceOp op, Bytes& memory, std::size_t target,
                const std::vector<std::size_t>& offsets, std::size_t bytes, Scaling scaling) {
  AlignedBytes device(memory);
  std::vector<const std::byte*> sources;
  for (const std::size_t offset : offsets) {
    sources.push_back(device.data() + offset);
    stream.memory.allow_loads(sources.back(), bytes);
  }
  const std::span table = std::as_bytes(std::span(sources));
  stream.memory.allow_loads(table.data(), table.size());
  stream.memory.allow_loads_and_stores(device.data() + target, bytes);
  const KernelArguments arguments(stream.next_token(), device.data() + target, sources, bytes, type,
                                  scaling, sources.data());
  ASSERT_EQ(launch(arguments, type, op, stream.handle()), hipSuccess);
  stream.machine->finish();
  memory = device.read();
}

std::vector<KernelUnderTest> kernels_of_each_target() {
  std::vector<KernelUnderTest> kernels;
  for (const std::string& target : built_targets()) {
    const auto run = [target](auto&&... arguments) {
      Stream stream(target);
      run_kernel(stream, arguments...);
    };
    kernels.push_back(
        {test_name_of(target), [target] { return why_not_interpretable(target); }, run});
  }
  return kernels;
}

INSTANTIATE_TEST_SUITE_P(AmdIsa, KernelSuite, testing::ValuesIn(kernels_of_each_target()),
                         testing::PrintToStringParamName());

// A reduction of two sources, to compare with the CPU's kernel.
struct Sample {
  DataType type;
  ReduceOp op;
  Bytes first;
  Bytes second;
  Scaling scaling = {};
};

template <class T>
Bytes bytes_of(const std::vector<T>& values) {
  const std::span bytes = std::as_bytes(std::span(values));
  return {bytes.begin(), bytes.end()};
}

// Every pair of special values, then ties, then sums of subnormals.
Sample special_sums(DataType type) {
  const unsigned fraction_bits = type == DataType::float16 ? 10 : 7;
  const unsigned least_normal = 1U << fraction_bits;
  const unsigned one = 0x4000 - least_normal;
  const unsigned infinity = 0x8000 - least_normal;
  const unsigned largest = infinity - 1;
  // Half a unit in the last place of a normal number.
  const auto half_unit = [&](unsigned bits) {
    return ((bits >> fraction_bits) - fraction_bits - 1) << fraction_bits;
  };
  std::vector<std::uint16_t> first;
  std::vector<std::uint16_t> second;
  const auto add_with_all_signs = [&](unsigned a, unsigned b) {
    for (const unsigned signs : {0, 1, 2, 3}) {
      first.push_back(static_cast<std::uint16_t>(a | (signs & 1) << 15));
      second.push_back(static_cast<std::uint16_t>(b | (signs & 2) << 14));
    }
  };
  const unsigned signalling_nan = infinity + 1;
  const unsigned quiet_nan = infinity + least_normal / 2;
  const std::vector<unsigned> special{
      0,       1,        least_normal - 1, least_normal, one,    one + 1, half_unit(largest),
      largest, infinity, signalling_nan,   quiet_nan,    0x7fff,
  };
  for (const unsigned a : special) {
    for (const unsigned b : special) add_with_all_signs(a, b);
  }
  for (unsigned i = 0; i < least_normal; ++i) add_with_all_signs(one + i, half_unit(one));
  for (unsigned i = 0; i < least_normal; ++i) add_with_all_signs(i, i * 37 % (2 * least_normal));
  return {type, ReduceOp::sum, bytes_of(first), bytes_of(second)};
}

// Sixths at every exponent, so that each way of scaling a division is needed. Some of the
// subnormal quotients are ties.
template <class T>
Sample sixths() {
  using Limits = std::numeric_limits<T>;
  std::vector<T> values;
  for (int exponent = Limits::min_exponent - Limits::digits; exponent < Limits::max_exponent;
       ++exponent) {
    for (const T significand : {T{1}, T{-1.125}, T{1.875}, 1 + Limits::epsilon(), T{11} / 7})
      values.push_back(std::ldexp(significand, exponent));
  }
  const Bytes first = bytes_of(values);
  return {data_type_of<T>(), ReduceOp::average, first, Bytes(first.size()), {.divisor = 6}};
}

// With a shift of 0 the kernel loads 16 bytes at a time, and otherwise single elements.
testing::AssertionResult matches_cpu(Stream& stream, const Sample& sample, std::size_t shift = 0) {
  const std::size_t bytes = sample.first.size();
  Bytes expected(bytes);
  const std::byte* sources[] = {sample.first.data(), sample.second.data()};
  find_cpu_kernel(sample.type, sample.op)(expected.data(), sources, 2, bytes, sample.scaling);

  const std::size_t stride = (bytes / 64 + 2) * 64;
  Bytes memory(3 * stride);
  std::ranges::copy(sample.first, &memory[stride + shift]);
  std::ranges::copy(sample.second, &memory[2 * stride]);
  run_kernel(stream, sample.type, sample.op, memory, 0, {stride + shift, 2 * stride}, bytes,
             sample.scaling);
  memory.resize(bytes);
  return reference::same_elements(sample.type, memory, expected);
}

class LibraryKernels : public OnTarget {};
INSTANTIATE_TEST_SUITE_P(AmdIsa, LibraryKernels, testing::ValuesIn(built_targets()),
                         OnTarget::name);

TEST_P(LibraryKernels, SumSpecial16BitFloatsAsTheCpuDoes) {
  Stream stream(target());
  for (const std::size_t shift : {0, 2}) {
    EXPECT_TRUE(matches_cpu(stream, special_sums(DataType::float16), shift));
    EXPECT_TRUE(matches_cpu(stream, special_sums(DataType::bfloat16), shift));
  }
}

TEST_P(LibraryKernels, DivideAtEveryExponentAsTheCpuDoes) {
  Stream stream(target());
  for (const std::size_t shift : {0, 8}) {
    EXPECT_TRUE(matches_cpu(stream, sixths<float>(), shift));
    EXPECT_TRUE(matches_cpu(stream, sixths<double>(), shift));
  }
}

TEST_P(LibraryKernels, CopySeveralPiecesOfAnyLengthAndAlignment) {
  constexpr std::size_t kLengths[] = {1, 15, 16, 17, 47, 300, 4200};
  constexpr std::size_t kStride = 4288;
  constexpr std::size_t kHalf = CopyArguments::kMostCopies * kStride;
  const Bytes before = reference::random_elements(DataType::uint8, 2 * kHalf, 1);
  Stream stream(target());
  for (std::size_t count = 1; count <= CopyArguments::kMostCopies; ++count) {
    AlignedBytes device(before);
    Bytes expected = before;
    std::vector<Copy> copies;
    for (std::size_t i = 0; i < count; ++i) {
      const std::size_t to = i * kStride + i;
      const std::size_t from = kHalf + i * kStride + i * count % 16;
      const std::size_t bytes = kLengths[(i + count) % std::size(kLengths)];
      std::copy_n(&before[from], bytes, &expected[to]);
      copies.push_back({device.data() + to, device.data() + from, bytes});
      stream.memory.allow_loads(copies.back().from, bytes);
      stream.memory.allow_loads_and_stores(copies.back().to, bytes);
    }
    ASSERT_EQ(launch(CopyArguments(stream.next_token(), copies), stream.handle()), hipSuccess);
    stream.machine->finish();
    EXPECT_TRUE(reference::same_elements(DataType::uint8, device.read(), expected)) << count;
  }
}

class PlantedFault : public OnTarget {
 protected:
  // The tests above show that the same samples pass without the fault.
  static void expect_wrong_result(const Replacement& fault, const Sample& sample) {
    Stream stream(target(), {fault});
    EXPECT_FALSE(matches_cpu(stream, sample));
    EXPECT_GT(stream.replaced(), 0) << "the listing has no " << fault.from;
  }

  static void expect_refusal(const Replacement& fault, const std::string& message) {
    Stream stream(target(), {fault});
    EXPECT_THAT_CALL([&] { (void)matches_cpu(stream, special_sums(DataType::bfloat16)); },
                     throws_saying<Fault>(message));
    EXPECT_GT(stream.replaced(), 0) << "the listing has no " << fault.from;
  }
};
INSTANTIATE_TEST_SUITE_P(AmdIsa, PlantedFault, testing::ValuesIn(built_targets()), OnTarget::name);

// With this constant, a tie always rounds towards zero. Every other sum of the sample stays right.
TEST_P(PlantedFault, InTheRoundingIsCaught) {
  expect_wrong_result({"0x7fff", "0x7ffe"}, special_sums(DataType::bfloat16));
}

TEST_P(PlantedFault, InTheNanIsCaught) {
  expect_wrong_result({"0x7fc0", "0x7fc1"}, special_sums(DataType::bfloat16));
}

// The last step no longer undoes the scaling of very large and very small quotients.
TEST_P(PlantedFault, InAStepOfTheDivisionIsCaught) {
  expect_wrong_result({"v_div_fmas_f32", "v_fma_f32"}, sixths<float>());
  expect_wrong_result({"v_div_fmas_f64", "v_fma_f64"}, sixths<double>());
}

// One thread too many takes an element.
TEST_P(PlantedFault, InABoundIsCaught) {
  expect_refusal({"_gt_u64", "_ge_u64"}, "a load outside the readable operands");
}

TEST_P(PlantedFault, AnUnknownInstructionIsRefused) {
  expect_refusal({"s_endpgm", "s_unheard_of"}, "unknown instruction: s_unheard_of");
}

TEST_P(PlantedFault, AnUnknownOperandOrModifierIsRefused) {
  expect_refusal({"s_endpgm", "v_add_f32_e64 v0, v0, v0 clamp"}, "or modifier 'clamp'");
  expect_refusal({"s_endpgm", "v_mov_b32_e32 v0, v0 row_shr:1"}, "or modifier 'row_shr:1'");
  expect_refusal({"s_endpgm", "v_mov_b32_e32 v0, a0"}, "unknown operand or modifier 'a0'");
}

// The branch leads to itself.
TEST_P(PlantedFault, AKernelThatNeverEndsIsStopped) {
  expect_refusal({"s_endpgm", "s_branch 65535"}, "has not ended after 20000000 steps");
}

class CheckedMemory : public OnTarget {
 protected:
  // Sums 100 bytes, but allows the kernel only so many bytes of each operand.
  static void sum_within(std::size_t readable, std::size_t writable) {
    AlignedBytes device(Bytes(256));
    const std::byte* sources[] = {device.data() + 128};
    Stream stream(target());
    stream.memory.allow_loads(sources[0], readable);
    stream.memory.allow_loads(device.data(), 100);
    stream.memory.allow_loads_and_stores(device.data(), writable);
    const KernelArguments arguments(stream.next_token(), device.data(), sources, 100,
                                    DataType::uint8, {});
    ASSERT_EQ(launch(arguments, DataType::uint8, ReduceOp::sum, stream.handle()), hipSuccess);
    stream.machine->finish();
  }
};
INSTANTIATE_TEST_SUITE_P(AmdIsa, CheckedMemory, testing::ValuesIn(built_targets()), OnTarget::name);

TEST_P(CheckedMemory, RefusesAnAccessOneByteOutsideAnOperand) {
  EXPECT_NO_THROW(sum_within(100, 100));
  EXPECT_THAT_CALL([] { sum_within(99, 100); },
                   throws_saying<Fault>("a load outside", "_load_", "combine_kernel"));
  EXPECT_THAT_CALL([] { sum_within(100, 99); },
                   throws_saying<Fault>("a store outside", "_store_", "combine_kernel"));
}

// Prints, when the program ends, how much of the library its tests have run.
class CoverageReport : public testing::Environment {
  void TearDown() override {
    for (const std::string& target : built_targets()) {
      const Coverage coverage = library_coverage(target);
      if (coverage.kernels_started == 0) continue;
      const int per_mille = coverage.instructions_reached * 1000 / coverage.instructions;
      std::cout << concat(target, ": started ", coverage.kernels_started, " kernels, and reached ",
                          per_mille / 10, ".", per_mille % 10, "% of their ", coverage.instructions,
                          " instructions; ", coverage.kernels_not_started.size(),
                          " kernels were not started\n");
      // After a single test, a list of all the other kernels would be noise.
      if (std::ssize(coverage.kernels_not_started) > coverage.kernels_started) continue;
      for (const std::string& name : coverage.kernels_not_started) std::cout << name << '\n';
    }
  }
};
[[maybe_unused]] const auto* const kReport = testing::AddGlobalTestEnvironment(new CoverageReport);

class WholeSuite : public OnTarget {};
INSTANTIATE_TEST_SUITE_P(AmdIsa, WholeSuite, testing::ValuesIn(built_targets()), OnTarget::name);

// CTest gives each test a process of its own, so this test runs the others again in one process.
TEST_P(WholeSuite, StartsEveryKernelOfTheLibrary) {
  const std::string name = test_name_of(target());
  const std::string output =
      output_of({std::filesystem::read_symlink("/proc/self/exe"), "--gtest_brief=1",
                 concat("--gtest_filter=*/KernelSuite.*/", name, ":*/LibraryKernels.*/", name,
                        ":*/PlanReductions.*/", name, ":*/MessageKernel.*Window/", name,
                        ":*/BatchKernel.*Abort/", name, ":*/PremultiplyKernel.*EveryType/", name)});
  EXPECT_THAT(output, testing::HasSubstr("; 0 kernels were not started"));
  for (const std::string_view line : split(output, "\n")) {
    if (line.starts_with(target())) std::cout << line << '\n';
  }
}

TEST(AmdIsaTargets, ThoseWithoutKnownMachineCodeAreSkippedWithAReason) {
  EXPECT_THAT(why_not_interpretable("amdgcnspirv"), testing::HasSubstr("no machine code"));
  for (const char* target : {"gfx803", "gfx1250", "gfx12-5-generic", "gfx1300"})
    EXPECT_THAT(why_not_interpretable(target), testing::EndsWith(concat("generation of ", target)));
  for (const char* target : {"gfx942:xnack+", "gfx10-3-generic", "gfx1151", "gfx12-generic"})
    EXPECT_EQ(why_not_interpretable(target), "");
}

}  // namespace
}  // namespace gloo_rocm::amd_isa
