// The AMD machine code of hip/cancellation.h, with which each kernel of the library begins.

#include <algorithm>
#include <array>

#include "gloo_rocm/hip/kernels.h"
#include "gloo_rocm/reduce/rules.h"
#include "support/names.h"
#include "tests/gloo_rocm/hip/amd_isa/stream.h"
#include "tests/gloo_rocm/hip/amd_isa/targets.h"

namespace gloo_rocm::amd_isa {
namespace {

// Operands for three blocks. Either kernel turns the target's zeros into ones.
struct Operands {
  static constexpr std::ptrdiff_t kBlockBytes = 4096;
  static constexpr std::ptrdiff_t kBytes = 3 * kBlockBytes;

  Operands() { source.fill(std::byte{1}); }

  void allow(Stream& stream) {
    stream.memory.allow_loads(source.data(), kBytes);
    stream.memory.allow_loads_and_stores(target.data(), kBytes);
  }

  void launch_copy(Stream& stream) {
    const Copy copies[] = {{target.data(), source.data(), kBytes}};
    EXPECT_EQ(launch(CopyArguments(stream.next_token(), copies), stream.handle()), hipSuccess);
  }

  void launch_reduction(Stream& stream, DataType type, ReduceOp op) {
    const std::byte* sources[] = {source.data()};
    const KernelArguments arguments(stream.next_token(), target.data(), sources, kBytes, type, {});
    EXPECT_EQ(launch(arguments, type, op, stream.handle()), hipSuccess);
  }

  std::ptrdiff_t bytes_written() const { return kBytes - std::ranges::count(target, std::byte{0}); }

  alignas(16) std::array<std::byte, kBytes> source;
  alignas(16) std::array<std::byte, kBytes> target = {};
};

class Cancellation : public OnTarget {};
INSTANTIATE_TEST_SUITE_P(AmdIsa, Cancellation, testing::ValuesIn(built_targets()), OnTarget::name);

// The operands are not allowed, so even a load from them would be a Fault.
TEST_P(Cancellation, ACancelledLaunchOfAnyKernelTouchesNoOperand) {
  Stream stream(target());
  Operands operands;
  ++stream.cancel_state.last_cancelled;
  operands.launch_copy(stream);
  stream.machine->finish();
  for (const DataType type : enumerators<DataType>()) {
    for (const ReduceOp op : enumerators<ReduceOp>()) {
      if (op == ReduceOp::custom || why_undefined(type, op) != nullptr) continue;
      ++stream.cancel_state.last_cancelled;
      operands.launch_reduction(stream, type, op);
      stream.machine->finish();
    }
  }
  EXPECT_EQ(operands.bytes_written(), 0);
  EXPECT_EQ(stream.cancel_state.last_started, stream.cancel_state.last_cancelled);
}

TEST_P(Cancellation, TheLaunchAfterACancelledLaunchRuns) {
  Stream stream(target());
  Operands operands;
  stream.cancel_state.last_cancelled = 1;
  for (const std::ptrdiff_t expected : {std::ptrdiff_t{0}, Operands::kBytes}) {
    operands.allow(stream);
    operands.launch_reduction(stream, DataType::uint8, ReduceOp::sum);
    stream.machine->finish();
    EXPECT_EQ(operands.bytes_written(), expected);
  }
}

TEST_P(Cancellation, BlocksAskTheHostThemselvesIfTheFirstBlockDoesNotRun) {
  for (const bool is_cancelled : {false, true}) {
    Stream stream(target());
    Operands operands;
    stream.cancel_state.last_cancelled = is_cancelled ? 1 : 0;
    operands.allow(stream);
    operands.launch_copy(stream);
    const auto is_first = [](const Workgroup& block) { return block.id == 0; };
    EXPECT_FALSE(stream.machine->advance(1'000'000, is_first));
    EXPECT_EQ(stream.cancel_state.last_started, 1U);
    EXPECT_EQ(operands.bytes_written(), is_cancelled ? 0 : 2 * Operands::kBlockBytes);
  }
}

// The host cancels after ever more steps, until it finds that the kernel has started.
TEST_P(Cancellation, AKernelThatTheHostHasNotSeenStartWritesNothing) {
  for (unsigned seed = 0; seed < 10; ++seed) {
    bool has_started = false;
    for (std::uint64_t steps = 0; !has_started; ++steps) {
      Stream stream(target(), {}, seed);
      Operands operands;
      operands.allow(stream);
      operands.launch_copy(stream);
      ASSERT_FALSE(stream.machine->advance(steps))
          << "the kernel ended without saying that it started";
      stream.cancel_state.last_cancelled = 1;
      has_started = stream.cancel_state.last_started == 1;
      stream.machine->finish();
      // Even at the step of its store, the kernel has yet to load the host's word.
      ASSERT_EQ(operands.bytes_written(), 0) << "seed " << seed << ", " << steps << " steps";
    }
  }
}

}  // namespace
}  // namespace gloo_rocm::amd_isa
