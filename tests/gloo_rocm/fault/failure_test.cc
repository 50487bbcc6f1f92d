#include <array>
#include <latch>
#include <stdexcept>

#include "gloo_rocm/core/call_header.h"
#include "support/text.h"
#include "tests/fixtures/child_process.h"
#include "tests/fixtures/ranks.h"
#include "tests/fixtures/throws.h"
#include "tests/gloo_rocm/scenario.h"

namespace gloo_rocm {
namespace {

using testing::AllOf;
using testing::HasSubstr;
using namespace std::chrono_literals;

auto blames(int rank, const std::string& words) {
  return testing::Throws<PeerError>(AllOf(testing::Property(&PeerError::rank, rank),
                                          testing::Property(&PeerError::what, HasSubstr(words))));
}

class Failures : public PerTransport {};
GLOO_ROCM_FOR_EACH_TRANSPORT(Failures);

// In a ring most ranks never talk to the dead one, and see only their neighbours leave.
TEST_P(Failures, EverySurvivorNamesARankThatIsKilledMidCall) {
  constexpr int kSize = 5;
  const auto work = [](Communicator& comm, const std::function<void(int)>& after_call) {
    std::vector<float> data(300'000);
    for (int call = 0; call < 100'000; ++call) {
      comm.allreduce(std::span(data), ReduceOp::sum, {.algorithm = Algorithm::ring});
      after_call(call);
    }
  };
  const TemporaryDirectory directory;
  ChildProcess victim([&] {
    Communicator comm(place(kSize - 1, kSize, directory, options()));
    work(comm, [](int) {});
  });
  const std::string words = concat("pid ", victim.pid(), ") has died");
  run_threads(kSize - 1, [&](int rank) {
    Communicator comm(place(rank, kSize, directory, options()));
    const auto kill = [&](int call) {
      if (rank == 1 && call == 2) victim.kill();
    };
    EXPECT_THAT_CALL([&] { work(comm, kill); }, blames(kSize - 1, words)) << "rank " << rank;
  });
}

TEST_P(Failures, ARankThatLeftIsNamedAndTheErrorSticks) {
  run_ranks(2, options(), [](Communicator& comm) {
    if (comm.rank() == 1) return;
    std::vector<BFloat16> data(10);
    const auto fails = blames(1, "allreduce #1 (bfloat16 x 10, sum) failed on rank 0: rank 1 (");
    EXPECT_THAT_CALL([&] { comm.allreduce(std::span(data)); }, fails);
    EXPECT_THAT_CALL([&] { comm.broadcast(std::span(data), 0); }, fails);
  });
}

TEST_P(Failures, ARootThatNobodyReadsFromNamesTheRankThatLeft) {
  run_ranks(2, options(), [](Communicator& comm) {
    if (comm.rank() == 1) return;
    std::vector<char> data(32 << 20);
    EXPECT_THAT_CALL([&] { comm.broadcast(std::span(data), 0); }, blames(1, "has died or left"));
  });
}

TEST_P(Failures, ATimeoutNamesTheLateRankOnAllRanks) {
  std::latch others_done(2);
  run_ranks(3, options(), [&](Communicator& comm) {
    int value = 0;
    if (comm.rank() == 2) return others_done.wait();
    // Rank 1 would wait for a minute, but hears from rank 0.
    const CallOptions call{.timeout = comm.rank() == 0 ? 50ms : 1min,
                           .algorithm = Algorithm::all_pairs};
    const auto start = std::chrono::steady_clock::now();
    EXPECT_THAT_CALL([&] { comm.allreduce({&value, 1}, ReduceOp::sum, call); },
                     throws_saying<TimeoutError>("rank 0 waited 50 ms in call #1 for rank"));
    if (comm.rank() == 0) {
      EXPECT_GE(std::chrono::steady_clock::now() - start, 50ms);
    }
    others_done.count_down();
  });
}

TEST_P(Failures, ASendThatIsNeverReadTimesOut) {
  std::latch root_done(1);
  run_ranks(2, options(), [&](Communicator& comm) {
    if (comm.rank() == 1) return root_done.wait();
    std::vector<char> data(32 << 20);
    EXPECT_THAT_CALL([&] { comm.broadcast(std::span(data), 0, {.timeout = 30ms}); },
                     throws_saying<TimeoutError>("for rank 1 ("));
    root_done.count_down();
  });
}

TEST_P(Failures, TheLongestTimeoutDoesNotOverflow) {
  Options settings = options();
  settings.timeout = std::chrono::milliseconds::max();
  run_ranks(2, settings, [](Communicator& comm) {
    int value = 1;
    if (comm.rank() == 1) std::this_thread::sleep_for(20ms);
    comm.allreduce({&value, 1});
    EXPECT_EQ(value, 2);
  });
}

TEST_P(Failures, RanksThatDisagreeAllSeeBothCalls) {
  struct Case {
    std::size_t count;
    DataType type;
    ReduceOp op;
    const char* words;
  };
  for (const Case odd :
       {Case{101, DataType::float32, ReduceOp::sum, "(float32 x 101, sum)"},
        Case{0, DataType::float32, ReduceOp::sum, "(float32 x 0, sum)"},
        Case{1 << 20, DataType::float32, ReduceOp::sum, "(float32 x 1048576, sum)"},
        Case{100, DataType::int32, ReduceOp::sum, "(int32 x 100, sum)"},
        Case{100, DataType::float32, ReduceOp::max, "(float32 x 100, max)"}}) {
    run_ranks(4, options(), [&](Communicator& comm) {
      const Case mine = comm.rank() == 2 ? odd : Case{100, DataType::float32, ReduceOp::sum, ""};
      std::vector<float> data(mine.count);
      EXPECT_THAT_CALL([&] { comm.allreduce({data.data(), mine.count, mine.type}, mine.op); },
                       throws_saying<MismatchError>("(float32 x 100, sum)", odd.words, "rank 2 ("));
    });
  }
}

TEST_P(Failures, TwoRootsFindOutAtTheirNextCall) {
  run_ranks(2, options(), [](Communicator& comm) {
    int value = 0;
    comm.broadcast({&value, 1}, comm.rank());
    EXPECT_THAT_CALL(
        [&] { comm.allreduce({&value, 1}); },
        throws_saying<MismatchError>("broadcast #1 (int32 x 1, root ", "allreduce #2"));
  });
}

TEST(Disagreement, WithADamagedLabelIsStillDescribed) {
  const CallHeader expected{1, 0, {.collective = Collective::all_to_all, .form = Form::uneven}};
  CallHeader found = expected;
  found.signature.count = 3;
  found.signature.type = DataType{124};
  EXPECT_EQ(describe_disagreement("a", expected, "b", found),
            "ranks disagree: a expects nothing from b, which sends unknown x 3");
}

class Disagreements : public PerTransport {
 protected:
  // The last of three ranks disagrees. A rank may finish its call without noticing, so a barrier
  // follows.
  template <class... Phrases>
  static void expect_mismatch(const std::function<void(Communicator&, bool is_odd)>& call,
                              Phrases... phrases) {
    run_ranks(3, options(), [&](Communicator& comm) {
      const auto both = [&] {
        call(comm, comm.rank() == 2);
        comm.barrier();
      };
      EXPECT_THAT_CALL(both, throws_saying<MismatchError>(phrases...)) << "rank " << comm.rank();
    });
  }

  static constexpr const char* kOtherDetails = "with other counts, tensors or operands";
};
GLOO_ROCM_FOR_EACH_FRAMING(Disagreements);

TEST_P(Disagreements, OnUnevenCountsWithTheSameTotalAreFound) {
  for (const bool gathers : {true, false}) {
    const auto call = [gathers](Communicator& comm, bool is_odd) {
      const std::vector counts = is_odd ? std::vector{2, 1, 3} : std::vector{1, 2, 3};
      std::vector<int> all(6);
      std::vector<int> own(counts[comm.rank()]);
      gathers ? comm.allgatherv(std::span(own), {std::span(all), counts})
              : comm.reduce_scatterv({std::span(all), counts}, std::span(own));
    };
    expect_mismatch(call, "v #1 (int32 x 6 in all", kOtherDetails);
  }
}

TEST_P(Disagreements, OnACountThatOnlyTwoRanksKnowNameBothNumbers) {
  constexpr int kUsual = 4;
  for (const int odd : {0, 3, 5, 300'000}) {
    const std::vector usual(3, kUsual);
    const auto gather = [&](Communicator& comm, bool is_odd) {
      std::vector<int> own(is_odd ? odd : kUsual);
      std::vector<int> all(3 * kUsual);
      comm.gatherv(std::span(own), {std::span(all), usual}, 0);
    };
    const auto scatter = [&](Communicator& comm, bool is_odd) {
      std::vector<int> own(is_odd ? odd : kUsual);
      std::vector<int> all(3 * kUsual);
      comm.scatterv({std::span(all), usual}, std::span(own), 0);
    };
    const auto exchange = [&](Communicator& comm, bool is_odd) {
      const std::vector counts{is_odd ? odd : kUsual, kUsual, kUsual};
      std::vector<int> input(counts[0] + 2 * kUsual);
      std::vector<int> output(3 * kUsual);
      comm.all_to_allv({std::span(input), counts}, {std::span(output), usual});
    };
    const std::string share = odd == 0 ? "nothing" : concat("int32 x ", odd);
    expect_mismatch(gather, "expects int32 x 4 from rank 2", "which sends " + share);
    expect_mismatch(exchange, "expects int32 x 4 from rank 2", "which sends " + share);
    expect_mismatch(scatter, "expects " + share + " from rank 0", "which sends int32 x 4");
  }
}

TEST_P(Disagreements, DoNotAriseOverTheTypeOfAnEmptyShare) {
  run_ranks(2, options(), [](Communicator& comm) {
    std::vector<float> own{1, 2, 3};
    std::vector<float> all(3);
    const Shares shares{std::span(all), {3, 0}};
    comm.rank() == 0 ? comm.gatherv(std::span(own), shares, 0) : comm.gatherv({}, {}, 0);
    own.assign(3, 0);
    comm.rank() == 0 ? comm.scatterv(shares, std::span(own), 0) : comm.scatterv({}, {}, 0);
    comm.barrier();
    EXPECT_EQ(own, (comm.rank() == 0 ? std::vector<float>{1, 2, 3} : std::vector<float>(3)));
  });
}

TEST_P(Disagreements, OnWhatAnOperatorTakesAreFound) {
  const auto factor = [](Communicator& comm, bool is_odd) {
    float value = 1;
    comm.allreduce({&value, 1}, Reduction::scaled_sum(is_odd ? 0.25 : 0.5));
  };
  expect_mismatch(factor, "(float32 x 1, scaled_sum)", kOtherDetails);
  const auto order = [](Communicator& comm, bool is_odd) {
    int value = 1;
    comm.allreduce({&value, 1}, Reduction::custom<int>(std::plus(), is_odd));
  };
  expect_mismatch(order, "(int32 x 1, custom)", kOtherDetails);
  const auto divisor = [](Communicator& comm, bool is_odd) {
    std::array<float, 2> values{};
    const std::array replicas{Buffer(&values[0], 1), Buffer(&values[1], 1)};
    comm.allreduce_replicas(std::span(replicas).first(is_odd ? 1 : 2), ReduceOp::average);
  };
  expect_mismatch(divisor, "allreduce_replicas #1 (float32 x 1, average)", kOtherDetails);
}

TEST_P(Disagreements, OnTensorsWithTheSameTotalAreFound) {
  for (const auto& [cut, type] : {std::pair{4, DataType::int32}, {2, DataType::float32}}) {
    const auto call = [&](Communicator& comm, bool is_odd) {
      std::array<int, 6> values{};
      const std::size_t first = is_odd ? cut : 2;
      comm.allreduce_fused(
          std::array{Buffer(values.data(), first),
                     Buffer(&values[first], 6 - first, is_odd ? type : DataType::int32)});
    };
    expect_mismatch(call, "allreduce_fused #1 (int32 x 6 in all, sum)", kOtherDetails);
  }
  const auto none = [](Communicator& comm, bool is_odd) {
    int value = 0;
    comm.allreduce_fused(std::vector(is_odd ? 0 : 1, Buffer(&value, 1)));
  };
  expect_mismatch(none, "x 0 in all", "x 1 in all");
}

TEST_P(Disagreements, OnTheCollectiveOrItsFormAreFound) {
  const auto form = [](Communicator& comm, bool is_odd) {
    std::array<int, 3> all{};
    const Buffer own(&all[comm.rank()], 1);
    is_odd ? comm.allgatherv(own, {std::span(all), {1, 1, 1}})
           : comm.allgather(own, std::span(all));
  };
  expect_mismatch(form, "allgatherv #1 (int32 x 3 in all)", "allgather #1 (int32 x 1 per rank)");
  const auto collective = [](Communicator& comm, bool is_odd) {
    std::array<int, 3> all{};
    const Buffer own(&all[comm.rank()], 1);
    is_odd ? comm.reduce_scatter(std::span(all), own)
           : comm.all_to_all(std::span(all), std::span(all));
  };
  expect_mismatch(collective, "reduce_scatter #1", "all_to_all #1");
}

TEST_P(Failures, ACustomOperatorThatThrowsFailsTheCallOnAllRanks) {
  for (const bool is_asynchronous : {false, true}) {
    run_ranks(3, options(), [&](Communicator& comm) {
      const auto op = Reduction::custom<int>([=, rank = comm.rank()](int a, int b) {
        if (rank == 1 && is_asynchronous) throw a;
        if (rank == 1) throw std::domain_error("no such sum");
        return a + b;
      });
      // Each rank reduces a part that the others need.
      const CallOptions how{.algorithm = Algorithm::direct};
      std::vector<int> data(3000);
      const auto call = [&] {
        is_asynchronous ? comm.async().allreduce(std::span(data), op, how).wait()
                        : comm.allreduce(std::span(data), op, how);
      };
      const char* words = is_asynchronous ? "the custom operator threw what is not a std::exception"
                                          : "the custom operator threw: no such sum";
      if (comm.rank() != 1) {
        EXPECT_THAT_CALL(call, blames(1, words));
      }
      EXPECT_THAT_CALL(call, throws_saying<Error>("allreduce #1 (int32 x 3000, custom", words));
    });
  }
}

}  // namespace
}  // namespace gloo_rocm
