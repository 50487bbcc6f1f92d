// Blocking and asynchronous calls that go from GPU to GPU. Each of the fake runtime's GPUs stands
// for a process.

#include <algorithm>
#include <array>
#include <atomic>
#include <barrier>
#include <cstring>
#include <optional>
#include <string>

#include <gmock/gmock.h>

#include "tests/fixtures/ranks.h"
#include "tests/fixtures/warnings.h"
#include "tests/gloo_rocm/hip/fake/fake_runtime.h"
#include "tests/gloo_rocm/hip/gpu_memory.h"
#include "tests/gloo_rocm/hip/gpu_pairs.h"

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
  EXPECT_EQ(fake::usage().mappings, 2 * 3 * 2) << "each communicator maps each neighbour once";
}

TEST_F(SharedGpuMemory, EveryAlgorithmWorksThroughMappings) {
  use_three_gpus();
  play_on_own_gpus(every_algorithm(3, {45'003}, {kOddRanks}));
  EXPECT_EQ(fake::usage().mappings, 3 * 2);
}

// In each round rank 1 destroys its last communicator first, while rank 0 still maps its window.
TEST_F(SharedGpuMemory, AWindowIsFreedOnlyOnceNoRankMapsIt) {
  use_three_gpus();
  std::vector<fake::Usage> seen;
  std::barrier has_left(2);
  std::barrier have_left(2, [&seen]() noexcept { seen.push_back(fake::usage()); });
  on_own_gpus(2, [&](Communicator& world) {
    for (int round = 0; round < 3; ++round) {
      std::optional part(world.split(0));
      check_sum(*part, round);
      if (world.rank() == 1) part.reset();
      has_left.arrive_and_wait();
      part.reset();
      have_left.arrive_and_wait();
    }
  });
  EXPECT_FALSE(has_gone_through_host(2 * 3));
  for (const fake::Usage& usage : seen) {
    EXPECT_EQ(usage.open_mappings, 0);
    EXPECT_EQ(usage.device_bytes, seen[0].device_bytes);
  }
  EXPECT_LE(seen[0].device_bytes, 73 << 20);
}

TEST_F(SharedGpuMemory, AProgramMayResetItsGpusBetweenCommunicators) {
  use_three_gpus();
  for (int round = 0; round < 3; ++round) {
    fake::reset_gpus();
    on_own_gpus(2, [round](Communicator& comm) { check_sum(comm, round); });
  }
  EXPECT_FALSE(has_gone_through_host(2 * 3));
}

// The fake runtime fails the test if a kernel could read stale data, or has no access.
TEST_F(SharedGpuMemory, GpusReadEachOtherOnlyWhereThatIsSafeAndTheLogSaysWhyNot) {
  for (const GpuPair& pair : gpu_pairs()) {
    SCOPED_TRACE(pair.name());
    fake::reset(pair.machine());
    const char* obstacle = pair.obstacle;
    const std::string warnings =
        warnings_of([&] { on_own_gpus(2, [](Communicator& comm) { check_sum(comm); }); });
    EXPECT_EQ(has_gone_through_host(2), obstacle != nullptr);
    if (obstacle == nullptr) {
      EXPECT_EQ(warnings, "");
    } else {
      EXPECT_THAT(warnings, testing::HasSubstr(obstacle));
    }
  }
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

// Rank 0's share takes many slices and rank 1's one. Rank 2 has a single slice, and is on no GPU.
TEST_F(SharedGpuMemory, RanksMayHaveDifferentNumbersOfSlicesOrNoGpu) {
  use_three_gpus();
  const std::array<std::size_t, 3> counts{(32 << 20) + 5, 77, 0};
  Bytes whole(counts[0] + counts[1]);
  for (std::size_t at = 0; at + sizeof at <= whole.size(); at += 64)
    std::memcpy(&whole[at], &at, sizeof at);
  const auto all = std::span(whole);
  on_own_gpus(3, [&](Communicator& comm) {
    check_sum(comm);  // A rank takes part in the set-up only with a buffer that names its GPU.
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
  EXPECT_LT(fake::usage().bytes_through_host, 3 * 2 * kLarge + 3 * whole.size() + 4096)
      << "only the test's own copies may pass through the host";
}

// The kernels of two communicators reach one hardware queue in opposite orders.
TEST_F(SharedGpuMemory, CommunicatorsStayIndependentWithOneHardwareQueue) {
  fake::reset({.architectures = {"gfx90a", "gfx90a"}, .has_one_queue = true});
  on_own_gpus(2, [](Communicator& world) {
    std::array comms{world.split(0), world.split(0)};
    for (int round = 0; round < 8; ++round) {
      std::array data{GpuMemory(Bytes(kLarge, std::byte{1})),
                      GpuMemory(Bytes(kLarge, std::byte{2}))};
      std::array<Work, 2> works;
      for (const int i : {world.rank(), 1 - world.rank()})
        works[i] = comms[i].async().allreduce(data[i].view(0, kLarge, DataType::uint8));
      for (const int i : {0, 1}) {
        works[i].wait();
        EXPECT_TRUE(data[i].read() == Bytes(kLarge, std::byte(2 * (i + 1))));
      }
    }
  });
  EXPECT_FALSE(has_gone_through_host(2 * 2 * 8));
}

TEST_F(SharedGpuMemory, TaggedCallsUseTheWindowsToo) {
  use_three_gpus();
  on_own_gpus(3, [](Communicator& comm) {
    for (const std::uint64_t tag : {5, 0, 7}) {
      GpuMemory data(Bytes(kLarge, std::byte{3}));
      comm.allreduce(data.view(0, kLarge, DataType::uint8), ReduceOp::sum, {.tag = tag});
      EXPECT_TRUE(data.read() == Bytes(kLarge, std::byte{9}));
    }
  });
  EXPECT_FALSE(has_gone_through_host(3 * 3));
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
