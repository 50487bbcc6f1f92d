#include "tests/gloo_rocm/hip/late_rank.h"

#include <thread>

#include <gmock/gmock.h>

#include "support/text.h"
#include "tests/fixtures/eventually.h"

namespace gloo_rocm {

void expect_absent_rank_named(GpuRank& gpu) {
  const int late = gpu.size() - 1;
  GpuArray data = gpu.filled(400, 1);
  if (gpu.rank() == late) {
    GroupStatus status;
    EXPECT_TRUE(eventually([&] {
      status = gpu.comm().status();
      return std::ranges::count_if(status.ranks, [](const RankStatus& rank) {
               return rank.time_waiting >= std::chrono::seconds(1) || !rank.error.empty();
             }) >= late;
    }));
    EXPECT_THAT(status.findings,
                testing::ElementsAre(testing::StartsWith(concat("late rank: rank ", late, " ("))));
    EXPECT_THAT(status.ranks[0].call, testing::HasSubstr("uint8 x 400"));
    EXPECT_GE(status.ranks[0].time_in_call, std::chrono::milliseconds(900));
  }
  gpu.comm().enqueue().allreduce(data.all());
  EXPECT_EQ(data.read(), bytes_of(400, gpu.size()));
}

void expect_straggler_named(GpuRank& gpu) {
  const int late = gpu.size() - 1;
  GpuArray data = gpu.filled(400, 0);
  for (int step = 0, is_named = 0; is_named == 0; step += 10) {
    ASSERT_LT(step, 500);
    for (int each = 0; each < 10; ++each) {
      if (gpu.rank() == late) std::this_thread::sleep_for(std::chrono::milliseconds(20));
      gpu.comm().enqueue().allreduce(data.all());
      gpu.drain();
    }
    const std::vector<Straggler> stragglers = gpu.comm().status().stragglers;
    is_named = stragglers.size() == 1 && stragglers.front().rank == late ? 1 : 0;
    gpu.comm().allreduce({&is_named, 1}, ReduceOp::min);
  }
}

}  // namespace gloo_rocm
