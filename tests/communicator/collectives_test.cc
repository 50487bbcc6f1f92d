#include <algorithm>
#include <array>
#include <filesystem>
#include <string>

#include <gmock/gmock.h>

#include "tests/communicator/scenario.h"
#include "tests/ranks.h"

namespace gloo_rocm {
namespace {

using testing::Each;
using testing::ElementsAre;
using namespace std::chrono_literals;

class Collectives : public PerTransport {};
GLOO_ROCM_FOR_EACH_TRANSPORT(Collectives);

TEST_P(Collectives, EveryAlgorithmWorksInEveryGroup) {
  for (const int size : {1, 2, 3, 4, 5, 7, 8})
    play(every_algorithm(size, {0, 1, 9, 1031}), size, options());
}

TEST_P(Collectives, EveryAlgorithmPipelinesManySlices) {
  for (const int size : {2, 3}) play(every_algorithm(size, {700'001}), size, options());
}

TEST_P(Collectives, EveryTypeAndOperatorGivesTheOrderedResult) {
  for (const std::size_t count : {3, 20'011}) play(every_reduction(count), 3, options());
}

TEST_P(Collectives, RandomCallsMatchTheSerialReference) {
  for (const int size : {2, 3, 4, 6}) play(random_scenarios(size, 60, size), size, options());
}

TEST_P(Collectives, SixteenRanksGetTheOrderedResultAtEverySize) {
  play({{.count = 5}, {.count = 3000}, {.count = 150'001}}, 16, options());
}

TEST_P(Collectives, LargerGroupsWorkAndAreOrderedOnRequest) {
  const std::vector<Scenario> scenarios{
      {.count = 5},
      {.count = 70'001},
      {.type = DataType::float16, .op = ReduceOp::average, .count = 777},
      {.collective = Collective::broadcast, .count = 70'001, .root = 18}};
  Options settings = options();
  for (const bool ordered : {false, true}) {
    settings.ordered = ordered;
    play(scenarios, 19, settings);
  }
}

TEST_P(Collectives, UnorderedAlgorithmsStillGiveEveryRankAndRunTheSameBits) {
  constexpr int kSize = 6;
  for (const Algorithm algorithm :
       {Algorithm::ring, Algorithm::recursive_doubling, Algorithm::halving_doubling}) {
    std::vector<reference::Bytes> results(std::size_t{2} * kSize);
    run_ranks(kSize, options(), [&](Communicator& comm) {
      for (const int run : {0, kSize}) {
        auto& data = results[run + comm.rank()];
        data = reference::random_elements(DataType::bfloat16, 5000, comm.rank());
        comm.allreduce({data.data(), 5000, DataType::bfloat16}, ReduceOp::sum,
                       {.algorithm = algorithm});
      }
    });
    EXPECT_TRUE(results == std::vector(results.size(), results[0])) << to_string(algorithm);
  }
}

TEST_P(Collectives, ARootMayRunFarAheadAndLeave) {
  run_ranks(3, options(), [](Communicator& comm) {
    for (int call = 0; call < 3000; ++call) {
      std::vector<int> data(1 + call % 40, comm.rank() == 0 ? call : -1);
      comm.broadcast(std::span(data), 0);
      ASSERT_THAT(data, Each(call));
    }
  });
}

TEST_P(Collectives, ALateRankWakesThoseThatSleep) {
  run_ranks(3, options(), [](Communicator& comm) {
    std::vector<float> data(1 << 21);
    for (int late = 0; late < comm.size(); ++late) {
      std::fill(data.begin(), data.end(), static_cast<float>(comm.rank()));
      if (comm.rank() == late) std::this_thread::sleep_for(20ms);
      comm.allreduce(std::span(data));
      if (comm.rank() == late) std::this_thread::sleep_for(20ms);
      comm.broadcast(std::span(data), 0);
      ASSERT_EQ(std::count(data.begin(), data.end(), 3.0F), std::ssize(data));
    }
  });
}

TEST_P(Collectives, CommunicatorsLeaveNoDescriptorOpen) {
  const auto count = [] {
    return std::distance(std::filesystem::directory_iterator("/proc/self/fd"), {});
  };
  if (GetParam() == Transport::uv) run_ranks(1, options(), [](auto&) {});  // It keeps one pipe.
  const auto before = count();
  play({{.count = 10}}, 4, options());
  EXPECT_EQ(count(), before);
}

TEST(Buffers, ComeFromSpansPointersAndRawMemory) {
  run_ranks(2, {}, [](Communicator& comm) {
    const std::array<long long, 2> constant{comm.rank(), -5};
    std::array<std::int64_t, 2> result{};
    comm.allreduce(std::span(constant), std::span(result), ReduceOp::max);
    EXPECT_THAT(result, ElementsAre(1, -5));

    Float16 half(1.5F);
    comm.allreduce({&half, 1});
    EXPECT_EQ(half, 3.0F);

    std::string text = comm.rank() == 1 ? "root" : "none";
    std::string copy = "....";
    comm.broadcast(comm.rank() == 1 ? ConstBuffer(std::span(text)) : ConstBuffer(), std::span(copy),
                   1);
    EXPECT_EQ(copy, "root");

    comm.allreduce({nullptr, 0, DataType::float32});
  });
  static_assert(!std::is_convertible_v<std::span<const float>, Buffer>);
  static_assert(!std::is_convertible_v<ConstBuffer, Buffer>);
}

}  // namespace
}  // namespace gloo_rocm
