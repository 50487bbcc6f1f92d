// The Hip* algorithms. These run on the fake runtime and on a real GPU.

#include <gloo/hip_allreduce_bcube.h>
#include <gloo/hip_allreduce_halving_doubling.h>
#include <gloo/hip_allreduce_halving_doubling_pipelined.h>
#include <gloo/hip_allreduce_local.h>
#include <gloo/hip_allreduce_ring.h>
#include <gloo/hip_allreduce_ring_chunked.h>
#include <gloo/hip_broadcast_one_to_all.h>

#include <cstring>

#include "tests/compat/contexts.h"
#include "tests/gloo_rocm/hip/gpu_memory.h"

namespace gloo_test {
namespace {

constexpr int kElements = 100000;

// Its upload is still queued on its stream.
template <class T>
class OnGpu {
 public:
  explicit OnGpu(const std::vector<T>& values)
      : memory_(
            {std::as_bytes(std::span(values)).begin(), std::as_bytes(std::span(values)).end()}) {}

  T* data() const { return reinterpret_cast<T*>(memory_.data()); }
  hipStream_t stream() const { return memory_.stream(); }

  std::vector<T> read() {
    const auto bytes = memory_.read();
    std::vector<T> values(bytes.size() / sizeof(T));
    std::memcpy(static_cast<void*>(values.data()), bytes.data(), bytes.size());
    return values;
  }

 private:
  gloo_rocm::GpuMemory memory_;
};

// Runs an algorithm on two buffers of each rank, which must end up alike.
template <class Algorithm, class... Arguments>
std::vector<int> result_of(const Context& context, Arguments... after_streams) {
  OnGpu a(numbers(2 * context->rank, kElements)), b(numbers(2 * context->rank + 1, kElements));
  Algorithm(context, {a.data(), b.data()}, kElements, {a.stream(), b.stream()}, after_streams...)
      .run();
  EXPECT_EQ(a.read(), b.read());
  return a.read();
}

class Hip : public testing::Test {
 protected:
  void SetUp() override {
    if (const std::string why = gloo_rocm::gpu_obstacle(); !why.empty()) GTEST_SKIP() << why;
  }
};

TEST_F(Hip, EveryAllreduceFollowsTheWorkOnItsStreams) {
  run_contexts(2, [](const Context& context) {
    const std::vector<int> total = sums(4, kElements);
    EXPECT_EQ(result_of<gloo::HipAllreduceRing<int>>(context), total);
    using Chunked = gloo::HipAllreduceRingChunked<int, gloo::HipDeviceWorkspace<int>>;
    EXPECT_EQ(result_of<Chunked>(context), total);
    EXPECT_EQ(result_of<gloo::HipAllreduceHalvingDoubling<int>>(context, true), total);
    EXPECT_EQ(result_of<gloo::HipAllreduceHalvingDoublingPipelined<int>>(context), total);
    EXPECT_EQ(
        result_of<gloo::HipAllreduceBcube<int>>(context, gloo::HipReductionFunction<int>::max),
        numbers(3, kElements));
    if (context->rank == 1) return;
    EXPECT_EQ(result_of<gloo::HipAllreduceLocal<int>>(context), sums(2, kElements));
  });
}

TEST_F(Hip, HalvesAreSummedWithoutStreams) {
  run_contexts(3, [](const Context& context) {
    OnGpu data(std::vector(kElements, gloo::float16(context->rank == 0 ? 2048 : 1)));
    data.read();
    gloo::HipAllreduceRing<gloo::float16>(context, {data.data()}, kElements).run();
    EXPECT_EQ(data.read(), std::vector(kElements, gloo::float16(2050)));
  });
}

TEST_F(Hip, BroadcastStartsFromOnePointerOfTheRoot) {
  run_contexts(2, [](const Context& context) {
    OnGpu a(numbers(2 * context->rank, kElements)), b(numbers(2 * context->rank + 1, kElements));
    using Broadcast = gloo::HipBroadcastOneToAll<int>;
    EXPECT_THROW(Broadcast(context, {a.data(), b.data()}, kElements, 1, 1, {a.stream()}),
                 gloo::EnforceNotMet);
    Broadcast(context, {a.data(), b.data()}, kElements, 1, 1, {a.stream(), b.stream()}).run();
    EXPECT_EQ(a.read(), numbers(3, kElements));
    EXPECT_EQ(b.read(), numbers(3, kElements));
  });
}

}  // namespace
}  // namespace gloo_test
