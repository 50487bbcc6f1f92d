// Random programs that mix all forms of calls, on the fake runtime and on a GPU.

#include "tests/gloo_rocm/hip/random_program.h"

namespace gloo_rocm {
namespace {

class RandomPrograms : public EnqueueTestPerLayout {};
GLOO_ROCM_FOR_LAYOUTS(RandomPrograms, kOneHost, kOverTcp, kOverFabric, kTwoPerHost);

// --gtest_random_seed=N draws others.
TEST_P(RandomPrograms, MatchTheSerialReference) {
  for (const int size : {2, 4, 8}) {
    if (size == GetParam().ranks_per_host) continue;
    const int steps = (kIsGpuReal ? 240 : 96) / size;
    GroupLayout layout = GetParam();
    layout.streams = size < 8 ? 3 : 2;
    layout.memory_bytes = steps * kMostBytesPerStep;
    const std::uint64_t seed =
        1000 * GTEST_FLAG_GET(random_seed) + 100 * size + std::string_view(layout.name).back();
    run_gpu_ranks(size, layout, [&](GpuRank& gpu) { run_random_program(gpu, seed, steps); });
  }
}

}  // namespace
}  // namespace gloo_rocm
