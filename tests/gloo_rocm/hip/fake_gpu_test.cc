// What only a fake runtime can show: other machines, faults, and what is allocated when.

#include <barrier>

#include "gloo_rocm/hip/architecture.h"
#include "tests/fixtures/ranks.h"
#include "tests/fixtures/scoped_environment.h"
#include "tests/fixtures/throws.h"
#include "tests/gloo_rocm/hip/fake/fake_runtime.h"
#include "tests/gloo_rocm/hip/gpu_memory.h"

namespace gloo_rocm {
namespace {

using reference::Bytes;

class FakeGpu : public testing::Test {
 protected:
  void TearDown() override { fake::reset(); }

  static void sum_ones(Communicator& comm, std::size_t count) {
    GpuMemory memory(Bytes(count, std::byte{1}));
    comm.allreduce(memory.view(0, count, DataType::uint8));
    EXPECT_TRUE(reference::same_elements(DataType::uint8, memory.read(),
                                         Bytes(count, std::byte(comm.size()))));
  }
};

TEST_F(FakeGpu, AllRanksStreamsCanShareOneHardwareQueue) {
  fake::reset({.has_one_queue = true});
  run_scenarios(every_algorithm(4, {1031}), 4, {}, GpuMemory::upload);
  run_ranks(3, {}, [](Communicator& comm) { sum_ones(comm, 30 << 20); });
}

TEST_F(FakeGpu, MemoryIsBoundedAndNothingIsAllocatedAfterTheFirstLargeCall) {
  GpuMemory first(Bytes(40 << 20));
  GpuMemory second(Bytes(40 << 20));
  const fake::Usage buffers = fake::usage();
  std::vector<fake::Usage> seen;
  std::barrier together(2, [&seen]() noexcept { seen.push_back(fake::usage()); });
  run_ranks(2, {}, [&](Communicator& comm) {
    for (const std::size_t count : {1 << 20, 10 << 20}) {
      comm.allreduce((comm.rank() == 0 ? first : second).view(0, count, DataType::int32));
      together.arrive_and_wait();
    }
  });
  EXPECT_EQ(seen[1].allocations, seen[0].allocations);
  EXPECT_GT(seen[1].launches, seen[0].launches);
  EXPECT_LE((seen[1].pinned_bytes - buffers.pinned_bytes) / 2, 64 << 20);
  EXPECT_LE((seen[1].device_bytes - buffers.device_bytes) / 2, 256 << 20);
}

TEST_F(FakeGpu, AHundredCommunicatorsShareTheirStagingMemory) {
  constexpr std::size_t kCount = 200'000;
  std::array<GpuMemory, 2> data{GpuMemory(Bytes(100 * kCount)), GpuMemory(Bytes(100 * kCount))};
  const std::size_t buffers = fake::usage().pinned_bytes;
  std::vector<std::size_t> per_rank;
  std::barrier together(2, [&]() noexcept {
    per_rank.push_back((fake::usage().pinned_bytes - buffers) / 2);
    // Eight of the communicators have a window.
    EXPECT_LE(fake::usage().device_bytes / 2, 100 * kCount + (std::size_t{8 * 86 + 64} << 20));
  });
  run_ranks(2, {}, [&](Communicator& world) {
    std::vector<Communicator> comms;
    while (comms.size() < 100) comms.push_back(world.split(0));
    for (const bool is_all_at_once : {false, true}) {
      std::vector<Work> works;
      for (std::size_t i = 0; i < comms.size(); ++i) {
        works.push_back(comms[i].async().allreduce(
            data[world.rank()].view(i * kCount, kCount, DataType::uint8)));
        if (!is_all_at_once) works.back().wait();
      }
      for (const Work& work : works) work.wait();
      together.arrive_and_wait();
    }
  });
  EXPECT_LE(per_rank[0], 64 << 20);
  EXPECT_LE(per_rank[1], 128 << 20);
  EXPECT_LE(fake::usage().pinned_bytes - buffers, 16 << 10) << "pinned memory is left";
}

TEST_F(FakeGpu, ACallUsesItsBuffersGpuAndLeavesTheCurrentOneAlone) {
  run_ranks(2, {}, [](Communicator& comm) {
    GpuMemory on_gpu_0(Bytes(8));
    ASSERT_EQ(hipSetDevice(1), hipSuccess);
    GpuMemory on_gpu_1(Bytes(8, std::byte{1}));
    {
      const CurrentDevice other(0);
      EXPECT_THAT_CALL(
          [&] {
            comm.allreduce(on_gpu_0.view(0, 8, DataType::uint8),
                           on_gpu_1.view(0, 8, DataType::uint8));
          },
          throws_saying("the input is on GPU 0, but the output is on GPU 1"));
      comm.allreduce(on_gpu_1.view(0, 8, DataType::uint8));
      int current = -1;
      ASSERT_EQ(hipGetDevice(&current), hipSuccess);
      EXPECT_EQ(current, 0);
    }
    EXPECT_EQ(on_gpu_1.read(), Bytes(8, std::byte{2}));
  });
}

TEST_F(FakeGpu, AGpuThatWasNotBuiltForIsRefusedBeforeAnyLaunch) {
  fake::reset({.architectures = {"gfx1100"}});
  run_ranks(2, {}, [](Communicator& comm) {
    EXPECT_THAT_CALL([&] { sum_ones(comm, 8); },
                     throws_saying<DeviceError>(
                         "GPU 0 (Fake GPU) is a gfx1100", "built for gfx90a, gfx942, gfx1030",
                         "-DGLOO_ROCM_ARCH=\"gfx90a;gfx942;gfx1030;gfx1201;gfx1100\""));
    int value = 1;
    comm.allreduce({&value, 1});
    EXPECT_EQ(value, 2);
  });
  EXPECT_EQ(fake::usage().launches, 0);
}

TEST_F(FakeGpu, AnUnusedGpuWithoutCodeIsRefusedByTheReleasesThatWouldFailOverIt) {
  fake::reset({.architectures = {"gfx1030", "gfx1035"}, .runtime_version = 6'03'42134});
  run_ranks(2, {}, [](Communicator& comm) { sum_ones(comm, 8); });
  for (const int version : {5'02'21153, 6'00'32830, 6'04'43484, 7'02'26015}) {
    fake::reset({.architectures = {"gfx1030", "gfx1035", "gfx1201"}, .runtime_version = version});
    run_ranks(2, {}, [](Communicator& comm) {
      EXPECT_THAT_CALL([&] { sum_ones(comm, 100'000); },
                       throws_saying<DeviceError>("GPU 1 (Fake GPU) is a gfx1035", "not used",
                                                  "Hide it with HIP_VISIBLE_DEVICES=0,2, or build",
                                                  "gfx1201;gfx1035"));
      int host = 0;
      EXPECT_THAT_CALL([&] { comm.allreduce(Buffer(&host, 1).on_device()); },
                       throws_saying("not GPU memory"));
      EXPECT_EQ(hipGetLastError(), hipSuccess);
    });
  }
}

TEST_F(FakeGpu, TheAdviceNamesNoNumbersIfSomeGpusAreHiddenAlready) {
  fake::reset({.architectures = {"gfx1030", "gfx1035"}, .runtime_version = 6'04'43484});
  const ScopedEnvironment environment{{"HIP_VISIBLE_DEVICES", "3,5"}};
  EXPECT_THAT_CALL([] { device_backend().require_kernels(0); },
                   throws_saying<DeviceError>("Remove it from HIP_VISIBLE_DEVICES"));
}

TEST_F(FakeGpu, AFullGpuIsNamedAndLeaksNothing) {
  fake::reset({.device_bytes_left = 260 << 10});
  run_ranks(1, {}, [](Communicator& comm) {
    EXPECT_THAT_CALL([&] { sum_ones(comm, 8); },
                     throws_saying<DeviceError>("bytes of GPU memory: out of memory"));
    EXPECT_EQ(fake::usage().device_bytes, 1);  // The byte by which a reset would show.
  });
  EXPECT_EQ(fake::usage().pinned_bytes + fake::usage().device_bytes, 0);
}

TEST_F(FakeGpu, AFailedLaunchReachesTheOtherRanks) {
  fake::reset({.launches_left = 0});
  run_ranks(2, {}, [](Communicator& comm) {
    constexpr std::size_t kTooManyForTheCpu = 100'000;
    GpuMemory memory{Bytes(kTooManyForTheCpu)};
    // Only the middle of the star launches a kernel.
    const auto call = [&] {
      comm.allreduce(memory.view(0, kTooManyForTheCpu, DataType::uint8), ReduceOp::sum,
                     {.algorithm = Algorithm::star});
    };
    if (comm.rank() == 0) {
      EXPECT_THAT_CALL(call, throws_saying<DeviceError>("allreduce #1", "launch failure"));
    } else {
      EXPECT_THAT_CALL(call, throws_saying<PeerError>("rank 0 (", "launch failure"));
    }
  });
}

TEST(Architecture, AmdTargetsMatchByProcessorFamilyAndFeatures) {
  EXPECT_TRUE(runs_on("gfx90a", "gfx90a:sramecc+:xnack-"));
  EXPECT_TRUE(runs_on("gfx90a:xnack-", "gfx90a:sramecc+:xnack-"));
  EXPECT_FALSE(runs_on("gfx90a:xnack+", "gfx90a:sramecc+:xnack-"));
  EXPECT_FALSE(runs_on("gfx1030", "gfx1031"));
  EXPECT_FALSE(runs_on("gfx90", "gfx90a"));
  EXPECT_TRUE(runs_on("gfx10-3-generic", "gfx1031"));
  EXPECT_TRUE(runs_on("gfx11-generic", "gfx1151"));
  EXPECT_TRUE(runs_on("gfx9-4-generic", "gfx942:sramecc+:xnack-"));
  EXPECT_FALSE(runs_on("gfx9-generic", "gfx90a"));
  EXPECT_TRUE(runs_on("amdgcnspirv", "gfx1201"));
  EXPECT_EQ(option_to_build_for("gfx90a:xnack+,gfx1030", "gfx90a:xnack-"),
            "-DGLOO_ROCM_ARCH=\"gfx1030;gfx90a\"");
}

TEST(Architecture, NvidiaMachineCodeKeepsToItsGenerationAndPtxDoesNot) {
  EXPECT_TRUE(runs_on("80-real", "sm_86"));
  EXPECT_FALSE(runs_on("80-real", "sm_90"));
  EXPECT_FALSE(runs_on("86", "sm_80"));
  EXPECT_TRUE(runs_on("90", "sm_120"));
  EXPECT_TRUE(runs_on("75-virtual", "sm_90"));
  EXPECT_FALSE(runs_on("90a", "sm_100"));
  EXPECT_TRUE(runs_on("100f", "sm_103"));
  EXPECT_FALSE(runs_on("100f", "sm_120"));
}

}  // namespace
}  // namespace gloo_rocm
