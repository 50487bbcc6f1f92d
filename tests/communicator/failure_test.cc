#include <latch>

#include "support/text.h"
#include "tests/communicator/child_process.h"
#include "tests/ranks.h"
#include "tests/support/throws.h"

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
    EXPECT_THAT([&] { work(comm, kill); }, blames(kSize - 1, words)) << "rank " << rank;
  });
}

TEST_P(Failures, ARankThatLeftIsNamedAndTheErrorSticks) {
  run_ranks(2, options(), [](Communicator& comm) {
    if (comm.rank() == 1) return;
    std::vector<BFloat16> data(10);
    const auto fails = blames(1, "allreduce #1 (bfloat16 x 10, sum) failed on rank 0: rank 1 (");
    EXPECT_THAT([&] { comm.allreduce(std::span(data)); }, fails);
    EXPECT_THAT([&] { comm.broadcast(std::span(data), 0); }, fails);
  });
}

TEST_P(Failures, ARootThatNobodyReadsFromNamesTheRankThatLeft) {
  run_ranks(2, options(), [](Communicator& comm) {
    if (comm.rank() == 1) return;
    std::vector<char> data(32 << 20);
    EXPECT_THAT([&] { comm.broadcast(std::span(data), 0); }, blames(1, "has died or left"));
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
    EXPECT_THAT([&] { comm.allreduce({&value, 1}, ReduceOp::sum, call); },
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
    EXPECT_THAT([&] { comm.broadcast(std::span(data), 0, {.timeout = 30ms}); },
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
      EXPECT_THAT([&] { comm.allreduce({data.data(), mine.count, mine.type}, mine.op); },
                  throws_saying<MismatchError>("(float32 x 100, sum)", odd.words, "rank 2 ("));
    });
  }
}

TEST_P(Failures, TwoRootsFindOutAtTheirNextCall) {
  run_ranks(2, options(), [](Communicator& comm) {
    int value = 0;
    comm.broadcast({&value, 1}, comm.rank());
    EXPECT_THAT([&] { comm.allreduce({&value, 1}); },
                throws_saying<MismatchError>("broadcast #1 (int32 x 1, root ", "allreduce #2"));
  });
}

TEST(Arguments, ABadOneIsNamedAndCostsNothing) {
  run_ranks(2, {}, [](Communicator& comm) {
    std::vector<float> data(8, 1);
    const std::span all(data);
    const auto refuses = [](const std::function<void()>& call, const char* words) {
      EXPECT_THAT(call, throws_saying(words));
    };
    refuses([&] { comm.allreduce({nullptr, 3, DataType::int8}); }, "null pointer");
    refuses([&] { comm.allreduce({data.data(), ~std::uint64_t{0}}); }, "beyond the limit");
    refuses([&] { comm.allreduce({data.data(), 1, DataType{99}}); }, "99 is not a DataType");
    refuses([&] { comm.allreduce(all, ReduceOp{99}); }, "99 is not a ReduceOp");
    refuses([&] { comm.allreduce(all.first(3), all.last(4)); },
            "float32 x 3 on the host, but the output is float32 x 4");
    refuses([&] { comm.allreduce({data.data(), 4, DataType::int32}, all.last(4)); }, "int32 x 4");
    refuses([&] { comm.allreduce(Buffer(all).on_device(), all); }, "on a GPU, but");
    refuses([&] { comm.allreduce(all.first(5), all.last(5)); }, "overlap");
    refuses([&] { comm.allreduce(all, ReduceOp::sum, {.timeout = 0ms}); }, "must be positive");
    refuses([&] { comm.allreduce(all, ReduceOp::sum, {.algorithm = Algorithm::tree}); },
            "tree does not apply");
    refuses([&] { comm.allreduce(all, ReduceOp::average, {.algorithm = Algorithm::ring}); },
            "ring rounds partial results");
    refuses([&] { comm.broadcast(all, 2); }, "the root is 2, but the ranks are 0 to 1");
    refuses([&] { comm.broadcast(all, -1); }, "the root is -1");
    comm.allreduce(all);
    EXPECT_THAT(data, testing::Each(2));
  });
}

TEST(Arguments, ACallThatIsRefusedOnOneRankIsNotPairedWithTheNext) {
  run_ranks(2, {}, [](Communicator& comm) {
    int value = 1;
    if (comm.rank() == 0) {
      EXPECT_THROW(comm.allreduce({nullptr, 1, DataType::int32}), InvalidArgument);
    }
    EXPECT_THAT([&] { comm.allreduce({&value, 1}); },
                throws_saying<MismatchError>("allreduce #1 ", "allreduce #2 ", "refused count"));
  });
}

TEST(Arguments, AMovedFromCommunicatorSaysSo) {
  run_ranks(1, {}, [](Communicator& comm) {
    const Communicator other = std::move(comm);
    EXPECT_EQ(other.size(), 1);
    // NOLINTNEXTLINE(bugprone-use-after-move)
    EXPECT_THAT([&] { comm.rank(); }, throws_saying("moved from"));
  });
}

}  // namespace
}  // namespace gloo_rocm
