// Calls on a real GPU that another stream keeps busy for seconds. Each runs in a new process, in
// which the library's kernels are not loaded yet.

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
        comm.abort();  // The runtime had no reason to wait for the other stream.
      } catch (const TimeoutError&) {
        return;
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

}  // namespace
}  // namespace gloo_rocm
