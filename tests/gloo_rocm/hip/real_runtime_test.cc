// What only a real runtime shows: how its loading of kernels, its teardown at exit and its reset of
// a context meet the library.

#include <cstdlib>

#include "tests/fixtures/ranks.h"
#include "tests/gloo_rocm/hip/gpu_memory.h"
#include "tests/gloo_rocm/hip/slow_copy.h"

namespace gloo_rocm {
namespace {

using reference::Bytes;
using namespace std::chrono_literals;

class BusyGpu : public testing::TestWithParam<bool> {
 protected:
  void SetUp() override {
    if (const std::string why = gpu_obstacle(); !why.empty()) GTEST_SKIP() << why;
    GTEST_FLAG_SET(death_test_style, "threadsafe");
  }

  // Needs a new process, in which the library's kernels are not loaded yet.
  // Exits with 0 if the GPU is still busy once the communicator has been destroyed.
  [[noreturn]] static void call_and_exit(bool drains_the_gpu) {
    GpuMemory input(Bytes(8, std::byte{1}));
    GpuMemory output(Bytes(8));
    GpuMemory foreign(Bytes(16));
    output.read();
    for (int i = 0; i < 16; ++i)
      copy_slowly(foreign.data(), foreign.data() + 8, 8, foreign.stream());
    run_ranks(1, {}, [&](Communicator& comm) {
      try {
        comm.allreduce(input.view(0, 8, DataType::uint8), output.view(0, 8, DataType::uint8),
                       ReduceOp::sum, {.timeout = 100ms});
      } catch (const TimeoutError&) {
        return;  // Whether the call is held up depends on the runtime.
      }
    });
    const bool was_busy = hipStreamQuery(foreign.stream()) == hipErrorNotReady;
    if (drains_the_gpu) static_cast<void>(hipStreamSynchronize(foreign.stream()));
    std::exit(was_busy ? 0 : 1);  // NOLINT(concurrency-mt-unsafe): that is what is being tested.
  }
};
INSTANTIATE_TEST_SUITE_P(, BusyGpu, testing::Bool(),
                         [](const auto& each) { return each.param ? "drained" : "still_busy"; });

TEST_P(BusyGpu, AFirstCallEndsInTimeAndTheProcessExitsCleanly) {
  EXPECT_EXIT(call_and_exit(GetParam()), testing::ExitedWithCode(0), "");
}

TEST(ResetGpu, ServesNewCommunicators) {
  if (const std::string why = gpu_obstacle(); !why.empty()) GTEST_SKIP() << why;
  constexpr std::size_t kBytes = 1 << 20;
  for (int round = 0; round < 4; ++round) {
    if (round % 2 == 0) check(hipDeviceReset(), "reset the GPU");
    run_ranks(2, {}, [&](Communicator& comm) {
      GpuMemory data(Bytes(kBytes, std::byte(round)));
      comm.allreduce(data.view(0, kBytes, DataType::uint8));
      EXPECT_TRUE(data.read() == Bytes(kBytes, std::byte(2 * round)));
    });
  }
}

}  // namespace
}  // namespace gloo_rocm
