// Every path of device data gives libfabric the GPU's pinned rings, and not copies of them. The
// transport's own tests show what it then does with a ring.

#include <gmock/gmock.h>

#include "gloo_rocm/p2p/unexpected_room.h"
#include "tests/fixtures/warnings.h"
#include "tests/gloo_rocm/hip/gpu_rank.h"

namespace gloo_rocm {
namespace {

class GpuRings : public EnqueueTestPerLayout {
 protected:
  // A smaller message that comes before its receive would be buffered on the host.
  static constexpr std::size_t kBytes = UnexpectedRoom::kBytes + 17;

  // A rank registers a ring for a send, and for a receive whose sender has offered one.
  static void expect_both_ranks_to_register(const std::function<void(GpuRank&)>& body) {
    GroupLayout layout = GetParam();
    layout.sets_up = false;
    layout.memory_bytes = 3 * kBytes;
    layout.options.rails = 1;
    const std::string log = log_of(LogLevel::debug, [&] { run_gpu_ranks(2, layout, body); });
    EXPECT_THAT(log, testing::ContainsRegex("GPU's rings in place.*GPU's rings in place"));
  }

  static void expect_message_to_register(bool is_enqueued) {
    expect_both_ranks_to_register([is_enqueued](GpuRank& gpu) {
      Communicator& comm = gpu.comm();
      if (is_enqueued) gpu.set_up(comm);
      GpuArray data = gpu.filled(kBytes, gpu.rank() == 0 ? 7 : 0);
      if (gpu.rank() == 0) {
        is_enqueued ? void(comm.enqueue().send(data.all(), 1)) : void(comm.send(data.all(), 1));
      } else {
        is_enqueued ? void(comm.enqueue().recv(data.all(), 0)) : void(comm.recv(data.all(), 0));
      }
      EXPECT_TRUE(data.read() == bytes_of(kBytes, 7));
    });
  }
};
GLOO_ROCM_FOR_LAYOUTS(GpuRings, kOverFabric);

TEST_P(GpuRings, ServeABlockingCollective) {
  expect_both_ranks_to_register([](GpuRank& gpu) {
    GpuArray data = gpu.filled(kBytes, gpu.rank() + 1);
    gpu.comm().allreduce(data.all());
    EXPECT_TRUE(data.read() == bytes_of(kBytes, 3));
  });
}

TEST_P(GpuRings, ServeAnEnqueuedCollective) {
  expect_both_ranks_to_register([](GpuRank& gpu) {
    gpu.set_up(gpu.comm());
    gpu.expect_sum(gpu.comm(), kBytes);
  });
}

TEST_P(GpuRings, ServeABlockingMessage) {
  expect_message_to_register(/*is_enqueued=*/false);
}

TEST_P(GpuRings, ServeAnEnqueuedMessage) {
  expect_message_to_register(/*is_enqueued=*/true);
}

}  // namespace
}  // namespace gloo_rocm
