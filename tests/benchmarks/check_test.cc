// The whole program, on a one-rank library that can be told to get things wrong.
#include <gmock/gmock.h>

#include <cstdlib>
#include <cstring>

#include "benchmarks/meter.h"
#include "benchmarks/program.h"

namespace gloo_rocm::bench {
namespace {

using testing::HasSubstr;
using Collect = std::function<void(std::span<std::byte> input, std::span<std::byte> output)>;

void copy(std::span<std::byte> input, std::span<std::byte> output) {
  std::memmove(output.data(), input.data(), input.size());
}

class FakeGroup : public Group {
 public:
  explicit FakeGroup(Collect collect) : collect_(std::move(collect)) {}

  int rank() const override { return 0; }
  int size() const override { return 1; }
  void take_max(std::span<double> /*values*/) override {}
  Method last_method() const override { return {"fake", Promise::ordered}; }

  std::function<void()> prepare(const Workload& work, Buffer input, Buffer output) override {
    return [=, this] {
      collect_({static_cast<std::byte*>(input.data()), work.bytes},
               {static_cast<std::byte*>(output.data()), work.bytes});
    };
  }

 private:
  Collect collect_;
};

class HostMemoryAsGpu final : public DeviceBackend {
 public:
  int device_count() const override { return 1; }
  std::string describe(int /*device*/) const override { return "fake"; }
  int device_of(const ConstBuffer& /*buffer*/) const override { return 0; }
  std::unique_ptr<Workspace> make_workspace(int /*device*/) const override { std::abort(); }
  std::shared_ptr<void> allocate(int /*device*/, std::size_t bytes) const override {
    return {std::malloc(bytes), std::free};
  }
  void copy(int /*device*/, void* to, const void* from, std::size_t bytes) const override {
    std::memcpy(to, from, bytes);
  }
};

// Many periods, several copies from a GPU, and a part of each left over.
constexpr Workload kWork{.bytes = 5'000'000, .in_place = false};

std::optional<std::uint64_t> wrong_after(const Collect& collect, std::optional<Gpu> gpu = {}) {
  FakeGroup group(collect);
  Meter meter(group, {.warmup = 0, .iterations = 1}, Memory(kWork.bytes, gpu),
              Memory(kWork.bytes, gpu));
  return meter.measure(kWork).wrong;
}

TEST(BenchmarkCheck, FindsOneFlippedBitAnywhereOnHostAndDevice) {
  const HostMemoryAsGpu backend;
  for (const std::optional<Gpu>& gpu : {std::optional<Gpu>(), std::optional(Gpu{&backend, 0})}) {
    EXPECT_EQ(wrong_after(copy, gpu), 0);
    for (const std::size_t at : {0, 4093 * 4, 2'500'001, 4'999'999}) {
      const auto flip = [at](auto input, auto output) {
        copy(input, output);
        output[at] ^= std::byte{1};
      };
      EXPECT_EQ(wrong_after(flip, gpu), 1) << at;
    }
  }
}

TEST(BenchmarkCheck, FindsElementsThatWereNotWritten) {
  EXPECT_EQ(wrong_after([](auto input, auto output) { copy(input.first(1'000'000), output); }),
            1'000'000);
}

TEST(BenchmarkCheck, FindsATileInTheWrongPlace) {
  const auto misplace = [](auto input, auto output) {
    copy(input, output);
    copy(input.first(65536), output.subspan(1 << 20));
  };
  EXPECT_EQ(wrong_after(misplace), 16384);
}

TEST(BenchmarkCheck, FindsAChangedInput) {
  const auto scribble = [](auto input, auto output) {
    copy(input, output);
    input[7] ^= std::byte{1};
  };
  EXPECT_EQ(wrong_after(scribble), 1);
}

TEST(BenchmarkCheck, AWrongElementFailsTheRunAndIsReported) {
  const auto join = [](const Arguments&) {
    return std::make_unique<FakeGroup>([](auto, auto output) { output[5] ^= std::byte{1}; });
  };
  const Program program{"bench", "fake", "1", {"auto"}, join};
  const char* words[] = {"bench", "--sizes=64", "--iterations=3", "--json", "--no-check"};

  testing::internal::CaptureStdout();
  EXPECT_EQ(run_program(program, 4, words), 1);
  EXPECT_THAT(testing::internal::GetCapturedStdout(), HasSubstr("\"wrong\": 1"));

  testing::internal::CaptureStdout();
  EXPECT_EQ(run_program(program, 5, words), 0);
  EXPECT_THAT(testing::internal::GetCapturedStdout(), HasSubstr("\"wrong\": null"));
}

}  // namespace
}  // namespace gloo_rocm::bench
