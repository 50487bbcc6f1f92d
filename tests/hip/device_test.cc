// Kernels and collectives on device buffers. These run on the fake runtime and on a real GPU.

#include <latch>

#include "gloo_rocm/hip/kernels.h"
#include "tests/hip/gpu_memory.h"
#include "tests/hip/slow_copy.h"
#include "tests/ranks.h"
#include "tests/reduce/kernel_suite.h"
#include "tests/support/throws.h"

namespace gloo_rocm {
namespace {

using reference::Bytes;

void run_kernel(DataType type, ReduceOp op, Bytes& memory, std::size_t target,
                const std::vector<std::size_t>& offsets, std::size_t bytes, Scaling scaling) {
  GpuMemory device(memory);
  std::vector<const std::byte*> sources;
  for (const std::size_t offset : offsets) sources.push_back(device.data() + offset);
  const auto pointers = std::as_bytes(std::span(sources));
  GpuMemory table({pointers.begin(), pointers.end()});
  table.read();
  const Combination combination(device.data() + target, sources, bytes, type, scaling,
                                reinterpret_cast<const std::byte* const*>(table.data()));
  check(launch(combination, type, op, device.stream()), "launch");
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

TEST_P(OnDevice, EveryAlgorithmWorksInEveryGroup) {
  for (const int size : {1, 2, 3, 4})
    play(every_algorithm(size, {0, 1, 1031}), size, options(), GpuMemory::upload);
}

TEST_P(OnDevice, EveryTypeAndOperatorGivesTheOrderedResult) {
  for (const int size : {2, 3, 4}) play(every_reduction(4099), size, options(), GpuMemory::upload);
}

TEST_P(OnDevice, RandomCallsMatchTheSerialReference) {
  for (const int size : {2, 3, 4})
    play(random_scenarios(size, 40, size), size, options(), GpuMemory::upload);
}

TEST_P(OnDevice, LanesAreReusedForManySlices) {
  constexpr std::size_t kCount = 3'500'001;
  const auto scenario = [](Collective collective, Algorithm algorithm) {
    return Scenario{.collective = collective,
                    .algorithm = algorithm,
                    .type = DataType::int64,
                    .count = kCount,
                    .shift = 8};
  };
  play({scenario(Collective::allreduce, Algorithm::direct),
        scenario(Collective::allreduce, Algorithm::bruck),
        scenario(Collective::broadcast, Algorithm::ring)},
       3, options(), GpuMemory::upload);
}

TEST_P(OnDevice, UnorderedAlgorithmsRoundAsOnTheHostInSharedMemory) {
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

TEST_P(OnDevice, MoreSourcesThanAKernelArgumentHoldsAreStillOrdered) {
  Options settings = options();
  settings.ordered = true;
  play({{.count = 3}, {.count = 100'003}}, Combination::kInlineSources + 2, settings,
       GpuMemory::upload);
}

TEST_P(OnDevice, ACallWaitsForASlowKernelThatIsStillWritingItsBuffer) {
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
      const Event copied = make_event();
      copy_slowly(written.data(), late.data(), 2 * kCount, written.stream());
      check(hipEventRecord(copied.get(), written.stream()), "record");
      EXPECT_FALSE(has_happened(copied)) << "the kernel is too quick to test anything";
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
    EXPECT_THAT([&] { comm.allreduce(Buffer(std::span(host)).on_device()); },
                throws_saying("not GPU memory"));
    EXPECT_THAT([&] { comm.allreduce(device.view(0, std::size_t{1} << 44, DataType::float32)); },
                throws_saying("runs past the end"));
    comm.allreduce(device.view(0, 16, DataType::uint8));
    EXPECT_EQ(device.read(), Bytes(16, std::byte{2}));
  });
}

TEST_P(OnDevice, RanksMustAgreeOnTheKindOfMemory) {
  run_ranks(2, options(), [](Communicator& comm) {
    const auto memory = comm.rank() == 0 ? GpuMemory::upload(Bytes(8)) : in_host_memory(Bytes(8));
    EXPECT_THAT([&] { comm.allreduce(memory->view(0, 2, DataType::float32)); },
                throws_saying<MismatchError>("(float32 x 2, sum, on a GPU)", "(float32 x 2, sum)"));
  });
}

}  // namespace
}  // namespace gloo_rocm
