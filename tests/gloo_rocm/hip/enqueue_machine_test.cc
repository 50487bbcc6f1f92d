// Enqueued calls on machines that only the fake runtime can offer: few hardware queues, GPUs that
// cannot reach each other, and a count of all that is allocated and moved.

#include <gmock/gmock.h>

#include "gloo_rocm/log.h"
#include "tests/gloo_rocm/hip/fake/fake_runtime.h"
#include "tests/gloo_rocm/hip/random_program.h"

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
    run_random_program(gpu, 7 + GTEST_FLAG_GET(random_seed), kSteps);
  });
}

TEST_P(OneHardwareQueue, LargeCallsAndMessagesDoNotDeadlock) {
  constexpr std::size_t kBytes = 6'000'011;
  GroupLayout layout = GetParam();
  layout.memory_bytes = 4 * kBytes;
  run_gpu_ranks(4, layout, [&](GpuRank& gpu) {
    GpuArray sent = gpu.filled(kBytes, gpu.rank(), 1);
    GpuArray received = gpu.filled(kBytes, 9, 1);
    gpu.comm().enqueue().send(sent.all(), (gpu.rank() + 1) % 4);
    gpu.comm().enqueue().recv(received.all(), kAnyRank);
    gpu.expect_sum(gpu.comm(), kBytes);
    EXPECT_TRUE(received.read() == bytes_of(kBytes, (gpu.rank() + 3) % 4));
  });
}

class EnqueuedOnFakeGpus : public EnqueueTest {
 protected:
  static constexpr std::size_t kShare = 1 << 20;

  // How many bytes pass between GPUs and pinned memory when each rank sends kShare to rank ^
  // `mask`.
  static std::size_t bytes_through_pinned_memory(int size, const GroupLayout& layout, int mask) {
    const auto so_far = [] {
      const fake::Usage usage = fake::usage();
      return usage.bytes_through_host + usage.pinned_operand_bytes;
    };
    std::size_t bytes = 0;
    run_gpu_ranks(size, layout, [&](GpuRank& gpu) {
      const int partner = gpu.rank() ^ mask;
      GpuArray input = gpu.filled(kShare, gpu.rank());
      GpuArray output = gpu.filled(kShare, 9);
      std::vector<std::uint64_t> counts(size);
      counts[partner] = kShare;
      gpu.meet();
      const std::size_t before = so_far();
      gpu.meet();
      gpu.comm().enqueue().all_to_allv({input.all(), counts}, {output.all(), counts});
      gpu.drain();
      gpu.meet();
      if (gpu.rank() == 0) bytes = so_far() - before;
      gpu.meet();
      EXPECT_TRUE(output.read() == bytes_of(kShare, partner));
      EXPECT_EQ(hipGetLastError(), hipSuccess);
    });
    return bytes;
  }

  // With an `obstacle`, the data must go through the host and the log must say why.
  static void expect_path(const fake::Machine& machine, const char* obstacle) {
    fake::reset(machine);
    std::string warnings;
    set_log_level(LogLevel::warning);
    set_log_callback([&](LogLevel /*level*/, std::string_view line) { warnings += line; });
    const std::size_t bytes = bytes_through_pinned_memory(2, kOneHost, 1);
    set_log_level(LogLevel::off);
    set_log_callback({});
    if (obstacle == nullptr) {
      EXPECT_LT(bytes, kShare / 4);
      EXPECT_EQ(warnings, "");
    } else {
      EXPECT_GE(bytes, 2 * kShare);
      EXPECT_THAT(warnings, testing::HasSubstr(obstacle));
    }
  }
};

TEST_F(EnqueuedOnFakeGpus, OnlyWhatCrossesTheNetworkPassesThroughPinnedMemory) {
  EXPECT_LT(bytes_through_pinned_memory(4, kTwoPerHost, 1), kShare / 4);
  EXPECT_GE(bytes_through_pinned_memory(4, kTwoPerHost, 2), 4 * kShare);
}

TEST_F(EnqueuedOnFakeGpus, AllDataPassesThroughPinnedMemoryIfTheSettingsSaySo) {
  EXPECT_GE(bytes_through_pinned_memory(2, kWithoutIpc, 1), 2 * kShare);
  EXPECT_GE(bytes_through_pinned_memory(2, kOverTcp, 1), 2 * kShare);
}

// The fake runtime fails the test if a kernel could read stale data, or has no access.
TEST_F(EnqueuedOnFakeGpus, GpusReachEachOtherOnlyWhereThatIsSafeAndTheLogSaysWhyNot) {
  using enum fake::Link;
  constexpr int kHip5 = 5'07'31921;
  constexpr int kHip6 = 6'04'43484;
  const struct {
    const char* architecture;
    int runtime_version;
    fake::Link link;
    const char* obstacle;
  } machines[] = {
      {"gfx942", kHip6, xgmi, nullptr},
      {"gfx942", kHip5, xgmi, "stale"},
      {"gfx90a", kHip5, xgmi, nullptr},
      {"gfx1030", kHip6, pcie, nullptr},
      {"gfx1030", kHip5, pcie, "stale"},
      {"gfx1201", kHip6, pcie, "stale"},
      {"gfx1030", kHip6, pcie_without_peer_access, "peer access"},
  };
  for (const auto& [architecture, runtime_version, link, obstacle] : machines) {
    SCOPED_TRACE(
        concat(architecture, ", HIP ", runtime_version, ", link ", static_cast<int>(link)));
    fake::Machine machine = gpus(2, architecture);
    machine.runtime_version = runtime_version;
    machine.link = link;
    expect_path(machine, obstacle);
  }
}

TEST_F(EnqueuedOnFakeGpus, RanksMayShareGpus) {
  for (const int count : {1, 2}) {
    fake::reset(gpus(count));
    run_gpu_ranks(4, {}, [](GpuRank& gpu) { gpu.play(every_algorithm(4, {1031}, {kOddRanks})); });
  }
}

TEST_F(EnqueuedOnFakeGpus, ManyCommunicatorsNeedNoMoreThanAFew) {
  for (const GroupLayout& layout : {kOneHost, kOverTcp}) {
    fake::reset(gpus(2));
    std::vector<fake::Usage> seen;
    run_gpu_ranks(2, layout, [&](GpuRank& gpu) {
      for (int round = 0; round < 40; ++round) {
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
    ASSERT_EQ(seen.size(), 40);
    // Memory may be freed in the background, so a few communicators' worth may be left.
    for (const auto field :
         {&fake::Usage::device_bytes, &fake::Usage::pinned_bytes, &fake::Usage::streams,
          &fake::Usage::events, &fake::Usage::open_mappings})
      EXPECT_LE(seen.back().*field, 3 * (seen.front().*field)) << layout.name;
  }
}

}  // namespace
}  // namespace gloo_rocm
