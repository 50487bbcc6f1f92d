// The checks, on one rank of a library that can be told to get things wrong.
#include <gmock/gmock.h>

#include <array>
#include <cstring>

#include "benchmarks/check/pattern.h"
#include "benchmarks/cli/arguments.h"
#include "benchmarks/measure/runner.h"
#include "benchmarks/run/program.h"
#include "tests/benchmarks/host_memory_as_gpu.h"

namespace gloo_rocm::bench {
namespace {

using testing::HasSubstr;
using Collect = std::function<void(std::span<std::byte> input, std::span<std::byte> output)>;

void copy(std::span<std::byte> input, std::span<std::byte> output) {
  std::memmove(output.data(), input.data(), input.size());
}

std::span<std::byte> bytes_in(const Buffer& buffer) {
  return {static_cast<std::byte*>(buffer.data()), buffer.count() * size_of(buffer.type())};
}

// Rank 0, with nobody to talk to.
class FakeBackend : public Backend {
 public:
  using Call = std::function<void(std::span<const Operands>)>;

  FakeBackend(int size, Call call) : size_(size), call_(std::move(call)) {}
  explicit FakeBackend(const Collect& collect)
      : FakeBackend(1, [collect](auto calls) {
          collect(bytes_in(calls[0].input), bytes_in(calls[0].output));
        }) {}

  int rank() const override { return 0; }
  int size() const override { return size_; }
  void allreduce_max(std::span<double> /*values*/) override {}
  AlgorithmInfo last_algorithm() const override { return {"fake", Guarantee::ordered}; }

  std::function<void()> prepare(const Workload& /*work*/,
                                std::span<const Operands> operands) override {
    return [=, this] { call_(operands); };
  }

 private:
  int size_;
  Call call_;
};

// Many periods, several copies from a GPU, and a part of each left over.
constexpr Workload kWork{.bytes = 5'000'000, .in_place = false};

std::uint64_t wrong_in(const Workload& work, FakeBackend backend,
                       const std::optional<Gpu>& gpu = {}) {
  Runner runner(backend, {.warmup = 0, .iterations = 1}, Memory(work.buffers(), work.bytes, gpu));
  return runner.measure(work).wrong.value();
}

std::uint64_t wrong_after(const Collect& collect, const std::optional<Gpu>& gpu = {}) {
  return wrong_in(kWork, FakeBackend(collect), gpu);
}

// Gives `to` what belongs in `segment`.
void deliver(const Workload& work, const Segment& segment, const Buffer& to) {
  Pattern right = expected_output(work, Guarantee::ordered, segment);
  copy(right, bytes_in(to));
}

TEST(BenchmarkCheck, FindsOneFlippedBitAnywhereOnHostAndDevice) {
  const HostMemoryAsGpu runtime;
  for (const std::optional<Gpu>& gpu : {std::optional<Gpu>(), std::optional(Gpu{&runtime, 0})}) {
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

TEST(BenchmarkCheck, FindsAFlippedBitInEverySegmentOfEveryCall) {
  Arguments arguments;
  arguments.collectives = every_collective();
  // In these two, rank 0 gets nothing.
  std::erase(arguments.collectives, Collective::barrier);
  std::erase(arguments.collectives, Collective::one_way);
  arguments.sizes = {96};
  arguments.work.in_flight = 2;
  for (const bool in_place : {true, false}) {
    arguments.work.in_place = in_place;
    for (const Workload& work : rows_of(arguments, 3)) {
      std::uint64_t flipped = 0;
      const auto flip = [&](std::span<const Operands> calls) {
        flipped = 0;
        for (const Operands& call : calls) {
          for (const Segment& segment : call.expected) {
            if (segment.buffer.count() == 0) continue;
            deliver(work, segment, segment.buffer);
            bytes_in(segment.buffer).back() ^= std::byte{1};
            ++flipped;
          }
        }
      };
      const std::uint64_t wrong = wrong_in(work, {3, flip});
      EXPECT_EQ(wrong, flipped) << name_of(work.collective);
      EXPECT_GE(flipped, work.calls_at_once()) << name_of(work.collective);
    }
  }
}

TEST(BenchmarkCheck, ExpectsAOneWayMessageOnOddRanksOnly) {
  const Workload work{.collective = Collective::one_way, .bytes = 8, .in_place = false, .ranks = 5};
  const Memory memory(work.buffers(), work.bytes, std::nullopt);
  std::vector<std::array<int, 2>> routes;
  for (int rank = 0; rank < work.ranks; ++rank) {
    const Operands operands = lay_out(work, rank, memory.buffers(work)).at(0);
    for (const Segment& segment : operands.expected) routes.push_back({segment.source, rank});
  }
  EXPECT_THAT(routes, testing::ElementsAre(std::array{0, 1}, std::array{2, 3}));
}

TEST(BenchmarkCheck, FindsDataThatWasMeantForAnotherShareOrCallOrGroup) {
  const Workload work{.collective = Collective::all_to_all,
                      .bytes = 80,
                      .in_place = false,
                      .in_flight = 2,
                      .groups = 2,
                      .ranks = 2};
  const Memory memory(work.buffers(), work.bytes, std::nullopt);
  const auto wrong_with = [&](int job_rank, std::size_t call_shift, std::size_t share_shift) {
    const std::vector<Operands> meant = lay_out(work, job_rank, memory.buffers(work));
    const auto misdeliver = [&](std::span<const Operands> calls) {
      for (const std::size_t call : {0, 1}) {
        for (const std::size_t share : {0, 1}) {
          deliver(work, meant[call ^ call_shift].expected[share ^ share_shift],
                  calls[call].expected[share].buffer);
        }
      }
    };
    return wrong_in(work, {4, misdeliver});
  };
  EXPECT_EQ(wrong_with(0, 0, 0), 0);
  EXPECT_EQ(wrong_with(0, 0, 1), 40) << "from another rank";
  EXPECT_EQ(wrong_with(2, 0, 0), 40) << "for another rank";
  EXPECT_EQ(wrong_with(0, 1, 0), 40) << "for another call";
  EXPECT_EQ(wrong_with(1, 0, 0), 40) << "for another group";
}

TEST(BenchmarkCheck, FindsAResultOnARankThatShouldGetNone) {
  const Workload work{.collective = Collective::reduce, .bytes = 40, .root = 1, .ranks = 2};
  const auto allreduce = [&](std::span<const Operands> calls) {
    deliver(work, {calls[0].output, kReduced}, calls[0].output);
  };
  EXPECT_EQ(wrong_in(work, {2, allreduce}), 10);
}

TEST(BenchmarkCheck, FindsABarrierThatDoesNotWait) {
  // A rank that loses its core for a while seems to have waited.
  std::uint64_t found = 0;
  for (int attempt = 0; attempt < 100 && found == 0; ++attempt) {
    found = wrong_in({.collective = Collective::barrier, .ranks = 2}, {2, [](auto) {}});
  }
  EXPECT_EQ(found, 1);
}

TEST(BenchmarkCheck, AWrongElementFailsTheRunAndIsReported) {
  const auto join = [](const Arguments&) {
    return std::make_unique<FakeBackend>(
        Collect([](auto, auto output) { output[5] ^= std::byte{1}; }));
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
