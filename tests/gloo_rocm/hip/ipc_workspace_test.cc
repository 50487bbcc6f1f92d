// Ranks that read each other's GPU memory. Each of the fake runtime's GPUs stands for a process.

#include <algorithm>
#include <array>
#include <atomic>
#include <cstring>

#include "tests/fixtures/ranks.h"
#include "tests/gloo_rocm/hip/fake/fake_runtime.h"
#include "tests/gloo_rocm/hip/gpu_memory.h"

namespace gloo_rocm {
namespace {

using reference::Bytes;

class SharedGpuMemory : public testing::Test {
 protected:
  static constexpr std::size_t kLarge = 1 << 20;

  void TearDown() override { fake::reset(); }

  static void use_three_gpus(fake::Ipc ipc = fake::Ipc::works) {
    fake::reset({.architectures = {"gfx90a", "gfx90a", "gfx90a"}, .ipc = ipc});
  }

  static void on_own_gpus(int size, const std::function<void(Communicator&)>& body) {
    run_ranks(size, {}, [&](Communicator& comm) {
      const CurrentDevice own(comm.rank());
      body(comm);
    });
  }

  static void play_on_own_gpus(const std::vector<Scenario>& scenarios) {
    std::atomic<int> next_gpu = 0;
    run_scenarios(scenarios, 3, {}, [&next_gpu](const Bytes& bytes) {
      thread_local const hipError_t status = hipSetDevice(next_gpu++);
      EXPECT_EQ(status, hipSuccess);
      return GpuMemory::upload(bytes);
    });
  }

  static void check_sum(Communicator& comm, int round = 0) {
    GpuMemory data(Bytes(kLarge, std::byte(round + comm.rank())));
    comm.allreduce(data.view(0, kLarge, DataType::uint8));
    const int size = comm.size();
    EXPECT_TRUE(data.read() == Bytes(kLarge, std::byte(size * round + size * (size - 1) / 2)));
  }

  // What an allreduce moves beyond the test's own upload and download.
  static bool has_gone_through_host(std::size_t sums) {
    return fake::usage().bytes_through_host > sums * 2 * kLarge + 4096;
  }
};

TEST_F(SharedGpuMemory, DataNeverVisitsTheHostAndFreshBuffersNeedNoNewMapping) {
  use_three_gpus();
  on_own_gpus(3, [](Communicator& world) {
    Communicator other = world.split(0);
    for (int round = 0; round < 4; ++round) check_sum(round % 2 == 0 ? world : other, round);
  });
  EXPECT_FALSE(has_gone_through_host(3 * 4));
  EXPECT_EQ(fake::usage().mappings, 3 * 2);
}

TEST_F(SharedGpuMemory, EveryAlgorithmWorksThroughMappings) {
  use_three_gpus();
  play_on_own_gpus(every_algorithm(3, {45'003}, {kOddRanks}));
  EXPECT_EQ(fake::usage().mappings, 3 * 2);
}

TEST_F(SharedGpuMemory, AnAreaThatWasFreedAndMadeAgainIsMappedAgain) {
  use_three_gpus();
  on_own_gpus(2, [](Communicator& world) {
    // Rank 0 keeps its GPU open, and rank 1 frees its own with each part.
    Communicator alone = world.split(world.rank());
    if (world.rank() == 0) check_sum(alone);
    for (int round = 0; round < 3; ++round) {
      Communicator part = world.split(0);
      check_sum(part, round);
    }
  });
  EXPECT_EQ(fake::usage().mappings, 3 * 2);
}

TEST_F(SharedGpuMemory, WhereMappingFailsInAnyWayAllRanksGoThroughTheHostFromThenOn) {
  using enum fake::Ipc;
  for (const fake::Ipc fault : {lacks_memory, cannot_export, cannot_open, opens_other_memory}) {
    use_three_gpus(fault);
    on_own_gpus(3, [](Communicator& comm) {
      for (int round = 0; round < 2; ++round) check_sum(comm, round);
      EXPECT_EQ(hipGetLastError(), hipSuccess);
    });
    EXPECT_TRUE(has_gone_through_host(3 * 2));
    EXPECT_EQ(fake::usage().mappings, fault == opens_other_memory ? 3 * 2 : 0);
  }
}

TEST_F(SharedGpuMemory, OneRankCanForbidIt) {
  use_three_gpus();
  const TemporaryDirectory directory;
  run_threads(2, [&directory](int rank) {
    const CurrentDevice own(rank);
    Communicator comm(place(rank, 2, directory, {.gpu_ipc = rank == 0}));
    check_sum(comm);
  });
  EXPECT_TRUE(has_gone_through_host(2));
  EXPECT_EQ(fake::usage().mappings, 0);
}

// Rank 0's share takes three slices and rank 1's one. Rank 2 has a single slice, and is on no GPU.
TEST_F(SharedGpuMemory, RanksMayHaveDifferentNumbersOfSlicesOrNoGpu) {
  use_three_gpus();
  const std::array<std::size_t, 3> counts{(32 << 20) + 5, 77, 0};
  Bytes whole(counts[0] + counts[1]);
  for (std::size_t at = 0; at + sizeof at <= whole.size(); at += 64)
    std::memcpy(&whole[at], &at, sizeof at);
  const auto all = std::span(whole);
  on_own_gpus(3, [&](Communicator& comm) {
    const int rank = comm.rank();
    const Buffer nothing = Buffer().on_device();
    std::array inputs{nothing, nothing, nothing};
    std::array outputs = inputs;
    if (rank == 2) return comm.all_to_allv(inputs, outputs);
    const std::array shares{all.first(counts[0]), all.last(counts[1])};
    GpuMemory own(Bytes(shares[rank].begin(), shares[rank].end()));
    GpuMemory other{Bytes(counts[1 - rank])};
    inputs[1 - rank] = own.view(0, counts[rank], DataType::uint8);
    outputs[1 - rank] = other.view(0, counts[1 - rank], DataType::uint8);
    comm.all_to_allv(inputs, outputs);
    EXPECT_TRUE(std::ranges::equal(other.read(), shares[1 - rank]));
  });
  EXPECT_EQ(fake::usage().mappings, 2);
}

TEST_F(SharedGpuMemory, SmallCallsLaunchNoReductionAndMapNothing) {
  use_three_gpus();
  std::vector<Scenario> small{
      {.collective = Collective::all_to_all, .form = Form::uneven, .count = 1000}};
  for (const Collective collective :
       {Collective::allreduce, Collective::reduce, Collective::reduce_scatter})
    small.push_back({.collective = collective, .count = 1000});
  play_on_own_gpus(small);
  EXPECT_EQ(fake::usage().reductions + fake::usage().mappings, 0);
}

}  // namespace
}  // namespace gloo_rocm
