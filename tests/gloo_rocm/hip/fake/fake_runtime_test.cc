// The fake runtime's own graphs, events and kernels, on which other tests rely to find faults.

#include "tests/gloo_rocm/hip/fake/fake_runtime.h"

#include <atomic>
#include <set>
#include <string>

#include <gmock/gmock.h>

#include "gloo_rocm/hip/graph.h"
#include "tests/fixtures/eventually.h"
#include "tests/gloo_rocm/hip/gpu_memory.h"

namespace gloo_rocm {
namespace {

class FakeRuntime : public testing::Test {
 protected:
  void TearDown() override { fake::reset(); }

  static void note(const GpuStream& stream, std::string& order, char letter) {
    fake::enqueue(stream.get(), [&order, letter] { order += letter; });
  }
};

TEST_F(FakeRuntime, AGraphRunsOnlyWhenReplayedAndItsBranchesInEitherOrder) {
  for (const bool has_one_queue : {false, true}) {
    fake::reset({.has_one_queue = has_one_queue});
    const GpuStream trunk = make_user_stream();
    const GpuStream branch = make_user_stream();
    std::string order;
    const auto replay = capture_graph(0, trunk.get(), [&] {
      note(trunk, order, 'a');
      order_after(branch.get(), trunk.get());
      note(trunk, order, 'b');
      note(branch, order, 'c');
      order_after(trunk.get(), branch.get());
      note(trunk, order, 'd');
    });
    std::set<std::string> orders;
    for (int round = 0; round < 100; ++round) {
      replay();
      ASSERT_EQ(hipStreamSynchronize(trunk.get()), hipSuccess);
      orders.insert(std::exchange(order, ""));
    }
    EXPECT_THAT(orders, testing::ElementsAre("abcd", "acbd"));
  }
}

TEST_F(FakeRuntime, ACaptureFailsOverABranchThatIsNotJoined) {
  const GpuStream trunk = make_user_stream();
  const GpuStream branch = make_user_stream();
  ASSERT_EQ(hipStreamBeginCapture(trunk.get(), hipStreamCaptureModeGlobal), hipSuccess);
  order_after(branch.get(), trunk.get());
  fake::enqueue(branch.get(), [] {});
  hipGraph_t graph = nullptr;
  EXPECT_EQ(hipStreamEndCapture(trunk.get(), &graph), hipErrorStreamCaptureUnjoined);
  forget_last_error();
}

TEST_F(FakeRuntime, BlocksHoldUpTheirOwnQueueAndNoOther) {
  const GpuStream first = make_user_stream();
  const GpuStream second = make_user_stream();
  std::atomic<int> arrived = 0;
  std::atomic<int> left = 0;
  const auto meet = [&](unsigned /*block*/) {
    ++arrived;
    EXPECT_TRUE(eventually([&] { return arrived == 5; }));
    ++left;
  };
  ASSERT_EQ(fake::launch_blocks(first.get(), 3, meet), hipSuccess);
  fake::enqueue(first.get(), [&] { EXPECT_GE(left, 3); });
  ASSERT_EQ(fake::launch_blocks(second.get(), 2, meet), hipSuccess);
  order_after(second.get(), first.get());
  ASSERT_EQ(hipStreamSynchronize(second.get()), hipSuccess);
  EXPECT_EQ(left, 5);
}

TEST_F(FakeRuntime, AStreamWaitsForAWordOfRegisteredMemory) {
  const GpuStream stream = make_user_stream();
  std::atomic<std::uint64_t> word = 6;
  void* address = nullptr;
  ASSERT_EQ(hipHostRegister(&word, sizeof word, hipHostRegisterMapped), hipSuccess);
  ASSERT_EQ(hipHostGetDevicePointer(&address, &word, 0), hipSuccess);
  ASSERT_EQ(hipStreamWaitValue64(stream.get(), address, 7, hipStreamWaitValueGte), hipSuccess);
  ASSERT_EQ(hipStreamWriteValue64(stream.get(), address, 20, 0), hipSuccess);
  EXPECT_EQ(word.exchange(8), 6);
  ASSERT_EQ(hipHostUnregister(&word), hipSuccess);
  EXPECT_EQ(word, 20);
}

}  // namespace
}  // namespace gloo_rocm
