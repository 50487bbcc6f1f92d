// Calls on buffers of several GiB.

#include <sys/mman.h>

#include <algorithm>
#include <fstream>
#include <string>

#include "tests/fixtures/child_process.h"
#include "tests/fixtures/process.h"
#include "tests/fixtures/ranks.h"

namespace gloo_rocm {
namespace {

// A figure in KiB from one of the kernel's "Name: value" files, in bytes.
std::size_t read_figure(const char* path, const std::string& name) {
  std::ifstream file(path);
  std::size_t kib = 0;
  for (std::string word; file >> word;) {
    if (word == name && file >> kib) break;
  }
  return kib << 10;
}

class Large : public PerTransport {};
GLOO_ROCM_FOR_EACH_TRANSPORT(Large);

TEST_P(Large, CountsBeyond32BitsTakeNoMoreMemoryThanSmallOnes) {
  constexpr std::size_t kCount = (std::size_t{1} << 32) + 77;
  if (read_figure("/proc/meminfo", "MemAvailable:") < 3 * kCount)
    GTEST_SKIP() << "needs 12 GiB of free memory";

  // The period is prime, so no slice or power of two maps the pattern onto itself.
  constexpr std::size_t kPeriod = 65521;
  const auto pattern = [](int factor) {
    std::vector<std::uint8_t> period(kPeriod);
    for (std::size_t i = 0; i < kPeriod; ++i)
      period[i] = static_cast<std::uint8_t>((i + i / 256) * factor);
    return period;
  };
  const TemporaryDirectory directory;
  const auto run_rank = [&](int rank) {
    // With small pages, faulting them in would take as long as the calls do.
    void* const memory =
        ::mmap(nullptr, kCount, PROT_READ | PROT_WRITE, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);
    ASSERT_NE(memory, MAP_FAILED);
    ::madvise(memory, kCount, MADV_HUGEPAGE);
    const std::span data(static_cast<std::uint8_t*>(memory), kCount);
    const auto fill = [&](int factor) {
      const auto period = pattern(factor);
      for (std::size_t i = 0; i < kCount; i += kPeriod)
        std::copy_n(period.data(), std::min(kPeriod, kCount - i), &data[i]);
    };
    const auto holds = [&](int factor) {
      const auto period = pattern(factor);
      return std::equal(period.begin(), period.end(), data.begin()) &&
             std::equal(data.begin() + kPeriod, data.end(), data.begin());
    };
    fill(rank + 1);
    const std::size_t before = read_figure("/proc/self/status", "VmRSS:");
    Communicator comm(place(rank, 2, directory, options()));
    comm.allreduce(data);
    EXPECT_TRUE(holds(3));
    if (rank == 1) fill(5);
    comm.broadcast(data, 1);
    EXPECT_TRUE(holds(5));
    EXPECT_GT(before, kCount);
    // Each endpoint of libfabric's takes 44 MiB, whatever the calls are.
    const std::size_t endpoints = endpoint_threads() * (std::size_t{44} << 20);
    EXPECT_LT(read_figure("/proc/self/status", "VmHWM:") - before, (32 << 20) + endpoints);
  };
  ChildProcess first([&] { run_rank(0); });
  ChildProcess second([&] { run_rank(1); });
  EXPECT_TRUE(first.succeeds());
  EXPECT_TRUE(second.succeeds());
}

}  // namespace
}  // namespace gloo_rocm
