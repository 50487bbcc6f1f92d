#include <algorithm>
#include <array>
#include <barrier>
#include <filesystem>
#include <random>
#include <string>

#include <gmock/gmock.h>

#include "tests/fixtures/ranks.h"
#include "tests/gloo_rocm/ones.h"
#include "tests/gloo_rocm/scenario.h"

namespace gloo_rocm {
namespace {

using testing::Each;
using testing::ElementsAre;
using namespace std::chrono_literals;

class Collectives : public PerTransport {};
GLOO_ROCM_FOR_EACH_TRANSPORT(Collectives);

class Values : public PerTransport {};
GLOO_ROCM_FOR_EACH_FRAMING(Values);

TEST_P(Values, EveryAlgorithmWorksInEveryGroup) {
  for (const int size : {1, 2, 3, 4, 5, 7, 8})
    run_scenarios(every_algorithm(size, {0, 1, 9, 1031}), size, options());
}

TEST_P(Values, EveryAlgorithmPipelinesManySlices) {
  run_scenarios(every_algorithm(2, {700'001}, {kOddRanks}), 2, options());
  run_scenarios(every_algorithm(3, {700'001}, {~kOddRanks}), 3, options());
}

TEST_P(Values, EveryTypeAndOperatorGivesTheOrderedResult) {
  for (const Scenario& model : {
           Scenario{.count = 3},
           Scenario{.count = 20'011},
           Scenario{.form = Form::fused, .count = 1031},
           Scenario{.form = Form::replicas, .count = 1031, .replicas = 3},
           Scenario{.collective = Collective::reduce, .count = 1031, .root = 1},
           Scenario{.collective = Collective::reduce_scatter, .form = Form::uneven, .count = 1031},
       }) {
    run_scenarios(every_reduction(model), 3, options());
    run_scenarios(every_custom_reduction(model), 3, options());
  }
}

TEST(OneRank, ScalesButOtherwiseKeepsItsBits) {
  for (const Collective collective :
       {Collective::allreduce, Collective::reduce, Collective::reduce_scatter}) {
    run_scenarios(every_reduction({.collective = collective, .count = 1031, .in_place = kNoRanks}),
                  1, {});
  }
}

TEST_P(Values, EveryAlgorithmTakesTheOperatorsThatItsOrderAllows) {
  std::vector<Scenario> scenarios;
  for (const AlgorithmEntry& entry : algorithm_entries()) {
    if (!has_operator(entry.collective)) continue;
    const Scenario model{.collective = entry.collective,
                         .algorithm = entry.algorithm,
                         .count = 301,
                         .root = 3,
                         .in_place = kOddRanks,
                         .shift = 1};
    for (const auto& list : {every_reduction(model), every_custom_reduction(model)}) {
      std::ranges::copy_if(list, std::back_inserter(scenarios), [](const Scenario& scenario) {
        return scenario.type == DataType::bfloat16 || scenario.type == DataType::int32;
      });
    }
  }
  run_scenarios(scenarios, 5, options());
}

TEST_P(Values, CallsThatOnlyMoveDataCarryAnyBytes) {
  run_scenarios(every_move(3, 2053), 3, options());
}

TEST_P(Values, FusedCallsTakeManyTensorsOfAllSizes) {
  for (const int size : {1, 3}) run_scenarios(large_fusions(size), size, options());
}

TEST_P(Values, SixteenRanksGetTheOrderedResultAtEverySize) {
  std::vector<Scenario> scenarios;
  for (const std::size_t count : {5, 3000, 150'001}) {
    scenarios.push_back({.count = count});
    scenarios.push_back({.collective = Collective::reduce, .count = count, .root = 9});
    scenarios.push_back({.collective = Collective::reduce_scatter, .count = count / 5});
  }
  run_scenarios(scenarios, 16, options());
}

TEST_P(Values, LargerGroupsWorkAndAreOrderedOnRequest) {
  std::vector<Scenario> scenarios{
      {.count = 70'001}, {.collective = Collective::broadcast, .count = 70'001, .root = 18}};
  for (const Collective collective : enumerators<Collective>()) {
    for (const std::size_t count : {5, 777}) {
      Scenario scenario{
          .collective = collective, .count = count, .root = 18, .in_place = kOddRanks};
      scenarios.push_back(scenario);
      if (has_shares(collective)) scenarios.emplace_back(scenario).form = Form::uneven;
      if (!has_operator(collective)) continue;
      for (const ReduceOp op : {ReduceOp::average, ReduceOp::scaled_sum, ReduceOp::custom})
        scenarios.emplace_back(scenario).op = op;
    }
  }
  Options settings = options();
  for (const bool ordered : {false, true}) {
    settings.ordered = ordered;
    run_scenarios(scenarios, 19, settings);
  }
}

TEST_P(Values, NarrowFloatsDoNotStallInLargeGroups) {
  run_ranks(32, options(), [](Communicator& comm) { expect_ones_to_add_up<Float8E4M3>(comm); });
}

// --gtest_random_seed=N draws others.
TEST_P(Collectives, RandomCallsMatchTheSerialReference) {
  std::mt19937_64 random(4 * GTEST_FLAG_GET(random_seed) + static_cast<int>(GetParam()));
  for (const auto& [least, most] : {std::pair{2, 3}, {4, 6}, {7, 12}, {17, 20}}) {
    const int size = least + static_cast<int>(random() % (most - least + 1));
    run_scenarios(random_scenarios(size, 500 / size, random()), size, options());
  }
}

TEST_P(Collectives, LargeCallsGetThroughEveryTransport) {
  const auto large = [](Collective collective, Form form) {
    return Scenario{.collective = collective, .form = form, .count = 1'400'001, .in_place = 1};
  };
  run_scenarios(
      {large(Collective::allreduce, Form::plain), large(Collective::broadcast, Form::plain),
       large(Collective::reduce_scatter, Form::uneven), large(Collective::allgather, Form::uneven),
       large(Collective::all_to_all, Form::uneven)},
      3, options());
}

// The others start theirs without waiting, so the last rank enters only after they all have.
TEST_P(Values, ABarrierEndsNowhereBeforeAllHaveEntered) {
  constexpr int kSize = 5;
  std::barrier others_have_looked(kSize);
  run_ranks(kSize, options(), [&](Communicator& comm) {
    for (const AlgorithmEntry& entry : algorithm_entries()) {
      if (entry.collective != Collective::barrier) continue;
      const CallOptions how{.algorithm = entry.algorithm};
      comm.barrier(how);  // From now on, nothing waits for a link.
      for (int late = 0; late < kSize; ++late) {
        const Work work = comm.rank() == late ? Work() : comm.async().barrier(how);
        EXPECT_TRUE(comm.rank() == late || !work.wait_for(5ms))
            << to_string(entry.algorithm) << " ended on rank " << comm.rank() << " without rank "
            << late;
        others_have_looked.arrive_and_wait();
        comm.rank() == late ? comm.barrier(how) : work.wait();
      }
    }
  });
}

TEST_P(Values, UnorderedAlgorithmsStillGiveEveryRankAndRunTheSameBits) {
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
  // libuv keeps one pipe, and libfabric keeps the cards open.
  if (GetParam() == Transport::uv || GetParam() == Transport::fabric)
    run_ranks(2, options(), [](auto&) {});
  const auto before = count();
  run_scenarios({{.count = 10}}, 4, options());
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
