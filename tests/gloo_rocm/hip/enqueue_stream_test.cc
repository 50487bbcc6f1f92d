// How enqueued calls fit into streams and captures, and what they refuse. These run on the fake
// runtime and on a GPU.

#include <array>

#include "tests/fixtures/throws.h"
#include "tests/gloo_rocm/hip/gpu_rank.h"
#include "tests/gloo_rocm/hip/poison.h"
#include "tests/gloo_rocm/hip/slow_copy.h"

namespace gloo_rocm {
namespace {

class EnqueuedOnStreams : public EnqueueTestPerLayout {
 protected:
  static constexpr std::size_t kBytes = 10'007;

  // A kernel's first launch loads it, which may wait for the whole GPU.
  static void fill_slowly(GpuRank& gpu, const GpuArray& target, int value) {
    const GpuArray source = gpu.filled(kBytes, value);
    gpu.drain();
    gpu.meet();
    copy_slowly(target.data(), source.data(), kBytes, gpu.stream());
    gpu.meet();
  }

  static bool holds(GpuArray& array, int value) { return array.read() == bytes_of(kBytes, value); }
};
GLOO_ROCM_FOR_LAYOUTS(EnqueuedOnStreams, kOneHost, kOverTcp);

TEST_P(EnqueuedOnStreams, ACallReturnsWhileASlowKernelRunsAndLaterWorkSeesItsResult) {
  run_gpu_ranks(2, GetParam(), [](GpuRank& gpu) {
    GpuArray data = gpu.filled(kBytes, 0);
    GpuArray copy = gpu.filled(kBytes, 0);
    fill_slowly(gpu, data, 3 + gpu.rank());
    gpu.comm().enqueue().allreduce(data.all());
    gpu.comm().enqueue().allreduce(data.all());
    EXPECT_TRUE(is_busy(gpu.stream()));
    check(hipMemcpyAsync(copy.data(), data.data(), kBytes, hipMemcpyDefault, gpu.stream()), "copy");
    EXPECT_TRUE(holds(copy, 14));
    EXPECT_EQ(hipGetLastError(), hipSuccess);
  });
}

// Without with_own_hardware_queue(), CUDA often gives two of the streams one queue.
TEST_P(EnqueuedOnStreams, ThreadsMayStartOnNewStreamsAtTheSameMoment) {
  for (int round = 0; round < (kIsGpuReal ? 30 : 1) && !HasFailure(); ++round) {
    run_gpu_ranks(4, GetParam(), [](GpuRank& gpu) {
      GpuArray data = gpu.filled(kBytes, 1, /*stream_index=*/1);
      gpu.drain();
      gpu.meet();
      for (int call = 0; call < 3; ++call) gpu.comm().enqueue().allreduce(data.all());
      EXPECT_TRUE(holds(data, 64));
    });
  }
}

TEST_P(EnqueuedOnStreams, ACallWaitsNeitherForOtherRanksNorHoldsUpBlockingCalls) {
  run_gpu_ranks(2, GetParam(), [](GpuRank& gpu) {
    GpuArray data = gpu.filled(kBytes, 1);
    if (gpu.rank() == 0) {
      gpu.comm().enqueue().allreduce(data.all());
      EXPECT_TRUE(is_busy(gpu.stream()));
    }
    gpu.meet();
    if (gpu.rank() == 1) gpu.comm().enqueue().allreduce(data.all());
    EXPECT_TRUE(holds(data, 2));

    // Rank 0's stream waits for a message that is sent only after the blocking call.
    GpuArray gate = gpu.filled(1, 0);
    if (gpu.rank() == 0) gpu.comm().enqueue().recv(gate.all(), 1, /*tag=*/1);
    gpu.comm().enqueue().allreduce(data.all());
    int value = 5;
    gpu.comm().allreduce({&value, 1});
    EXPECT_EQ(value, 10);
    if (gpu.rank() == 1) gpu.comm().send({&value, 1, DataType::uint8}, 0, /*tag=*/1);
    EXPECT_TRUE(holds(data, 4));
  });
}

TEST_P(EnqueuedOnStreams, ABarrierHoldsItsStreamUntilAllRanksHaveReachedIt) {
  run_gpu_ranks(3, GetParam(), [](GpuRank& gpu) {
    GpuArray data = gpu.filled(kBytes, 0);
    gpu.drain();
    if (gpu.rank() != 2) gpu.comm().enqueue().barrier({.stream = gpu.stream(1)});
    gpu.meet();
    EXPECT_TRUE(holds(data, 0));
    EXPECT_EQ(is_busy(gpu.stream(1)), gpu.rank() != 2);
    gpu.meet();
    if (gpu.rank() == 2) gpu.comm().enqueue().barrier({.stream = gpu.stream(1)});
    gpu.comm().synchronize();
  });
}

// The second call reads what the first writes, and only the library orders their streams.
TEST_P(EnqueuedOnStreams, CollectivesOnDifferentStreamsRunInTheOrderOfTheCalls) {
  run_gpu_ranks(2, GetParam(), [](GpuRank& gpu) {
    GpuArray data = gpu.filled(kBytes, 0);
    GpuArray result = gpu.filled(kBytes, 0, 1);
    const std::function<void()> both = [&] {
      gpu.comm().enqueue().allreduce(data.all());
      gpu.comm().enqueue().allreduce(data.all().on_device(gpu.stream(1)), result.all());
    };
    fill_slowly(gpu, data, 1 + gpu.rank());
    both();
    EXPECT_TRUE(holds(result, 6));

    const std::function<void()> replay = gpu.capture([&] {
      order_after(gpu.stream(1), gpu.stream());
      both();
      order_after(gpu.stream(), gpu.stream(1));
    });
    for (int round = 0; round < 20; ++round) {
      data.write(bytes_of(kBytes, round));
      replay();
      gpu.drain();
      EXPECT_TRUE(holds(result, 4 * round));
    }
  });
}

// All calls are queued before the first starts, so each knows whether another follows on its
// stream.
TEST_P(EnqueuedOnStreams, SeveralCallsOnOneStreamMayFollowSeveralOnAnother) {
  run_gpu_ranks(2, GetParam(), [](GpuRank& gpu) {
    GpuArray data = gpu.filled(kBytes, 0);
    fill_slowly(gpu, data, 1);
    for (const int stream : {0, 0, 1, 1, 1, 0, 0})
      gpu.comm().enqueue().allreduce(data.all().on_device(gpu.stream(stream)));
    EXPECT_TRUE(holds(data, 128));
    gpu.comm().synchronize();
  });
}

TEST_P(EnqueuedOnStreams, ACapturedCallRunsOnlyWhenReplayedAndMayBeTheFirst) {
  GroupLayout layout = GetParam();
  layout.sets_up = false;
  run_gpu_ranks(3, layout, [](GpuRank& gpu) {
    GpuArray data = gpu.filled(kBytes, 1);
    const auto replay = gpu.capture([&] { gpu.comm().enqueue().allreduce(data.all()); });
    gpu.comm().synchronize();
    EXPECT_TRUE(holds(data, 1));
    replay();
    replay();
    gpu.comm().enqueue().allreduce(data.all());
    replay();
    EXPECT_TRUE(holds(data, 81));
    gpu.comm().check();
  });
}

TEST_P(EnqueuedOnStreams, SynchronizeAndTheDestructorWaitForEnqueuedCalls) {
  run_gpu_ranks(2, GetParam(), [](GpuRank& gpu) {
    GpuArray data = gpu.filled(kBytes, 0);
    GpuArray copy = gpu.filled(kBytes, 0, 1);
    for (const int value : {1, 2}) {
      fill_slowly(gpu, data, value);
      gpu.comm().enqueue().allreduce(data.all());
      gpu.meet();
      value == 1 ? gpu.comm().synchronize() : gpu.destroy_communicator();
      check(hipMemcpyAsync(copy.data(), data.data(), kBytes, hipMemcpyDefault, gpu.stream(1)),
            "copy");
      EXPECT_TRUE(holds(copy, 2 * value));
    }
  });
}

TEST_P(EnqueuedOnStreams, AStreamMayBeDestroyedWhileItsCallIsPending) {
  run_gpu_ranks(2, GetParam(), [](GpuRank& gpu) {
    GpuArray data = gpu.filled(kBytes, 1);
    GpuStream stream = make_user_stream();
    gpu.drain();
    gpu.meet();
    gpu.comm().enqueue().allreduce(data.all().on_device(stream.get()));
    gpu.meet();
    stream.reset();
    gpu.comm().enqueue().allreduce(data.all());
    EXPECT_TRUE(holds(data, 4));
  });
}

class EnqueueRefusals : public EnqueueTest {
 protected:
  static void make_refused_calls(GpuRank& gpu, GpuArray& data, GpuArray& on_other_stream) {
    Calls<Enqueued> calls = gpu.comm().enqueue();
    std::array<float, 4> host{};
    const auto is_refused = testing::Throws<InvalidArgument>();
    EXPECT_THAT_CALL([&] { calls.allreduce(std::span<float>(host)); }, is_refused);
    EXPECT_THAT_CALL([&] { calls.send(std::span<float>(host), 0); }, is_refused);
    EXPECT_THAT_CALL([&] { calls.recv(std::span<float>(host), 0); }, is_refused);
    EXPECT_THAT_CALL([&] { calls.allreduce(data.all(), on_other_stream.all()); },
                     throws_saying("stream"));
    const std::array tensors{data.all(), on_other_stream.all()};
    EXPECT_THAT_CALL([&] { calls.allreduce_fused(tensors); }, throws_saying("stream"));
    EXPECT_THAT_CALL([&] { calls.allreduce(data.all(), ReduceOp::sum, {.tag = 7}); },
                     throws_saying("tag"));
    EXPECT_THAT_CALL([&] { calls.split(0); }, throws_saying("split"));
    EXPECT_THAT_CALL([&] { calls.broadcast(data.all(), gpu.size()); }, throws_saying("root"));
  }
};

TEST_F(EnqueueRefusals, TheyChangeNothingAndLeaveTheCommunicatorUsable) {
  for (const bool sets_up : {false, true}) {
    run_gpu_ranks(2, {.sets_up = sets_up}, [](GpuRank& gpu) {
      GpuArray data = gpu.filled(16, 1);
      GpuArray other = gpu.filled(16, 2, 1);
      make_refused_calls(gpu, data, other);
      EXPECT_EQ(data.read(), bytes_of(16, 1));
      EXPECT_EQ(other.read(), bytes_of(16, 2));
      gpu.expect_sum(gpu.comm(), 16);
    });
  }
}

TEST_F(EnqueueRefusals, TheyLeaveACaptureUsableAsDoBlockingAndAsynchronousCalls) {
  run_gpu_ranks(2, {}, [](GpuRank& gpu) {
    Communicator& comm = gpu.comm();
    GpuArray data = gpu.filled(16, 1);
    GpuArray other = gpu.filled(16, 2, 1);
    const auto replay = gpu.capture([&] {
      comm.enqueue().allreduce(data.all());
      make_refused_calls(gpu, data, other);
      const auto is_refused = throws_saying("captured");
      EXPECT_THAT_CALL([&] { comm.allreduce(data.all()); }, is_refused);
      EXPECT_THAT_CALL([&] { comm.async().allreduce(data.all()); }, is_refused);
      EXPECT_THAT_CALL([&] { comm.send(data.all(), 0); }, is_refused);
      EXPECT_THAT_CALL([&] { comm.async().recv(data.all(), 0); }, is_refused);
      comm.enqueue().allreduce(data.all());
    });
    replay();
    EXPECT_EQ(data.read(), bytes_of(16, 4));
    gpu.expect_sum(comm, 16);
    int value = 1;
    comm.allreduce({&value, 1});
    EXPECT_EQ(value, 2);
  });
}

TEST_F(EnqueueRefusals, AReplayStillMatchesADirectCallAfterAllRanksHaveRefusedACall) {
  for (const GroupLayout& layout : {kOneHost, kOverTcp}) {
    run_gpu_ranks(2, layout, [](GpuRank& gpu) {
      GpuArray data = gpu.filled(400'000, 1);
      const std::function<void()> call = [&] { gpu.comm().enqueue().allreduce(data.all()); };
      gpu.comm().skip_collective();
      const std::function<void()> replay = gpu.capture(call);
      for (int round = 0; round < 4; ++round) {
        (round % 2 == gpu.rank() ? replay : call)();
        EXPECT_TRUE(data.read() == bytes_of(400'000, 2 << round));
        EXPECT_THROW(gpu.comm().enqueue().broadcast(data.all(), gpu.size()), InvalidArgument);
      }
      gpu.comm().check();
    });
  }
}

TEST_F(EnqueueRefusals, AReplayDoesNotTakeThePlaceOfACallThatOnlyItsRankHasRefused) {
  for (const GroupLayout& layout : {kOneHost, kOverTcp}) {
    run_gpu_ranks(2, layout, [](GpuRank& gpu) {
      GpuArray data = gpu.filled(400'000, 1);
      const auto replay = gpu.capture([&] { gpu.comm().enqueue().allreduce(data.all()); });
      if (gpu.rank() == 0) gpu.comm().skip_collective();
      replay();
      EXPECT_TRUE(is_poisoned(DataType::uint8, data.read()));
      EXPECT_THAT_CALL([&] { gpu.comm().check(); }, throws_saying<MismatchError>("refused"));
    });
  }
}

TEST_F(EnqueueRefusals, ACommunicatorKeepsToTheGpuOfItsFirstCall) {
  if (device_backend().device_count() < 2) GTEST_SKIP() << "needs two GPUs";
  run_gpu_ranks(1, {}, [](GpuRank& gpu) {
    {
      const CurrentDevice other(1);
      GpuMemory data(bytes_of(16, 1));
      EXPECT_THAT_CALL([&] { gpu.comm().enqueue().allreduce(data.view(0, 16, DataType::uint8)); },
                       throws_saying("GPU 0", "GPU 1"));
    }
    gpu.expect_sum(gpu.comm(), 16, 3);
  });
}

}  // namespace
}  // namespace gloo_rocm
