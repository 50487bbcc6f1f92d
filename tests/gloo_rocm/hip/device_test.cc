// Kernels and collectives on device buffers. These run on the fake runtime and on a real GPU.

#include <algorithm>
#include <array>
#include <latch>
#include <random>

#include "gloo_rocm/hip/lane_stream.h"
#include "tests/fixtures/ranks.h"
#include "tests/fixtures/throws.h"
#include "tests/gloo_rocm/hip/gpu_memory.h"
#include "tests/gloo_rocm/hip/slow_copy.h"
#include "tests/gloo_rocm/ones.h"
#include "tests/gloo_rocm/reduce/kernel_suite.h"

namespace gloo_rocm {
namespace {

using reference::Bytes;

void run_kernel(DataType type, ReduceOp op, Bytes& memory, std::size_t target,
                const std::vector<std::size_t>& offsets, std::size_t bytes, Scaling scaling) {
  GpuMemory device(memory);
  std::vector<const std::byte*> sources;
  for (const std::size_t offset : offsets) sources.push_back(device.data() + offset);
  check(hipStreamSynchronize(device.stream()), "upload");
  register_kernels();
  LaneStream lane(sources.size(), 0);
  lane.combine({device.data() + target, bytes}, sources, type, {op, scaling});
  check(hipStreamSynchronize(lane.stream()), "run a kernel");
  memory = device.read();
}

INSTANTIATE_TEST_SUITE_P(Gpu, KernelSuite,
                         testing::Values(KernelUnderTest{"gpu", gpu_obstacle, run_kernel}),
                         testing::PrintToStringParamName());

class OnDevice : public PerTransport {
 protected:
  void SetUp() override {
    PerTransport::SetUp();
    if (const std::string why = gpu_obstacle(); !why.empty()) GTEST_SKIP() << why;
  }
};
GLOO_ROCM_FOR_EACH_TRANSPORT(OnDevice);

class DeviceValues : public OnDevice {
 protected:
  // For what happens on the GPU, whatever the transport: the two share the scenarios.
  static std::vector<Scenario> half_of(const std::vector<Scenario>& all) {
    std::vector<Scenario> half;
    for (std::size_t i = GetParam() == Transport::tcp ? 0 : 1; i < all.size(); i += 2)
      half.push_back(all[i]);
    return half;
  }
};
GLOO_ROCM_FOR_EACH_FRAMING(DeviceValues);

TEST_P(DeviceValues, EveryAlgorithmWorksInEveryGroup) {
  for (const int size : {1, 2, 3, 4})
    run_scenarios(every_algorithm(size, {0, 1, 1031}), size, options(), GpuMemory::upload);
}

TEST_P(DeviceValues, EveryTypeAndOperatorGivesTheOrderedResult) {
  for (const int size : {2, 3, 4})
    run_scenarios(every_reduction({.count = 4099}), size, options(), GpuMemory::upload);
  // The CPU combines up to 32 KiB.
  run_scenarios(half_of(every_reduction({.count = 32'771})), 2, options(), GpuMemory::upload);
}

TEST_P(DeviceValues, EveryFormTakesEveryTypeAndOperator) {
  run_scenarios(half_of(every_reduction_in_other_forms()), 2, options(), GpuMemory::upload);
  run_scenarios(half_of(every_reduction({.count = 301, .in_place = kNoRanks})), 1, options(),
                GpuMemory::upload);
}

TEST_P(DeviceValues, CallsThatOnlyMoveDataCarryAnyBytes) {
  run_scenarios(half_of(every_move(2, 2053)), 2, options(), GpuMemory::upload);
}

TEST_P(DeviceValues, FusedCallsTakeManyTensorsOfAllSizes) {
  run_scenarios(large_fusions(3), 3, options(), GpuMemory::upload);
}

// --gtest_random_seed=N draws others.
TEST_P(OnDevice, RandomCallsMatchTheSerialReference) {
  std::mt19937_64 random(4 * GTEST_FLAG_GET(random_seed) + static_cast<int>(GetParam()));
  for (const auto& [least, most] : {std::pair{2, 3}, {4, 6}, {17, 20}}) {
    if (least > 16 && GetParam() == Transport::tls) continue;  // Its handshakes take long.
    const int size = least + static_cast<int>(random() % (most - least + 1));
    run_scenarios(random_scenarios(size, 200 / size, random(), Memory::device), size, options(),
                  GpuMemory::upload);
  }
}

TEST_P(DeviceValues, NarrowFloatsDoNotStallInLargeGroups) {
  run_ranks(32, options(),
            [](Communicator& comm) { expect_ones_to_add_up<Float8E4M3>(comm, GpuMemory::upload); });
}

TEST_P(DeviceValues, LanesAreReusedForManySlices) {
  run_scenarios(half_of(large_calls(3, 28 << 20)), 3, options(), GpuMemory::upload);
}

TEST_P(DeviceValues, EachRailHasLanesOfItsOwn) {
  Options settings = options();
  settings.gpu_ipc = false;
  settings.rails = 3;
  const Scenario model{
      .type = DataType::int64, .count = 450'001, .in_place = kOddRanks, .shift = 8};
  std::vector scenarios(4, model);
  scenarios[0].count = 3'000'001;
  scenarios[1].algorithm = Algorithm::relay;
  scenarios[2].collective = Collective::allgather;
  scenarios[3].form = Form::replicas;
  run_scenarios(scenarios, 2, settings, GpuMemory::upload);
  run_scenarios(large_fusions(2), 2, settings, GpuMemory::upload);
}

// Memory on a GPU that need not be the thread's current one.
class MemoryOnGpu final : public TestMemory {
 public:
  MemoryOnGpu(int device, const Bytes& bytes) : device_(device) {
    const CurrentDevice current(device_);
    memory_ = GpuMemory::upload(bytes);
  }
  Buffer view(std::size_t offset, std::size_t count, DataType type) override {
    return memory_->view(offset, count, type);
  }
  Bytes read() override {
    const CurrentDevice current(device_);
    return memory_->read();
  }

 private:
  int device_;
  std::unique_ptr<TestMemory> memory_;
};

TEST_P(DeviceValues, OnlyReplicasMayLieOnDifferentGpus) {
  if (device_backend().device_count() < 2) GTEST_SKIP() << "needs two GPUs";
  const Upload on_each_in_turn = [](const Bytes& bytes) {
    thread_local int uploads = 0;
    return std::make_unique<MemoryOnGpu>(uploads++ % 2, bytes);
  };
  std::vector<Scenario> scenarios;
  for (const std::size_t count : {0, 1, 1031, 150'001}) {
    const Scenario model{.form = Form::replicas, .count = count, .root = 1, .shift = count % 3};
    for (const ReduceOp op : {ReduceOp::sum, ReduceOp::average, ReduceOp::scaled_sum})
      scenarios.emplace_back(model).op = op;
    scenarios.emplace_back(model).collective = Collective::broadcast;
  }
  run_scenarios(scenarios, 3, options(), on_each_in_turn);

  run_ranks(1, options(), [](Communicator& comm) {
    MemoryOnGpu first(0, Bytes(8));
    MemoryOnGpu second(1, Bytes(8));
    const std::array tensors{first.view(0, 8, DataType::uint8), second.view(0, 8, DataType::uint8)};
    EXPECT_THAT_CALL([&] { comm.allreduce_fused(tensors); },
                     throws_saying("a tensor is on GPU 0, but another is on GPU 1"));
  });
}

TEST_P(DeviceValues, UnorderedAlgorithmsRoundAsOnTheHostInSharedMemory) {
  constexpr std::size_t kCount = 500'000;
  constexpr DataType kType = DataType::bfloat16;
  std::vector<Bytes> inputs;
  for (int rank = 0; rank < 3; ++rank)
    inputs.push_back(reference::random_elements(kType, kCount, rank));
  const auto result = [&](Algorithm algorithm, const Options& settings, const Upload& upload) {
    Bytes bytes;
    run_ranks(3, settings, [&](Communicator& comm) {
      const auto memory = upload(inputs[comm.rank()]);
      comm.allreduce(memory->view(0, kCount, kType), ReduceOp::sum, {.algorithm = algorithm});
      if (comm.rank() == 0) bytes = memory->read();
    });
    return bytes;
  };
  for (const Algorithm algorithm :
       {Algorithm::ring, Algorithm::recursive_doubling, Algorithm::halving_doubling}) {
    const Bytes expected = result(algorithm, {}, in_host_memory);
    for (const Upload& upload : {Upload(in_host_memory), Upload(GpuMemory::upload)}) {
      EXPECT_TRUE(reference::same_elements(kType, result(algorithm, options(), upload), expected))
          << to_string(algorithm);
    }
  }
}

TEST_P(DeviceValues, MoreSourcesThanAKernelArgumentHoldsAreStillOrdered) {
  Options settings = options();
  settings.ordered = true;
  run_scenarios({{.count = 3}, {.count = 400'003}}, KernelArguments::kInlineSources + 2, settings,
                GpuMemory::upload);
}

TEST_P(DeviceValues, ACallWaitsForASlowKernelThatIsStillWritingItsBuffer) {
  constexpr std::size_t kCount = 100'003;
  constexpr DataType kType = DataType::bfloat16;
  for (const int size : {2, 3, 4}) {
    std::vector<Bytes> inputs;
    for (int rank = 0; rank < size; ++rank)
      inputs.push_back(reference::random_elements(kType, kCount, rank));
    const Bytes expected = reference::reduce(kType, ReduceOp::sum, inputs);
    std::latch warm(size);
    run_ranks(size, options(), [&](Communicator& comm) {
      GpuMemory late(inputs[comm.rank()]);
      GpuMemory input(Bytes(2 * kCount));
      GpuMemory output(Bytes(2 * kCount));
      // The first call allocates, which might wait for the kernel by accident.
      comm.allreduce(late.view(0, kCount, kType), output.view(0, kCount, kType));
      output.read();
      warm.arrive_and_wait();

      // Odd ranks work in place. On even ones, the input has another stream than the output.
      GpuMemory& written = comm.rank() % 2 == 1 ? output : input;
      copy_slowly(written.data(), late.data(), 2 * kCount, written.stream());
      EXPECT_EQ(hipStreamQuery(written.stream()), hipErrorNotReady) << "the kernel is too quick";
      forget_not_ready();
      comm.allreduce(written.view(0, kCount, kType), output.view(0, kCount, kType));
      EXPECT_TRUE(reference::same_elements(kType, output.read(), expected));
      EXPECT_EQ(hipGetLastError(), hipSuccess);
    });
  }
}

TEST_P(OnDevice, HostMemoryOrTooShortABufferIsRefusedAndCostsNothing) {
  run_ranks(2, options(), [](Communicator& comm) {
    std::vector<float> host(4);
    GpuMemory device(Bytes(16, std::byte{1}));
    EXPECT_THAT_CALL([&] { comm.allreduce(Buffer(std::span(host)).on_device()); },
                     throws_saying("not GPU memory"));
    EXPECT_THAT_CALL(
        [&] { comm.allreduce(device.view(0, std::size_t{1} << 44, DataType::float32)); },
        throws_saying("runs past the end"));
    comm.allreduce(device.view(0, 16, DataType::uint8));
    EXPECT_EQ(device.read(), Bytes(16, std::byte{2}));
  });
}

TEST_P(OnDevice, AThreadThatHasNotUsedAGpuMayMakeACall) {
  run_ranks(2, options(), [](Communicator& comm) {
    GpuMemory data(Bytes(16, std::byte{1}));
    run_threads(1, [&](int /*thread*/) { comm.allreduce(data.view(0, 16, DataType::uint8)); });
    EXPECT_EQ(data.read(), Bytes(16, std::byte{2}));
  });
}

TEST_P(OnDevice, RanksMustAgreeOnTheKindOfMemory) {
  run_ranks(2, options(), [](Communicator& comm) {
    const auto memory = comm.rank() == 0 ? GpuMemory::upload(Bytes(8)) : in_host_memory(Bytes(8));
    EXPECT_THAT_CALL(
        [&] { comm.allreduce(memory->view(0, 2, DataType::float32)); },
        throws_saying<MismatchError>("(float32 x 2, sum, on a GPU)", "(float32 x 2, sum)"));
  });
}

}  // namespace
}  // namespace gloo_rocm
