// What a program may do with its streams while a call is pending, on the fake runtime and on a GPU.

#include <barrier>
#include <optional>

#include "tests/fixtures/ranks.h"
#include "tests/gloo_rocm/hip/gpu_memory.h"
#include "tests/gloo_rocm/hip/slow_copy.h"

namespace gloo_rocm {
namespace {

using reference::Bytes;

class CallersStream : public testing::TestWithParam<std::size_t> {
 protected:
  void SetUp() override {
    if (const std::string why = gpu_obstacle(); !why.empty()) GTEST_SKIP() << why;
  }
};
INSTANTIATE_TEST_SUITE_P(Bytes, CallersStream, testing::Values(8, 1 << 20),
                         testing::PrintToStringParamName());

// Rank 0 captures the stream of a call that is still waiting for it. Meanwhile the library's thread
// polls, allocates and launches, and rank 1 makes a blocking call and destroys its communicator.
TEST_P(CallersStream, ACaptureSurvivesTheCallsOfAllThreads) {
  const std::size_t bytes = GetParam();
  std::barrier together(2);
  run_ranks(2, {}, [&](Communicator& world) {
    GpuMemory ones(Bytes(bytes, std::byte{1}));
    GpuMemory data{Bytes(bytes)};
    ones.read();
    copy_slowly(data.data(), ones.data(), bytes, data.stream());
    const Buffer buffer = data.view(0, bytes, DataType::uint8);
    std::optional comm(world.split(0));
    if (world.rank() == 0) {
      const Work work = comm->async().allreduce(buffer);
      EXPECT_EQ(hipStreamBeginCapture(data.stream(), hipStreamCaptureModeGlobal), hipSuccess);
      together.arrive_and_wait();
      EXPECT_NO_THROW(work.wait());
    } else {
      together.arrive_and_wait();
      EXPECT_NO_THROW(comm->allreduce(buffer));
    }
    comm.reset();
    together.arrive_and_wait();
    if (hipGraph_t graph = nullptr; world.rank() == 0) {
      EXPECT_EQ(hipStreamEndCapture(data.stream(), &graph), hipSuccess);
      EXPECT_EQ(hipGraphDestroy(graph), hipSuccess);
    }
    together.arrive_and_wait();
    EXPECT_TRUE(data.read() == Bytes(bytes, std::byte{2}));
  });
}

TEST_P(CallersStream, ItMayBeDestroyedOnceTheCallHasStarted) {
  const std::size_t bytes = GetParam();
  run_ranks(2, {}, [&](Communicator& comm) {
    GpuMemory ones(Bytes(bytes, std::byte{1}));
    GpuMemory data{Bytes(bytes)};
    ones.read();
    data.read();
    GpuStream stream = make_user_stream();
    copy_slowly(data.data(), ones.data(), bytes, stream.get());
    const Work work =
        comm.async().allreduce(Buffer(data.data(), bytes, DataType::uint8).on_device(stream.get()));
    stream.reset();
    work.wait();
    EXPECT_TRUE(data.read() == Bytes(bytes, std::byte{2}));
  });
}

}  // namespace
}  // namespace gloo_rocm
