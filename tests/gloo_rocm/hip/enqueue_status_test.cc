// The statistics and the status of enqueued calls, on the fake runtime and on a GPU.

#include <gmock/gmock.h>

#include "tests/fixtures/eventually.h"
#include "tests/gloo_rocm/hip/late_rank.h"

namespace gloo_rocm {
namespace {

class EnqueuedStatus : public EnqueueTestPerLayout {
 protected:
  static int size() { return GetParam().ranks_per_host > 0 ? 4 : 3; }
};
GLOO_ROCM_FOR_LAYOUTS(EnqueuedStatus, kOneHost, kOverTcp, kTwoPerHost);

TEST_P(EnqueuedStatus, EachCallAndMessageCountsOnce) {
  run_gpu_ranks(size(), GetParam(), [](GpuRank& gpu) {
    GpuArray data = gpu.filled(400, 0);
    const Statistics before = gpu.comm().statistics();
    gpu.comm().enqueue().allreduce(data.all());
    if (gpu.rank() == 0) gpu.comm().enqueue().send(data.all(), size() - 1);
    if (gpu.rank() == size() - 1) gpu.comm().enqueue().recv(data.all(), 0);
    gpu.comm().synchronize();
    const Statistics after = gpu.comm().statistics();
    EXPECT_EQ(before.collectives, 1U);
    EXPECT_EQ(after.collectives, 2U);
    EXPECT_EQ(after.collective_bytes - before.collective_bytes, 400U);
    EXPECT_EQ(after.sent_bytes, gpu.rank() == 0 ? 400U : 0U);
    EXPECT_EQ(after.received_bytes, gpu.rank() == size() - 1 ? 400U : 0U);
  });
}

TEST_P(EnqueuedStatus, NamesTheRankThatHasNotEnqueuedItsCall) {
  run_gpu_ranks(size(), GetParam(), expect_absent_rank_named);
}

TEST_P(EnqueuedStatus, NamesTheRankThatIsLateAtEveryStep) {
  run_gpu_ranks(size(), GetParam(), expect_straggler_named);
}

TEST_P(EnqueuedStatus, ShowsAReceiveThatWaitsForItsSender) {
  run_gpu_ranks(2, GetParam(), [](GpuRank& gpu) {
    GpuArray data = gpu.filled(400, gpu.rank());
    if (gpu.rank() == 0) {
      gpu.comm().enqueue().recv(data.all(), 1);
    } else {
      RankStatus receiver;
      EXPECT_TRUE(eventually([&] {
        receiver = gpu.comm().status().ranks[0];
        return receiver.time_waiting > std::chrono::milliseconds(50) || !receiver.error.empty();
      }));
      EXPECT_THAT(receiver.call, testing::HasSubstr("recv"));
      EXPECT_THAT(receiver.awaited, testing::ElementsAre(1));
      gpu.comm().enqueue().send(data.all(), 0);
    }
    EXPECT_EQ(data.read(), bytes_of(400, 1));
  });
}

}  // namespace
}  // namespace gloo_rocm
