// Asynchronous calls, messages and failures on device buffers, on the fake runtime and on a GPU.

#include <array>
#include <barrier>
#include <latch>

#include "tests/fixtures/eventually.h"
#include "tests/fixtures/killable_group.h"
#include "tests/fixtures/ranks.h"
#include "tests/fixtures/throws.h"
#include "tests/gloo_rocm/hip/gpu_memory.h"
#include "tests/gloo_rocm/hip/slow_copy.h"

namespace gloo_rocm {
namespace {

using reference::Bytes;

Bytes noise(std::size_t size, std::uint64_t seed) {
  return reference::random_elements(DataType::uint8, size, seed);
}

class QueuedOnDevice : public PerTransport {
 protected:
  void SetUp() override {
    PerTransport::SetUp();
    if (const std::string why = gpu_obstacle(); !why.empty()) GTEST_SKIP() << why;
  }
};
GLOO_ROCM_FOR_EACH_TRANSPORT(QueuedOnDevice);

// All of them wait behind a slow kernel, and each adds to the result of the one before.
TEST_P(QueuedOnDevice, AThousandCallsComplete) {
  constexpr std::size_t kLarge = 300'000;
  run_ranks(3, options(), [](Communicator& comm) {
    GpuMemory ones(Bytes(kLarge, std::byte{1}));
    GpuMemory data{Bytes(kLarge)};
    ones.read();
    copy_slowly(data.data(), ones.data(), kLarge, data.stream());
    Bytes expected(kLarge, std::byte{1});
    Work last;
    for (std::size_t call = 0; call < 1000; ++call) {
      const std::size_t count = call % 100 == 50 ? kLarge : 1 + call;
      last = comm.async().allreduce(data.view(0, count, DataType::uint8));
      for (std::byte& value : std::span(expected).first(count)) value = std::byte(3 * int(value));
    }
    ASSERT_TRUE(eventually([&] { return last.is_done(); }));
    last.wait();
    EXPECT_TRUE(reference::same_elements(DataType::uint8, data.read(), expected));
    comm.barrier();
  });
}

TEST_P(QueuedOnDevice, TaggedCallsMayStartInAnyOrder) {
  constexpr std::size_t kBytes = 300'000;
  run_ranks(2, options(), [](Communicator& comm) {
    std::array data{GpuMemory::upload(Bytes(kBytes, std::byte{1})),
                    GpuMemory::upload(Bytes(kBytes, std::byte{10})),
                    GpuMemory::upload(Bytes(kBytes, std::byte{100}))};
    std::vector<Work> works;
    for (std::uint64_t i = 0; i < 3; ++i) {
      const std::uint64_t tag = comm.rank() == 0 ? i : 2 - i;
      works.push_back(comm.async().allreduce(data[tag]->view(0, kBytes, DataType::uint8),
                                             ReduceOp::sum, {.tag = tag}));
    }
    for (const Work& work : works) work.wait();
    for (const auto& [tag, sum] : {std::pair{0, 2}, {1, 20}, {2, 200}})
      EXPECT_TRUE(data[tag]->read() == Bytes(kBytes, std::byte(sum))) << "tag " << tag;
  });
}

TEST_P(QueuedOnDevice, ACallOnAStreamThatIsBeingCapturedIsRefused) {
  run_ranks(1, options(), [](Communicator& comm) {
    GpuMemory data{Bytes(8)};
    data.read();
    ASSERT_EQ(hipStreamBeginCapture(data.stream(), hipStreamCaptureModeThreadLocal), hipSuccess);
    EXPECT_THAT_CALL([&] { comm.allreduce(data.view(0, 8, DataType::uint8)); },
                     throws_saying<InvalidArgument>("is being captured"));
    hipGraph_t graph = nullptr;
    ASSERT_EQ(hipStreamEndCapture(data.stream(), &graph), hipSuccess);
    EXPECT_EQ(hipGraphDestroy(graph), hipSuccess);
    comm.allreduce(data.view(0, 8, DataType::uint8));
  });
}

TEST_P(QueuedOnDevice, MessagesPassBetweenAnyKindsOfMemory) {
  const std::array<Upload, 2> kinds{in_host_memory, GpuMemory::upload};
  run_ranks(2, options(), [&](Communicator& comm) {
    for (const std::size_t size : {0, 7, 255 << 10, 700'001}) {
      const std::array contents{noise(size + 1, 0), noise(size + 1, 1)};
      for (const int mix : {1, 2, 3}) {
        for (const int peer : {comm.rank(), 1 - comm.rank()}) {
          const auto source = kinds[mix % 2](contents[comm.rank()]);
          const auto target = kinds[mix / 2](Bytes(size + 1, contents[peer].back()));
          const ConstBuffer input = source->view(0, size, DataType::uint8);
          // Both ranks may block in their sends, so that each takes in the other's unasked.
          const Work sent = size % 2 == 0 ? comm.async().send(input, peer, peer == comm.rank())
                                          : (comm.send(input, peer, peer == comm.rank()), Work());
          EXPECT_EQ(
              comm.recv(target->view(0, size, DataType::uint8), kAnyRank, peer == comm.rank()),
              peer);
          sent.wait();
          EXPECT_TRUE(reference::same_elements(DataType::uint8, target->read(), contents[peer]))
              << size << " bytes, mix " << mix;
        }
      }
    }
  });
}

TEST_P(QueuedOnDevice, AShorterSynchronousMessageLeavesTheRestOfTheBufferAlone) {
  constexpr std::size_t kRoom = 700'000;
  const std::array<Upload, 2> kinds{in_host_memory, GpuMemory::upload};
  run_ranks(2, options(), [&](Communicator& comm) {
    for (const std::size_t size : {0, 7, 300'001}) {
      for (const Upload& upload : kinds) {
        const Bytes message = noise(size + 1, 0);
        if (comm.rank() == 0) {
          comm.send(upload(message)->view(0, size, DataType::uint8), 1, 0,
                    {.is_synchronous = true});
          continue;
        }
        Bytes expected = noise(kRoom, 1);
        GpuMemory target(expected);
        const Work work = comm.async().recv(target.view(0, kRoom, DataType::uint8), 0, 0,
                                            {.accepts_shorter = true});
        EXPECT_EQ(work.received_bytes(), size);
        std::copy_n(message.begin(), size, expected.begin());
        EXPECT_TRUE(target.read() == expected) << size;
      }
    }
  });
}

TEST_P(QueuedOnDevice, AMessageWaitsForTheKernelsOnBothEnds) {
  constexpr std::size_t kSize = 1000;
  run_ranks(2, options(), [](Communicator& comm) {
    for (const int slow_rank : {0, 1}) {
      GpuMemory late(noise(kSize, comm.rank()));
      GpuMemory data(comm.rank() == slow_rank ? Bytes(kSize) : noise(kSize, comm.rank()));
      late.read();
      comm.barrier();
      if (comm.rank() == slow_rank) copy_slowly(data.data(), late.data(), kSize, data.stream());
      const Buffer buffer = data.view(0, kSize, DataType::uint8);
      comm.rank() == 0 ? comm.send(buffer, 1) : void(comm.recv(buffer, 0));
      EXPECT_EQ(data.read(), noise(kSize, 0));
    }
  });
}

// Rank 2 gives up in the middle of a stream of calls.
TEST_P(QueuedOnDevice, AFailureLeavesTheBuffersAloneAndTheSurvivorsGoOn) {
  constexpr std::size_t kSize = 3'000'000;
  run_ranks(3, options(), [](Communicator& comm) {
    GpuMemory data(Bytes(kSize, std::byte{1}));
    GpuMemory ones(Bytes(kSize, std::byte{1}));
    ones.read();
    const Buffer buffer = data.view(0, kSize, DataType::uint8);
    std::vector<Work> works;
    while (works.size() < 1000) works.push_back(comm.async().allreduce(buffer));
    if (comm.rank() == 2) {
      works.front().wait();
      comm.abort();
      EXPECT_THROW(works.back().wait(), AbortError);
      return;
    }
    EXPECT_THAT_CALL([&] { works.back().wait(); },
                     throws_saying<PeerError>("on a GPU", "rank 2 ("));
    check(hipMemcpyAsync(data.data(), ones.data(), kSize, hipMemcpyDefault, data.stream()), "copy");
    comm.shrink().allreduce(buffer);
    EXPECT_TRUE(data.read() == Bytes(kSize, std::byte{2}));
  });
}

TEST_P(QueuedOnDevice, ARankThatIsLateOrHasLeftIsNamed) {
  for (const bool is_late : {true, false}) {
    std::latch has_failed(1);
    run_ranks(2, options(), [&](Communicator& comm) {
      if (comm.rank() == 1) return is_late ? has_failed.wait() : void();
      GpuMemory data{Bytes(1 << 20)};
      const CallOptions call{.timeout = std::chrono::milliseconds(is_late ? 100 : 60'000)};
      EXPECT_THAT_CALL(
          [&] { comm.allreduce(data.view(0, 1 << 20, DataType::uint8), {}, call); },
          throws_saying<Error>("rank 1 (", is_late ? "has not entered it" : "left the group"));
      has_failed.count_down();
    });
  }
}

// The victim is forked before this process touches a GPU, and needs none itself.
class StrickenOnDevice : public PerTransport {};
GLOO_ROCM_FOR_EACH_FRAMING(StrickenOnDevice);

TEST_P(StrickenOnDevice, ARankThatIsKilledOrStoppedIsNamedAndLeftOut) {
  KillableGroup group(4, {1, 3}, options(),
                      [](Communicator& comm) { static Communicator part = comm.split(0); });
  if (const std::string why = gpu_obstacle(); !why.empty()) GTEST_SKIP() << why;
  std::barrier has_started(2, [&]() noexcept { group.stop(1); });
  group.run([&](Communicator& comm) {
    Communicator other = comm.split(0);
    GpuMemory data(Bytes(8, std::byte{1}));
    const Buffer buffer = data.view(0, 8, DataType::uint8);
    has_started.arrive_and_wait();
    if (comm.rank() == 0) {
      EXPECT_THAT_CALL(
          [&] {
            other.broadcast(
                buffer, 1,
                {.timeout = std::chrono::milliseconds(50), .algorithm = Algorithm::direct});
          },
          finds_late({1}, "does not answer"));
      group.kill(3);
    }
    EXPECT_THAT_CALL([&] { comm.async().allreduce(buffer).wait(); }, blames_rank(3, group.name(3)));
    comm.shrink().allreduce(buffer);
    EXPECT_EQ(data.read(), Bytes(8, std::byte{2}));
  });
}

// The ranks start in opposite orders, so each has its wide staging areas taken by calls that the
// other has not reached.
TEST_P(QueuedOnDevice, ManyCommunicatorsShareTheStagingWithoutDeadlock) {
  constexpr int kCount = 12;
  constexpr std::size_t kSize = 600'001;
  run_ranks(2, options(), [](Communicator& world) {
    std::vector<Communicator> comms;
    std::vector<std::unique_ptr<TestMemory>> data;
    for (int i = 0; i < kCount; ++i) {
      comms.push_back(world.split(0));
      data.push_back(GpuMemory::upload(Bytes(kSize, std::byte(i + world.rank()))));
    }
    std::vector<Work> works;
    for (int step = 0; step < kCount; ++step) {
      const int i = world.rank() == 0 ? step : kCount - 1 - step;
      works.push_back(comms[i].async().allreduce(data[i]->view(0, kSize, DataType::uint8)));
    }
    for (const Work& work : works) work.wait();
    for (int i = 0; i < kCount; ++i)
      EXPECT_TRUE(data[i]->read() == Bytes(kSize, std::byte(2 * i + 1))) << i;
  });
}

}  // namespace
}  // namespace gloo_rocm
