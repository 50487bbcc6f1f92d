// The results of enqueued collectives, on the fake runtime and on a GPU.

#include <algorithm>
#include <cstring>

#include "tests/fixtures/ranks.h"
#include "tests/gloo_rocm/hip/gpu_rank.h"

namespace gloo_rocm {
namespace {

using reference::Bytes;

class EnqueuedValues : public EnqueueTestPerLayout {
 protected:
  static bool is_one_host() { return GetParam().name == std::string_view(kOneHost.name); }

  // A layout with several hosts needs at least two full ones.
  static int ranks(int wanted) { return std::max(wanted, 2 * GetParam().ranks_per_host); }

  static void play(const std::vector<Scenario>& scenarios, int size,
                   std::size_t memory_bytes = GroupLayout().memory_bytes) {
    GroupLayout layout = GetParam();
    layout.memory_bytes = memory_bytes;
    run_gpu_ranks(size, layout, [&](GpuRank& gpu) { gpu.play(scenarios); });
  }

  // The arithmetic is the same whichever way the data travels, so only one layout has all of it.
  static std::vector<Scenario> sample(const std::vector<Scenario>& all) {
    std::vector<Scenario> some;
    for (std::size_t i = 0; i < all.size(); i += is_one_host() ? 1 : 7) some.push_back(all[i]);
    return some;
  }
};
GLOO_ROCM_FOR_LAYOUTS(EnqueuedValues, kOneHost, kWithoutIpc, kOverTcp, kOverFabric, kTwoPerHost);

TEST_P(EnqueuedValues, EveryAlgorithmWorksInEveryGroup) {
  if (!is_one_host()) return play(every_algorithm(ranks(3), {0, 1031}), ranks(3));
  for (const int size : {1, 2, 3, 4}) play(every_algorithm(size, {0, 1, 1031}), size);
  play(every_algorithm(8, {1031}, {kOddRanks}), 8);
}

TEST_P(EnqueuedValues, EveryAlgorithmTakesMisalignedBuffers) {
  std::vector<Scenario> scenarios = every_algorithm(ranks(3), {10'007}, {kOddRanks});
  for (std::size_t i = 0; i < scenarios.size(); ++i) scenarios[i].shift = 1 + i % 7;
  play(scenarios, ranks(3));
}

TEST_P(EnqueuedValues, EveryTypeAndOperatorGivesTheReferencesResult) {
  play(sample(every_reduction({.count = 4099, .in_place = kOddRanks})), ranks(3));
  play(sample(every_reduction({.count = 301, .shift = 3})), ranks(2));
}

TEST_P(EnqueuedValues, EveryFormTakesEveryTypeAndOperator) {
  play(sample(every_reduction_in_other_forms()), ranks(2));
  if (is_one_host()) play(every_reduction({.count = 301, .in_place = kNoRanks}), 1);
}

TEST_P(EnqueuedValues, CallsThatOnlyMoveDataCarryAnyBytes) {
  play(sample(every_move(ranks(2), 2053)), ranks(2));
}

TEST_P(EnqueuedValues, FusedCallsTakeManyTensorsOfAllSizes) {
  play(large_fusions(ranks(2)), ranks(2));
}

TEST_P(EnqueuedValues, AFusedCallWithoutDataMayHaveAnyOperator) {
  run_gpu_ranks(ranks(2), GetParam(), [](GpuRank& gpu) {
    const std::vector tensors(2, gpu.filled(0, 0).all(DataType::float32));
    for (const Reduction& op :
         {Reduction(ReduceOp::average), Reduction(ReduceOp::max), Reduction::scaled_sum(0.5)})
      gpu.comm().enqueue().allreduce_fused(tensors, op, {.stream = gpu.stream()});
    gpu.expect_sum(gpu.comm(), 16);
  });
}

TEST_P(EnqueuedValues, LargeCallsTakeManySlices) {
  const std::size_t bytes = (kIsGpuReal && is_one_host() ? 40 : 6) << 20;
  play(large_calls(ranks(3), bytes), ranks(3), 2 * bytes + (1 << 20));
}

TEST_P(EnqueuedValues, UnorderedAlgorithmsGiveTheSameBitsAsOnTheHost) {
  constexpr DataType kType = DataType::bfloat16;
  constexpr std::size_t kCount = 200'003;
  run_gpu_ranks(ranks(3), GetParam(), [&](GpuRank& gpu) {
    const Bytes input = reference::random_elements(kType, kCount, gpu.rank());
    for (const AlgorithmEntry& entry : algorithm_entries()) {
      if (entry.collective != Collective::allreduce) continue;
      for (const std::size_t count : {std::size_t{1031}, kCount}) {
        const CallOptions how{.algorithm = entry.algorithm};
        Bytes on_host = input;
        gpu.reuse_memory();
        GpuArray on_device = gpu.upload(input);
        gpu.comm().enqueue().allreduce(on_device.view(0, count, kType), ReduceOp::sum, how);
        gpu.comm().allreduce({on_host.data(), count, kType}, ReduceOp::sum, how);
        EXPECT_TRUE(reference::same_elements(kType, on_device.read(), on_host))
            << to_string(entry.algorithm) << " of " << count;
      }
    }
  });
}

using EnqueuedOverRails = EnqueueTest;

TEST_F(EnqueuedOverRails, LargeCallsGiveTheReferencesResult) {
  GroupLayout layout = kOverRails;
  layout.memory_bytes = 17 << 20;
  run_gpu_ranks(2, layout, [](GpuRank& gpu) { gpu.play(large_calls(2, 8 << 20)); });
}

struct Series {
  int ranks;
  int calls_on_a_gpu;
  int fake_calls;
};

class ManySmallCalls : public EnqueueTest, public testing::WithParamInterface<Series> {};

// The three groups share a million calls.
INSTANTIATE_TEST_SUITE_P(Ranks, ManySmallCalls,
                         testing::Values(Series{2, 600'000, 1500}, Series{4, 300'000, 1000},
                                         Series{8, 100'000, 500}),
                         [](const auto& test) { return std::to_string(test.param.ranks); });

// Every call of a batch has elements of its own, so the host can check them all afterwards. Every
// other batch is the replay of a graph.
TEST_P(ManySmallCalls, EveryResultIsRightThoughTheDataKeepsChanging) {
  constexpr int kBatch = 250;
  const auto count_of = [](int call) { return std::size_t{1} + call * 7 % 23; };
  std::size_t count = 0;
  for (int call = 0; call < kBatch; ++call) count += count_of(call);
  const auto words = [count](std::uint32_t batch, std::uint32_t factor) {
    Bytes bytes(4 * count);
    std::uint32_t word = batch * 0x9e3779b9;
    for (std::byte *at = bytes.data(), *end = at + bytes.size(); at < end; at += 4) {
      word = word * 1664525 + 1013904223;
      const std::uint32_t scaled = word * factor;
      std::memcpy(at, &scaled, 4);
    }
    return bytes;
  };

  const int size = GetParam().ranks;
  const int calls = kIsGpuReal ? GetParam().calls_on_a_gpu : GetParam().fake_calls;
  run_gpu_ranks(size, {.streams = 1}, [&](GpuRank& gpu) {
    GpuArray data = gpu.filled(4 * count, 0);
    const std::function<void()> enqueue_batch = [&] {
      std::size_t first = 0;
      for (int call = 0; call < kBatch; first += count_of(call++))
        gpu.comm().enqueue().allreduce(data.view(4 * first, count_of(call), DataType::uint32));
    };
    const std::function<void()> replay_batch = gpu.capture(enqueue_batch);
    for (int batch = 0; batch < calls / kBatch; ++batch) {
      data.write(words(batch, 2 * gpu.rank() + 1));
      (batch % 2 == 0 ? enqueue_batch : replay_batch)();
      // The first odd numbers add up to a square.
      const auto verdict =
          reference::same_elements(DataType::uint32, data.read(), words(batch, size * size));
      gpu.comm().check();
      if (!verdict) throw std::runtime_error(concat("in batch ", batch, ": ", verdict.message()));
    }
  });
}

}  // namespace
}  // namespace gloo_rocm
