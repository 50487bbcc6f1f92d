// Enqueued calls on machines that only the fake runtime can offer: few hardware queues, GPUs that
// cannot reach each other, and a count of all that is allocated and moved.

#include <atomic>
#include <thread>
#include <utility>

#include <gmock/gmock.h>

#include "gloo_rocm/stream/message_proxy.h"
#include "tests/fixtures/eventually.h"
#include "tests/fixtures/throws.h"
#include "tests/fixtures/warnings.h"
#include "tests/gloo_rocm/hip/batches.h"
#include "tests/gloo_rocm/hip/fake/fake_runtime.h"
#include "tests/gloo_rocm/hip/gpu_pairs.h"
#include "tests/gloo_rocm/hip/messages.h"
#include "tests/gloo_rocm/hip/poison.h"
#include "tests/gloo_rocm/hip/random_program.h"
#include "tests/gloo_rocm/scaled_call.h"

namespace gloo_rocm {
namespace {

fake::Machine gpus(int count, const char* architecture = "gfx942") {
  return {.architectures = std::vector<std::string>(count, architecture)};
}

class OneHardwareQueue : public EnqueueTestPerLayout {
 protected:
  void SetUp() override {
    fake::Machine machine = gpus(4);
    machine.has_one_queue = true;
    fake::reset(machine);
  }
};
GLOO_ROCM_FOR_LAYOUTS(OneHardwareQueue, kOneHost, kOverTcp, kTwoPerHost);

TEST_P(OneHardwareQueue, ARandomProgramOnTwoCommunicatorsDoesNotDeadlock) {
  constexpr int kSteps = 32;
  GroupLayout layout = GetParam();
  layout.memory_bytes = kSteps * kMostBytesPerStep;
  run_gpu_ranks(4, layout, [&](GpuRank& gpu) {
    run_random_program(gpu, 7 + GTEST_FLAG_GET(random_seed), kSteps, HardwareQueues::shared);
  });
}

TEST_P(OneHardwareQueue, LargeCallsAndMessagesDoNotDeadlock) {
  constexpr std::size_t kBytes = 6'000'011;
  GroupLayout layout = GetParam();
  layout.memory_bytes = 4 * kBytes;
  run_gpu_ranks(4, layout, [&](GpuRank& gpu) {
    const int previous = (gpu.rank() + 3) % 4;
    for (const int tag : {0, 1}) {
      gpu.reuse_memory();
      GpuArray sent = gpu.filled(kBytes, gpu.rank(), 1);
      GpuArray received = gpu.filled(kBytes, 9, 1);
      gpu.comm().enqueue().send(sent.all(), (gpu.rank() + 1) % 4, tag);
      gpu.comm().enqueue().recv(received.all(), tag == 0 ? previous : kAnyRank, tag);
      gpu.expect_sum(gpu.comm(), kBytes);
      EXPECT_TRUE(received.read() == bytes_of(kBytes, previous));
    }
  });
}

TEST_P(OneHardwareQueue, BatchesOfTwoCommunicatorsAndCollectivesDoNotDeadlock) {
  run_gpu_ranks(4, GetParam(), [](GpuRank& gpu) {
    Communicator reversed = gpu.comm().split(0, -gpu.rank());
    gpu.set_up(reversed);
    TestBatch batch(gpu, round_a_ring(4, {kMessageRingsBytes / 3 + 1, 99}));
    batch.add(reversed, all_to_all(4, {kOnAllChannels}));
    batch.enqueue();
    gpu.expect_sum(reversed, 1031);
    batch.expect_payloads();
  });
}

// Each wait for another rank is then the stream's own, between two kernels.
class ProcessesThatTakeTurns : public EnqueueTestPerLayout {
 protected:
  void SetUp() override {
    fake::Machine machine = gpus(4);
    machine.link = fake::Link::same_gpu;
    machine.is_time_sliced = true;
    fake::reset(machine);
  }
};
GLOO_ROCM_FOR_LAYOUTS(ProcessesThatTakeTurns, kOneHost, kTwoPerHost);

TEST_P(ProcessesThatTakeTurns, GetTheReferencesResults) {
  run_gpu_ranks(4, GetParam(), [](GpuRank& gpu) {
    gpu.play(every_algorithm(4, {1031}, {kOddRanks}));
    gpu.play({{.type = DataType::int64, .count = 900'001},
              {.collective = Collective::all_to_all, .form = Form::uneven, .count = 1'500'007}});
  });
}

TEST_P(ProcessesThatTakeTurns, RunARandomProgram) {
  constexpr int kSteps = 24;
  GroupLayout layout = GetParam();
  layout.memory_bytes = kSteps * kMostBytesPerStep;
  run_gpu_ranks(4, layout, [&](GpuRank& gpu) {
    run_random_program(gpu, 11 + GTEST_FLAG_GET(random_seed), kSteps);
  });
}

TEST_P(ProcessesThatTakeTurns, PassMessagesRoundARing) {
  GroupLayout layout = GetParam();
  layout.memory_bytes = 2 * kLongerThanARing + 1024;
  run_gpu_ranks(4, layout, [](GpuRank& gpu) {
    const int previous = (gpu.rank() + 3) % 4;
    for (const std::size_t bytes : {std::size_t{5}, kLongerThanARing, std::size_t{600'011}}) {
      gpu.reuse_memory();
      send_payload(gpu, bytes, gpu.rank(), (gpu.rank() + 1) % 4);
      EXPECT_TRUE(receives_payload(gpu, bytes, previous, previous));
    }
  });
}

// A batch waits at no gate, but must leave the gates' counts right for the receives that do.
TEST_P(ProcessesThatTakeTurns, MixBatchesAndSingleMessages) {
  run_gpu_ranks(4, GetParam(), [](GpuRank& gpu) {
    const int previous = (gpu.rank() + 3) % 4;
    for (int round = 0; round < 2; ++round) {
      exchange_in_a_batch(gpu, all_to_all(4, {5, kOnAllChannels}));
      send_payload(gpu, 99, gpu.rank(), (gpu.rank() + 1) % 4);
      EXPECT_TRUE(receives_payload(gpu, 99, previous, previous));
    }
  });
}

TEST_P(ProcessesThatTakeTurns, EndAReceiveWithoutAMessageAtItsTimeoutOrWithTheCommunicator) {
  run_gpu_ranks(4, GetParam(), [](GpuRank& gpu) {
    GpuArray data = gpu.filled(400, 0);
    if (gpu.rank() == 0) {
      gpu.comm().enqueue().recv(data.all(), 1);
      gpu.destroy_communicator();
      EXPECT_TRUE(is_poisoned(DataType::uint8, data.read()));
    }
    gpu.meet();
    if (gpu.rank() != 2) return;
    gpu.comm().enqueue().recv(data.all(), 3, 0, {.timeout = std::chrono::milliseconds(100)});
    EXPECT_TRUE(is_poisoned(DataType::uint8, data.read()));
    EXPECT_THROW(gpu.comm().check(), TimeoutError);
  });
}

TEST_P(ProcessesThatTakeTurns, HaveTheirStreamsReleasedByAFailure) {
  run_gpu_ranks(4, GetParam(), [](GpuRank& gpu) {
    GpuArray first = gpu.filled(400, 0);
    GpuArray second = gpu.filled(400, 0, 1);
    if (gpu.rank() != 3) {
      gpu.comm().enqueue().allreduce(first.all());
      gpu.comm().enqueue().allreduce(second.all());
    }
    gpu.meet();
    if (gpu.rank() == 3) return gpu.comm().abort();
    EXPECT_TRUE(is_poisoned(DataType::uint8, first.read()));
    EXPECT_TRUE(is_poisoned(DataType::uint8, second.read()));
    EXPECT_THROW(gpu.comm().check(), PeerError);
  });
}

TEST_P(ProcessesThatTakeTurns, MayReplayAGraphAfterTheCommunicatorsEnd) {
  run_gpu_ranks(4, GetParam(), [](GpuRank& gpu) {
    GpuArray data = gpu.filled(400, 0);
    GpuArray received = gpu.filled(400, 0);
    const auto replay = gpu.capture([&] {
      gpu.comm().enqueue().recv(received.all(), gpu.rank() ^ 1);
      gpu.comm().enqueue().allreduce(data.all());
    });
    gpu.destroy_communicator();
    gpu.meet();
    replay();
    EXPECT_TRUE(is_poisoned(DataType::uint8, received.read()));
    EXPECT_TRUE(is_poisoned(DataType::uint8, data.read()));
  });
}

using TwoProcessesThatTakeTurns = EnqueueTest;

// Each of the root's streams is held after its first kernel. So the first call has its products in
// the bucket and its peer's data in the window when the abort lets the second stream go on.
TEST_F(TwoProcessesThatTakeTurns, AnAbortDoesNotLetAPremultipliedSumSpoilTheCallBeforeIt) {
  fake::Machine machine = gpus(2);
  machine.link = fake::Link::same_gpu;
  machine.is_time_sliced = true;
  fake::reset(machine);
  static thread_local std::function<void()> after_next_command;
  fake::after_each_command([] {
    if (after_next_command) std::exchange(after_next_command, {})();
  });
  std::array<std::atomic<bool>, 2> is_held{};
  std::array<std::atomic<bool>, 2> may_go_on{};
  run_gpu_ranks(2, {}, [&](GpuRank& gpu) {
    const ScaledCall first({.collective = Collective::reduce}, gpu.comm(), gpu.uploader(0));
    const ScaledCall second({.collective = Collective::reduce, .type = DataType::uint8}, gpu.comm(),
                            gpu.uploader(1));
    if (gpu.rank() == 0) first.enqueue(gpu.comm(), first.reduction());
    gpu.drain();
    gpu.meet();
    if (gpu.rank() == 0) return;
    for (const int stream : {0, 1}) {
      after_next_command = [&, stream] {
        fake::enqueue(
            gpu.stream(stream), [] {},
            [&, stream] {
              is_held[stream] = true;
              return may_go_on[stream].load();
            });
      };
      const ScaledCall& call = stream == 0 ? first : second;
      call.enqueue(gpu.comm(), call.reduction());
    }
    EXPECT_TRUE(eventually([&] { return is_held[0].load(); }));
    gpu.comm().abort();
    EXPECT_TRUE(eventually([&] { return is_held[1].load(); }));
    may_go_on[0] = true;
    if (!is_poisoned(DataType::int32, first.read_output())) first.check();
    may_go_on[1] = true;
  });
}

class EnqueuedOnFakeGpus : public EnqueueTest {
 protected:
  static constexpr std::size_t kShare = 64 << 10;

  // Each rank sends kShare bytes to rank ^ `mask`. Returns how many copies of such bytes that has
  // left in pinned memory, through which the host and the links see a GPU's data.
  static std::size_t bytes_through_pinned_memory(int size, GroupLayout layout, int mask) {
    constexpr int kMark = 0xc3;
    std::size_t bytes = 0;
    layout.memory_bytes = 3 * kShare;
    run_gpu_ranks(size, layout, [&](GpuRank& gpu) {
      GpuArray input = gpu.filled(kShare, kMark);
      GpuArray output = gpu.filled(kShare, 9);
      std::vector<std::uint64_t> counts(size);
      counts[gpu.rank() ^ mask] = kShare;
      gpu.meet();
      const std::size_t before = gpu.rank() == 0 ? fake::count_in_pinned_memory(kMark) : 0;
      gpu.meet();
      gpu.comm().enqueue().all_to_allv({input.all(), counts}, {output.all(), counts});
      gpu.drain();
      gpu.meet();
      if (gpu.rank() == 0) bytes = fake::count_in_pinned_memory(kMark) - before;
      gpu.meet();
      EXPECT_TRUE(output.read() == bytes_of(kShare, kMark));
      EXPECT_EQ(hipGetLastError(), hipSuccess);
    });
    return bytes;
  }

  // With an `obstacle`, the data must go through the host and the log must say why.
  static void expect_path(const fake::Machine& machine, const char* obstacle) {
    fake::reset(machine);
    std::size_t bytes = 0;
    const std::string warnings =
        warnings_of([&] { bytes = bytes_through_pinned_memory(2, kOneHost, 1); });
    if (obstacle == nullptr) {
      EXPECT_EQ(bytes, 0);
      EXPECT_EQ(warnings, "");
    } else {
      EXPECT_GE(bytes, 2 * kShare);
      EXPECT_THAT(warnings, testing::HasSubstr(obstacle));
    }
  }
};

TEST_F(EnqueuedOnFakeGpus, OnlyWhatCrossesTheNetworkPassesThroughPinnedMemory) {
  EXPECT_EQ(bytes_through_pinned_memory(4, kTwoPerHost, 1), 0);
  EXPECT_GE(bytes_through_pinned_memory(4, kTwoPerHost, 2), 4 * kShare);
}

TEST_F(EnqueuedOnFakeGpus, AllDataPassesThroughPinnedMemoryIfTheSettingsSaySo) {
  EXPECT_GE(bytes_through_pinned_memory(2, kWithoutIpc, 1), 2 * kShare);
  EXPECT_GE(bytes_through_pinned_memory(2, kOverTcp, 1), 2 * kShare);
}

// Rank 1's own send is waiting too, but that is no deadlock, so neither send needs the host.
TEST_F(EnqueuedOnFakeGpus, LargeMessagesToLateReceiversGoFromGpuToGpu) {
  constexpr int kMark = 0xc3;
  constexpr std::size_t kBytes = kMessageRingsBytes / 7 + 1;
  for (const bool sets_up : {true, false}) {
    run_gpu_ranks(8, {.memory_bytes = 3 * kBytes, .sets_up = sets_up}, [&](GpuRank& gpu) {
      const bool receives = gpu.rank() == 1 || gpu.rank() == 2;
      const auto pass_on = [&](GpuArray& sent, GpuArray& received) {
        if (gpu.rank() < 2) gpu.comm().enqueue().send(sent.all(), gpu.rank() + 1);
        if (gpu.rank() == 2) std::this_thread::sleep_for(std::chrono::milliseconds(50));
        if (receives) gpu.comm().enqueue().recv(received.all(), gpu.rank() - 1);
        gpu.drain();
        gpu.meet();
      };
      GpuArray early = gpu.filled(1, 0);
      if (!sets_up) pass_on(early, early);
      GpuArray sent = gpu.filled(kBytes, kMark);
      GpuArray received = gpu.filled(kBytes, 9);
      gpu.set_up(gpu.comm());
      const std::size_t before = gpu.rank() == 0 ? fake::count_in_pinned_memory(kMark) : 0;
      gpu.meet();
      pass_on(sent, received);
      if (gpu.rank() == 0) {
        EXPECT_EQ(fake::count_in_pinned_memory(kMark), before);
      }
      gpu.meet();
      EXPECT_TRUE(received.read() == bytes_of(kBytes, receives ? kMark : 9));
    });
  }
}

// Each rank has more messages under way in each direction than it has rings in pinned memory.
TEST_F(EnqueuedOnFakeGpus, ABatchWithManyLanesTakesTurnsAtThePinnedRings) {
  constexpr int kRanks = PinnedRings::kEachWay + 1;
  fake::Machine machine = gpus(kRanks);
  machine.multiprocessors = 2 * kRanks * kMaxMessageChannels;
  fake::reset(machine);
  run_gpu_ranks(kRanks, kOverTcp, [&](GpuRank& gpu) {
    exchange_in_a_batch(gpu, all_to_all(kRanks, {3 * kChunkBytes}));
  });
}

TEST_F(EnqueuedOnFakeGpus, ABatchIsOneLaunch) {
  run_gpu_ranks(1, {}, [](GpuRank& gpu) {
    TestBatch batch(gpu, all_to_all(1, {0, 5, kOnAllChannels}));
    const std::size_t before = fake::usage().launches;
    batch.enqueue();
    EXPECT_EQ(fake::usage().launches, before + 1);
    batch.expect_payloads();
  });
}

TEST_F(EnqueuedOnFakeGpus, ABatchOfCommunicatorsOnDifferentGpusIsRefused) {
  run_gpu_ranks(1, {}, [](GpuRank& gpu) {
    Communicator elsewhere = gpu.comm().split(0);
    elsewhere.prepare_gpu(1);
    TestBatch batch(gpu, {{0, 0, 16}});
    batch.add(elsewhere, {{0, 0, 0}});
    EXPECT_THAT_CALL([&] { batch.enqueue(); }, throws_saying("different GPUs"));
    exchange_in_a_batch(gpu, {{0, 0, 99}});
  });
}

TEST_F(EnqueuedOnFakeGpus, ABatchThatCannotBeLaunchedFailsAllItsCommunicators) {
  fake::reset({.launches_left = 0});
  run_gpu_ranks(1, {.sets_up = false}, [](GpuRank& gpu) {
    Communicator second = gpu.comm().split(0);
    TestBatch batch(gpu, {{0, 0, 16}});
    batch.add(second, {{0, 0, 16}});
    EXPECT_THROW(batch.enqueue(), DeviceError);
    EXPECT_THROW(second.check(), DeviceError);
    EXPECT_THROW(gpu.comm().check(), DeviceError);
  });
}

// The fake runtime fails the test if a kernel could read stale data, or has no access.
TEST_F(EnqueuedOnFakeGpus, GpusReachEachOtherOnlyWhereThatIsSafeAndTheLogSaysWhyNot) {
  for (const GpuPair& pair : gpu_pairs()) {
    SCOPED_TRACE(pair.name());
    fake::Machine machine = pair.machine();
    expect_path(machine, pair.obstacle);
    // One process sees each of its ranks' GPUs, and sees it only once.
    if (pair.link == fake::Link::same_gpu || pair.link == fake::Link::hidden) continue;
    machine.has_one_process = true;
    expect_path(machine, pair.obstacle);
  }
}

TEST_F(EnqueuedOnFakeGpus, WhereMappingFailsInAnyWayTheDataGoesThroughTheHostAndTheLogSaysWhy) {
  using enum fake::Ipc;
  for (const auto& [fault, obstacle] : {std::pair{lacks_memory, "out of memory"},
                                        {cannot_export, "cannot export"},
                                        {cannot_open, "cannot map"},
                                        {opens_other_memory, "a trial exchange"}}) {
    fake::Machine machine = gpus(2);
    machine.ipc = fault;
    expect_path(machine, obstacle);
  }
  fake::Machine machine = gpus(2);
  machine.link = fake::Link::hidden;
  expect_path(machine, "is hidden from this process");
}

TEST_F(EnqueuedOnFakeGpus, ThreadsOfOneProcessUsePeerAccessAndMapNothing) {
  fake::Machine machine = gpus(3);
  machine.has_one_process = true;
  fake::reset(machine);
  run_gpu_ranks(3, {}, [](GpuRank& gpu) { gpu.play(every_algorithm(3, {10'007}, {kOddRanks})); });
  EXPECT_EQ(fake::usage().mappings, 0);
}

TEST_F(EnqueuedOnFakeGpus, AProcessMayHaveSeveralRanks) {
  for (const int count : {1, 2}) {
    fake::reset(gpus(count));
    run_gpu_ranks(4, {}, [](GpuRank& gpu) { gpu.play(every_algorithm(4, {1031}, {kOddRanks})); });
  }
}

// A replay that comes after the communicator's end still reads some of its memory.
TEST_F(EnqueuedOnFakeGpus, LittleMemoryOutlastsACommunicatorThatHasCapturedACall) {
  run_gpu_ranks(2, kOverTcp, [](GpuRank& gpu) {
    GpuArray data = gpu.filled(16, 1);
    gpu.capture([&] { gpu.comm().enqueue().allreduce(data.all()); })();
    EXPECT_EQ(data.read(), bytes_of(16, 2));
  });
  const fake::Usage left = fake::usage();
  EXPECT_LE(left.device_bytes / 2, 5 << 20);
  EXPECT_LE(left.pinned_bytes / 2, 2 << 20);
  EXPECT_EQ(left.streams, 0);
}

TEST_F(EnqueuedOnFakeGpus, ManyCommunicatorsNeedNoMoreThanAFew) {
  for (const GroupLayout& layout : {kOneHost, kOverTcp}) {
    fake::reset(gpus(2));
    std::vector<fake::Usage> seen;
    run_gpu_ranks(2, layout, [&](GpuRank& gpu) {
      for (int round = 0; round < 16; ++round) {
        std::optional part(gpu.comm().split(0));
        gpu.reuse_memory();
        gpu.expect_sum(*part, 1031, round);
        GpuArray data = gpu.filled(100'003, round);
        part->enqueue().send(data.all(), 1 - gpu.rank());
        part->enqueue().recv(data.all(), 1 - gpu.rank());
        gpu.drain();
        gpu.meet();
        if (round % 4 == 3) part->abort();
        if (gpu.rank() == 0) seen.push_back(fake::usage());
        gpu.meet();
      }
    });
    ASSERT_EQ(seen.size(), 16);
    // Memory may be freed in the background, so a few communicators' worth may be left.
    for (const auto field :
         {&fake::Usage::device_bytes, &fake::Usage::pinned_bytes, &fake::Usage::streams,
          &fake::Usage::events, &fake::Usage::open_mappings})
      EXPECT_LE(seen.back().*field, 3 * (seen.front().*field)) << layout.name;
  }
}

}  // namespace
}  // namespace gloo_rocm
