// The timing of queued calls, on one rank of a library whose call is a copy on a fake stream.
#include <gmock/gmock.h>

#include <algorithm>
#include <chrono>
#include <cstring>
#include <thread>

#include "benchmarks/measure/runner.h"
#include "tests/benchmarks/host_memory_as_gpu.h"
#include "tests/fixtures/throws.h"

namespace gloo_rocm::bench {
namespace {

using namespace std::chrono_literals;
using testing::ContainsRegex;
using testing::HasSubstr;
using testing::Not;

// Adds the events `b` for a barrier on the host, `e` for a queued barrier, and `q` for a queued
// call.
class BenchmarkQueue : public testing::Test, public Backend {
 protected:
  int rank() const override { return 0; }
  int size() const override { return work.ranks; }
  void allreduce_max(std::span<double> /*values*/) override { runtime.events += 'b'; }

  AlgorithmInfo last_algorithm() const override {
    return {runtime.events.ends_with("qw") ? "queued" : "barrier", Guarantee::ordered};
  }

  std::function<void()> prepare(const Workload& call, std::span<const Operands> operands) override {
    if (call.bytes == 1) return [this] { runtime.events += 'e'; };
    return [this, from = operands[0].input, to = operands[0].output, bytes = call.bytes] {
      runtime.events += 'q';
      std::this_thread::sleep_for(host_time);
      static_cast<HostMemoryAsGpu::Stream*>(to.stream())->emplace_back([=, this] {
        std::this_thread::sleep_for(gpu_time);
        std::memmove(to.data(), from.data(), bytes - missed_bytes);
      });
    };
  }

  void check_queued_calls() override {
    if (has_failed) throw Error("rank 1 has died");
  }

  Row measure() {
    const Gpu gpu{&runtime, 0, runtime.make_stream(0)};
    return Runner(*this, {.warmup = 0, .iterations = 2}, Memory(work.buffers(), work.bytes, gpu))
        .measure(work);
  }

  // A rank that loses its core for the other ranks' whole delay gets no time to queue.
  Row measure_with_queue_time() {
    Row row = measure();
    for (int attempt = 0; attempt < 100 && !row.queue_time; ++attempt) row = measure();
    return row;
  }

  HostMemoryAsGpu runtime;
  Workload work{.collective = Collective::broadcast,
                .bytes = 400,
                .in_place = false,
                .is_enqueued = true,
                .batch = 3,
                .ranks = 2};
  std::chrono::milliseconds host_time{0};
  std::chrono::milliseconds gpu_time{0};
  std::size_t missed_bytes = 0;
  bool has_failed = false;
};

TEST_F(BenchmarkQueue, ABatchStartsAfterABarrierAndEndsWithOneWait) {
  EXPECT_EQ(measure().iterations, 2);
  EXPECT_THAT(runtime.events, HasSubstr("bqqqwbqqqwb"));
}

TEST_F(BenchmarkQueue, AGraphHoldsABatchAndIsReplayed) {
  work.is_captured = true;
  EXPECT_EQ(measure().algorithm, "queued");
  EXPECT_THAT(runtime.events, ContainsRegex("^beqwbcqcqqqb[^q]*brwbrwb[^q]*$"));
}

TEST_F(BenchmarkQueue, NoCopyOrChangeToAGraphComesBetweenTheBarriersAroundACall) {
  for (const bool is_captured : {false, true}) {
    work.is_captured = is_captured;
    measure();
  }
  EXPECT_EQ(std::ranges::count(runtime.events, 'd'), 2);
  EXPECT_THAT(runtime.events, Not(ContainsRegex("[mcd][^b]*w|w[^b]*[mcd]")));
}

TEST_F(BenchmarkQueue, TheTimeOfACallIncludesItsWorkOnTheGpuAndTheTimeToQueueItDoesNot) {
  gpu_time = 5ms;
  const Row row = measure_with_queue_time();
  EXPECT_GE(row.times.median, 5000);
  EXPECT_LT(row.queue_time.value(), row.times.median);
  EXPECT_THAT(runtime.events, HasSubstr("beqqqwb"));
}

TEST_F(BenchmarkQueue, ACallThatHoldsTheHostShowsInTheTimeToQueue) {
  host_time = 15ms;
  EXPECT_GE(measure_with_queue_time().queue_time.value(), 15000);
}

TEST_F(BenchmarkQueue, ARankAloneCannotKeepItsStreamBusy) {
  work.ranks = 1;
  EXPECT_EQ(measure().queue_time, std::nullopt);
}

TEST_F(BenchmarkQueue, ABatchEndsBeforeASumCanOverflow) {
  work.collective = Collective::allreduce;
  work.type = DataType::float16;
  work.in_place = true;
  work.ranks = 8;
  work.batch = 20;
  // The normal numbers of float16 span 30 powers of two, and each call uses up 3.
  EXPECT_THAT(measure().work.batch, testing::AllOf(testing::Gt(1), testing::Le(10)));
}

TEST_F(BenchmarkQueue, ResultsAreCheckedOnceTheStreamHasPassedTheCall) {
  for (const bool is_captured : {false, true}) {
    work.is_captured = is_captured;
    missed_bytes = 0;
    EXPECT_EQ(measure().wrong, 0);
    missed_bytes = 8;
    EXPECT_EQ(measure().wrong, 2);
  }
}

TEST_F(BenchmarkQueue, AFailedCallEndsTheRun) {
  has_failed = true;
  EXPECT_THAT_CALL([this] { measure(); }, throws_saying<Error>("rank 1 has died"));
}

}  // namespace
}  // namespace gloo_rocm::bench
