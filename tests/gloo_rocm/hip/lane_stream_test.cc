// The copies of a LaneStream, and the cancelling of its kernels, on the fake runtime and on a GPU.

#include "gloo_rocm/hip/lane_stream.h"

#include <algorithm>
#include <array>
#include <vector>

#include <gtest/gtest.h>

#include "tests/fixtures/eventually.h"
#include "tests/gloo_rocm/hip/gpu_memory.h"
#include "tests/gloo_rocm/hip/slow_copy.h"

namespace gloo_rocm {
namespace {

using reference::Bytes;

class GpuLane : public testing::Test {
 protected:
  void SetUp() override {
    if (const std::string why = gpu_obstacle(); !why.empty()) GTEST_SKIP() << why;
    register_kernels();
  }

  static void finish(LaneStream& lane) {
    ASSERT_TRUE(eventually([&lane] { return lane.is_idle(); }));
  }
};

// The copies have every pair of misalignments, and are more than one kernel takes. The larger
// uploads do not fit the lane's space.
TEST_F(GpuLane, CopiesAndUploadsMoveExactlyTheirBytes) {
  constexpr std::size_t kPlace = 10'240;
  constexpr std::size_t kMisalignments = sizeof(Pack);
  constexpr std::size_t kCopies = kMisalignments * kMisalignments;
  const Bytes contents = reference::random_elements(DataType::uint8, kCopies * kPlace, 1);
  GpuMemory on_device(contents);
  on_device.read();
  const PinnedMemory on_host = allocate_pinned(contents.size());
  std::ranges::copy(contents, on_host.get());
  LaneStream lane(0, 4000);

  for (const std::byte* source : {on_device.data(), on_host.get()}) {
    Bytes expected(contents.size());
    GpuMemory target(expected);
    target.read();
    std::vector<Copy> copies;
    for (std::size_t i = 0; i < kCopies; ++i) {
      const std::size_t to = i * kPlace + i % sizeof(Pack);
      const std::size_t from = i * kPlace + i / sizeof(Pack);
      const std::size_t bytes = std::array{1, 15, 16, 31, 4097, 4110, 10'001}[i % 7];
      std::copy_n(&contents[from], bytes, &expected[to]);
      copies.push_back({target.data() + to, source + from, bytes});
    }
    source == on_host.get() ? lane.upload(copies) : lane.copy(copies);
    finish(lane);
    EXPECT_TRUE(reference::same_elements(DataType::uint8, target.read(), expected));
  }
}

TEST_F(GpuLane, KernelsThatAreCancelledWriteNothingAndLaterKernelsRun) {
  constexpr std::size_t kBytes = 3 << 20;
  GpuMemory ones(Bytes(kBytes, std::byte{1}));
  GpuMemory target{Bytes(2 * kBytes)};
  ones.read();
  target.read();
  LaneStream lane(0, 0);
  const auto queue_kernels = [&](std::byte* to) {
    const std::array<const std::byte*, 2> sources{ones.data(), ones.data()};
    lane.copy(std::array{Copy{to, ones.data(), kBytes}});
    lane.combine({to + kBytes, kBytes}, sources, DataType::uint8, {ReduceOp::sum});
  };
  {
    // CUDA loads a kernel at its first launch, and waits for the GPU to do so.
    GpuMemory elsewhere{Bytes(2 * kBytes)};
    elsewhere.read();
    queue_kernels(elsewhere.data());
    finish(lane);
  }

  copy_slowly(ones.data(), ones.data(), 16, lane.stream());
  queue_kernels(target.data());
  lane.cancel();
  finish(lane);
  EXPECT_TRUE(target.read() == Bytes(2 * kBytes));

  queue_kernels(target.data());
  finish(lane);
  Bytes expected(2 * kBytes, std::byte{2});
  std::fill_n(expected.begin(), kBytes, std::byte{1});
  EXPECT_TRUE(target.read() == expected);
}

}  // namespace
}  // namespace gloo_rocm
