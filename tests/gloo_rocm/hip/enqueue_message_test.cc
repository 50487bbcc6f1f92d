// Enqueued sends and receives, on the fake runtime and on a GPU.

#include <set>

#include "tests/gloo_rocm/hip/messages.h"

namespace gloo_rocm {
namespace {

using reference::Bytes;

class EnqueuedMessages : public EnqueueTestPerLayout {};
GLOO_ROCM_FOR_LAYOUTS(EnqueuedMessages, kOneHost, kOverTcp, kOverFabric);

TEST_P(EnqueuedMessages, EachRankOfARingMaySendBeforeItReceivesOnOneStream) {
  GroupLayout layout = GetParam();
  layout.memory_bytes = 21 << 20;
  run_gpu_ranks(3, layout, [](GpuRank& gpu) {
    const int previous = (gpu.rank() + 2) % 3;
    for (const std::size_t bytes : {0, 1, 4099, 300'001, 10'000'019}) {
      gpu.reuse_memory();
      GpuArray sent = gpu.upload(payload(bytes, gpu.rank()));
      GpuArray received = gpu.filled(bytes, 0);
      gpu.comm().enqueue().send(sent.all(), (gpu.rank() + 1) % 3);
      gpu.comm().enqueue().recv(received.all(), previous);
      EXPECT_TRUE(is_payload(received.read(), previous)) << bytes << " bytes";
    }
    gpu.comm().synchronize();
  });
}

TEST_P(EnqueuedMessages, TagsPickTheMessageAndOneTagKeepsItsOrder) {
  run_gpu_ranks(2, GetParam(), [](GpuRank& gpu) {
    if (gpu.rank() == 0) {
      for (int i = 0; i < 9; ++i) send_payload(gpu, 99, i, 1, i % 3);
    } else {
      for (const int i : {1, 4, 0, 2, 7, 5, 3, 8, 6})
        EXPECT_TRUE(receives_payload(gpu, 99, i, 0, i % 3));
    }
    gpu.comm().synchronize();
  });
}

TEST_P(EnqueuedMessages, AReceiveFromAnyRankGetsEachSendersMessageOnce) {
  run_gpu_ranks(4, GetParam(), [](GpuRank& gpu) {
    send_payload(gpu, 777, gpu.rank(), 0, 5);
    if (gpu.rank() != 0) return;
    std::set<Bytes> received;
    std::set<Bytes> expected;
    for (int rank = 0; rank < 4; ++rank) {
      GpuArray data = gpu.filled(777, 0);
      gpu.comm().enqueue().recv(data.all(), kAnyRank, 5);
      received.insert(data.read());
      expected.insert(payload(777, rank));
    }
    EXPECT_TRUE(received == expected);
  });
}

TEST_P(EnqueuedMessages, WithATagTheyMatchBlockingCallsOnHostMemory) {
  run_gpu_ranks(2, GetParam(), [](GpuRank& gpu) {
    for (const std::size_t bytes : {5, 3'000'017}) {
      if (gpu.rank() == 0) {
        GpuArray data = gpu.filled(bytes, 0);
        gpu.comm().enqueue().recv(data.all(), 1, 1);
        gpu.comm().enqueue().send(data.all(), 1, 2);
        gpu.meet();
      } else {
        const Bytes sent = payload(bytes, 9);
        Bytes echo(bytes);
        gpu.meet();
        gpu.comm().send(std::span(sent), 0, 1);
        gpu.comm().recv(std::span(echo), 0, 2);
        EXPECT_TRUE(is_payload(echo, 9));
      }
    }
  });
}

TEST_P(EnqueuedMessages, ABufferMayBeOverwrittenByTheNextWorkOnItsStream) {
  constexpr std::size_t kBytes = 2'000'003;
  run_gpu_ranks(2, GetParam(), [&](GpuRank& gpu) {
    GpuArray data = gpu.upload(payload(kBytes, gpu.rank()));
    GpuArray zeros = gpu.filled(kBytes, 0);
    if (gpu.rank() == 0) {
      gpu.comm().enqueue().send(data.all(), 1);
      check(hipMemcpyAsync(data.data(), zeros.data(), kBytes, hipMemcpyDefault, gpu.stream()),
            "copy");
    }
    gpu.meet();
    if (gpu.rank() == 1) gpu.comm().enqueue().recv(data.all(), 0);
    EXPECT_TRUE(data.read() == (gpu.rank() == 0 ? Bytes(kBytes) : payload(kBytes, 0)));
  });
}

TEST_P(EnqueuedMessages, APendingReceiveHoldsUpNoCollectiveOnAnotherStream) {
  run_gpu_ranks(2, GetParam(), [](GpuRank& gpu) {
    GpuArray data = gpu.upload(payload(64, gpu.rank()), 1);
    if (gpu.rank() == 0) gpu.comm().enqueue().recv(data.all(), 1);
    gpu.expect_sum(gpu.comm(), 100);
    gpu.meet();
    if (gpu.rank() == 1) gpu.comm().enqueue().send(data.all(), 0);
    EXPECT_TRUE(is_payload(data.read(), 1));
  });
}

TEST_P(EnqueuedMessages, TheyNeedNoCollectiveBeforeThem) {
  GroupLayout layout = GetParam();
  layout.sets_up = false;
  run_gpu_ranks(3, layout, [](GpuRank& gpu) {
    // One rank after the other, since a rank's first message may allocate.
    GpuArray data = gpu.upload(payload(64, gpu.rank()));
    if (gpu.rank() == 1) gpu.comm().enqueue().send(data.all(), 0);
    gpu.meet();
    if (gpu.rank() == 0) gpu.comm().enqueue().recv(data.all(), 1);
    EXPECT_TRUE(is_payload(data.read(), std::max(gpu.rank(), 1)));
  });
}

TEST_P(EnqueuedMessages, EachReplayOfAGraphSendsTheDataOfThatMoment) {
  run_gpu_ranks(3, GetParam(), [](GpuRank& gpu) {
    const int previous = (gpu.rank() + 2) % 3;
    for (const std::size_t bytes : {17, 1'000'003}) {
      GpuArray sent = gpu.filled(bytes, 0);
      GpuArray received = gpu.filled(bytes, 0);
      const std::function<void()> pass_on = [&] {
        gpu.comm().enqueue().send(sent.all(), (gpu.rank() + 1) % 3);
        gpu.comm().enqueue().recv(received.all(), previous);
      };
      const std::function<void()> replay = gpu.capture(pass_on);
      for (int round = 0; round < 6; ++round) {
        sent.write(payload(bytes, 3 * round + gpu.rank()));
        (round % 3 == gpu.rank() ? pass_on : replay)();
        EXPECT_TRUE(is_payload(received.read(), 3 * round + previous)) << "in round " << round;
      }
    }
    gpu.comm().check();
  });
}

}  // namespace
}  // namespace gloo_rocm
