// What bindings use beside the calls: prepare_gpu(), has_enqueued_calls() and tools::GpuRuntime.
// These run on the fake runtime and on a GPU.

#include "gloo_rocm/tools.h"
#include "tests/fixtures/eventually.h"
#include "tests/fixtures/throws.h"
#include "tests/gloo_rocm/hip/batches.h"

namespace gloo_rocm {
namespace {

class GpuBindings : public EnqueueTestPerLayout {
 protected:
  static GroupLayout unprepared() {
    GroupLayout layout = GetParam();
    layout.sets_up = false;
    return layout;
  }
};
GLOO_ROCM_FOR_LAYOUTS(GpuBindings, kOneHost, kOverTcp);

TEST_P(GpuBindings, AfterPrepareGpuTheFirstCollectiveWaitsForNoRank) {
  run_gpu_ranks(2, unprepared(), [](GpuRank& gpu) {
    gpu.comm().prepare_gpu(current_gpu());
    EXPECT_FALSE(gpu.comm().has_enqueued_calls());
    GpuArray data = gpu.filled(16, 1);
    for (const int rank : {0, 1}) {
      gpu.meet();
      if (rank == gpu.rank()) gpu.comm().enqueue().allreduce(data.all());
    }
    EXPECT_EQ(data.read(), bytes_of(16, 2));
    if (gpu.rank() == 0) gpu.comm().prepare_gpu(current_gpu());  // It has nothing left to do.
    gpu.expect_sum(gpu.comm(), 16);
    gpu.comm().barrier();
  });
}

TEST_P(GpuBindings, PrepareGpuRefusesAGpuThatIsMissingOrNotTheCommunicators) {
  run_gpu_ranks(2, unprepared(), [](GpuRank& gpu) {
    Communicator& comm = gpu.comm();
    const int count = device_backend().device_count();
    for (const int missing : {-1, count}) {
      EXPECT_THAT_CALL([&] { comm.prepare_gpu(missing); },
                       throws_saying(concat("the GPU is ", missing)));
    }
    comm.prepare_gpu(current_gpu());
    if (count > 1) {
      EXPECT_THAT_CALL([&] { comm.prepare_gpu((current_gpu() + 1) % count); },
                       throws_saying(concat("run on GPU ", current_gpu())));
    }
    gpu.expect_sum(comm, 16);
    comm.barrier();
  });
}

TEST_P(GpuBindings, PrepareGpuNamesARankThatIsInAnotherCall) {
  run_gpu_ranks(2, unprepared(), [](GpuRank& gpu) {
    Communicator& comm = gpu.comm();
    EXPECT_THAT_CALL([&] { gpu.rank() == 0 ? comm.prepare_gpu(current_gpu()) : comm.barrier(); },
                     throws_saying<MismatchError>("rank 0", "rank 1"));
  });
}

TEST_P(GpuBindings, HasEnqueuedCallsHoldsWhileACallOrAReplayWaitsForAnotherRank) {
  run_gpu_ranks(2, GetParam(), [](GpuRank& gpu) {
    Communicator& comm = gpu.comm();
    GpuArray data = gpu.filled(16, 0);
    TestBatch batch(gpu, {{1, 0, 99}});
    const std::function<void()> collective = [&] { comm.enqueue().allreduce(data.all()); };
    const std::function<void()> message = [&] { batch.enqueue(); };
    const auto expect_busy_until_rank_1_comes = [&](const std::function<void()>& call,
                                                    bool is_replay) {
      if (gpu.rank() == 0) {
        EXPECT_TRUE(eventually([&] { return !comm.has_enqueued_calls(); }));
        call();
        EXPECT_TRUE(eventually([&] { return comm.has_enqueued_calls() || !is_replay; }));
        EXPECT_TRUE(comm.has_enqueued_calls());
      }
      gpu.meet();
      if (gpu.rank() == 1) call();
      gpu.drain();
      EXPECT_TRUE(eventually([&] { return !comm.has_enqueued_calls(); }));
    };
    for (const auto& call : {collective, message}) {
      expect_busy_until_rank_1_comes(call, /*is_replay=*/false);
      expect_busy_until_rank_1_comes(gpu.capture(call), /*is_replay=*/true);
    }
    comm.check();
  });
}

TEST_P(GpuBindings, HasEnqueuedCallsIsFalseBeforeTheFirstCallAndAfterAFailure) {
  run_gpu_ranks(2, unprepared(), [](GpuRank& gpu) {
    EXPECT_FALSE(gpu.comm().has_enqueued_calls());
    gpu.set_up(gpu.comm());
    if (gpu.rank() == 1) return;
    gpu.comm().enqueue().barrier({.stream = gpu.stream()});
    gpu.comm().abort();
    EXPECT_FALSE(gpu.comm().has_enqueued_calls());
  });
}

class GpuRuntimeTools : public EnqueueTest {
 protected:
  static const tools::GpuRuntime& runtime() { return device_backend(); }
};

TEST_F(GpuRuntimeTools, KnowEachGpuAndWhichIsCurrent) {
  for (int device = 0; device < runtime().device_count(); ++device) {
    const CurrentDevice current(device);
    EXPECT_EQ(runtime().current_device(), device);
    EXPECT_THAT(runtime().architecture(device), testing::MatchesRegex("(gfx|sm_)[0-9]+.*"));
  }
  EXPECT_THROW(runtime().architecture(runtime().device_count()), DeviceError);
  forget_last_error();
}

TEST_F(GpuRuntimeTools, KnowWhichMemoryAKernelCanReach) {
  const DeviceMemory on_device = allocate_on_device(64);
  const PinnedMemory pinned = allocate_pinned(64);
  const std::vector<std::byte> ordinary(64);
  EXPECT_TRUE(runtime().can_reach(on_device.get() + 63));
  EXPECT_TRUE(runtime().can_reach(pinned.get() + 63));
  EXPECT_FALSE(runtime().can_reach(ordinary.data()));
  EXPECT_FALSE(runtime().can_reach(nullptr));
  EXPECT_EQ(hipGetLastError(), hipSuccess);
}

// Rank 0's receive keeps its stream 0 waiting until the copy has been queued on stream 1.
TEST_F(GpuRuntimeTools, OrderACopyAfterAnotherStreamAlsoInAGraph) {
  run_gpu_ranks(2, {}, [](GpuRank& gpu) {
    GpuArray message = gpu.filled(99, 0);
    GpuArray copy = gpu.filled(99, 0);
    const std::function<void()> pass_on = [&] {
      if (gpu.rank() == 1) return;
      gpu.comm().enqueue().recv(message.all(), 1);
      runtime().order_after(current_gpu(), gpu.stream(1), gpu.stream(0));
      runtime().enqueue_copy(current_gpu(), copy.data(), message.data(), 99, gpu.stream(1));
      runtime().order_after(current_gpu(), gpu.stream(0), gpu.stream(1));
    };
    for (int round = 0; const auto& call : {pass_on, gpu.capture(pass_on)}) {
      call();
      gpu.meet();
      if (gpu.rank() == 1) send_payload(gpu, 99, round, 0);
      EXPECT_TRUE(gpu.rank() == 1 || is_payload(copy.read(), round));
      ++round;
    }
  });
}

}  // namespace
}  // namespace gloo_rocm
