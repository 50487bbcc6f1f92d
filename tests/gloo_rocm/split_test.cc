#include <sys/resource.h>

#include <barrier>
#include <climits>
#include <latch>

#include "tests/fixtures/eventually.h"
#include "tests/fixtures/process.h"
#include "tests/fixtures/ranks.h"
#include "tests/fixtures/throws.h"

namespace gloo_rocm {
namespace {

// What each rank of a group says, in the order of the ranks.
std::vector<int> roll_call(Communicator& comm, int answer) {
  std::vector<int> answers(comm.size());
  comm.allgather({&answer, 1}, std::span(answers));
  return answers;
}

class Split : public PerTransport {};
GLOO_ROCM_FOR_EACH_TRANSPORT(Split);

TEST_P(Split, GroupsRanksByColorAndOrdersThemByKeyThenRank) {
  const std::vector colors{7, 0, 7, INT_MAX, 7, 0};
  const std::vector keys{3, 0, INT_MIN, 0, 3, 0};
  const std::vector<std::vector<int>> groups{{2, 0, 4}, {1, 5}, {2, 0, 4}, {3}, {2, 0, 4}, {1, 5}};
  run_ranks(6, options(), [&](Communicator& world) {
    Communicator part = world.split(colors[world.rank()], keys[world.rank()]);
    EXPECT_EQ(roll_call(part, world.rank()), groups[world.rank()]);
    EXPECT_EQ(part.parent_ranks(), groups[world.rank()]);
    EXPECT_EQ(groups[world.rank()][part.rank()], world.rank());
    EXPECT_EQ(roll_call(world, world.rank()), (std::vector{0, 1, 2, 3, 4, 5}));
  });
}

TEST_P(Split, LeavesOutTheRanksWithoutAColor) {
  run_ranks(4, options(), [](Communicator& world) {
    const int color = world.rank() % 3 == 0 ? kNoColor : 5;
    for (const bool is_async : {false, true}) {
      Communicator part = is_async ? world.async().split(color).take_part() : world.split(color);
      ASSERT_EQ(static_cast<bool>(part), color != kNoColor);
      if (part) {
        EXPECT_EQ(roll_call(part, world.rank()), (std::vector{1, 2}));
      }
    }
    EXPECT_FALSE(world.split(kNoColor));
    Communicator all = world.split(0);
    EXPECT_EQ(roll_call(all, world.rank()), (std::vector{0, 1, 2, 3}));
  });
}

TEST(Parts, WithoutAColorAreTakenOnceAndRefuseEveryCall) {
  run_ranks(1, {}, [](Communicator& world) {
    const Work work = world.async().split(kNoColor);
    Communicator none = work.take_part();
    EXPECT_THAT_CALL([&] { work.take_part(); }, throws_saying("taken already"));
    const std::vector<std::function<void()>> calls{[&] { none.rank(); },
                                                   [&] { none.barrier(); },
                                                   [&] { none.async().barrier(); },
                                                   [&] { none.enqueue().barrier(); },
                                                   [&] { none.split(0); },
                                                   [&] { none.abort(); },
                                                   [&] { none.shrink(); },
                                                   [&] { none.grow(1); },
                                                   [&] { none.prepare_gpu(0); },
                                                   [&] { none.has_enqueued_calls(); }};
    for (const auto& call : calls) EXPECT_THAT(call, throws_saying("kNoColor"));
    none = world.split(0);
    EXPECT_TRUE(none);
  });
}

TEST_P(Split, PartsSplitAgainAndOutliveTheirParentsAndTheStore) {
  const TemporaryDirectory directory;
  run_threads(4, [&](int rank) {
    Communicator comm(place(rank, 4, directory, options()));
    comm = comm.split(0, -rank);
    comm = comm.split(comm.rank() % 2);
    EXPECT_TRUE(std::filesystem::is_empty(directory.path()));
    EXPECT_EQ(roll_call(comm, rank), (rank % 2 == 0 ? std::vector{2, 0} : std::vector{3, 1}));
    int value = rank;
    comm.rank() == 0 ? comm.send({&value, 1}, 1) : void(comm.recv({&value, 1}, 0));
    EXPECT_EQ(value, 2 + rank % 2);
  });
}

TEST_P(Split, CommunicatorsWorkAtOnceFromDifferentThreads) {
  run_ranks(4, options(), [](Communicator& world) {
    std::vector<Communicator> comms;
    for (const int color : {world.rank() / 2, world.rank() % 2, 0})
      comms.push_back(world.split(color));
    run_threads(3, [&](int thread) {
      Communicator& comm = comms[thread];
      for (int call = 0; call < 30; ++call) {
        std::vector<int> data(call % 10 == 0 ? 300'000 : 3, thread + call);
        call % 2 == 0 ? comm.allreduce(std::span(data))
                      : comm.async().allreduce(std::span(data)).wait();
        ASSERT_EQ(data, std::vector(data.size(), comm.size() * (thread + call)));
      }
    });
  });
}

TEST(Parts, FailWithoutHarmToTheirParentOrEachOther) {
  run_ranks(4, {}, [](Communicator& world) {
    Communicator part = world.split(world.rank() / 2);
    int value = 1;
    const auto reduce = [&] { part.allreduce({&value, 1}, ReduceOp(world.rank() == 3)); };
    if (world.rank() < 2) {
      reduce();
    } else {
      EXPECT_THAT_CALL(reduce, throws_saying<MismatchError>("rank 0 (", "rank 1 (", "product"));
    }
    EXPECT_EQ(roll_call(world, world.rank() < 2 ? value : 0), (std::vector{2, 2, 0, 0}));
  });
}

TEST(Parts, NameARankThatHasDestroyedItsOwn) {
  run_ranks(2, {}, [](Communicator& world) {
    std::optional<Communicator> part = world.split(0);
    if (world.rank() == 1) part.reset();
    world.barrier();
    if (part) {
      EXPECT_THAT_CALL([&] { part->barrier(); },
                       throws_saying<PeerError>("rank 1 (", "left the group"));
    }
    world.barrier();
  });
}

TEST(Parts, AreNotMadeIfOnlySomeRanksSplit) {
  run_ranks(2, {}, [](Communicator& world) {
    EXPECT_THAT_CALL([&] { world.split(-2); }, throws_saying("the color is -2"));
    EXPECT_THAT_CALL([&] { world.rank() == 0 ? void(world.split(0)) : world.barrier(); },
                     throws_saying<MismatchError>("split #2", "barrier #2"));
  });
}

// Rank 0 starts everything before another rank starts anything, and rank 2 blocks.
TEST_P(Split, TheAsynchronousFormReturnsAtOnceAndKeepsItsPlaceAmongOtherCalls) {
  std::latch has_started(1);
  run_ranks(3, options(), [&](Communicator& world) {
    const int rank = world.rank();
    if (rank > 0) has_started.wait();
    int sum = rank;
    std::vector<Communicator> parts;
    if (rank == 2) {
      parts.push_back(world.split(0, -rank));
      world.allreduce({&sum, 1});
      parts.push_back(world.split(rank % 2));
    } else {
      const Work reversed = world.async().split(0, -rank);
      world.async().allreduce({&sum, 1});
      const Work halved = world.async().split(rank % 2);
      if (rank == 0) {
        EXPECT_FALSE(reversed.wait_for(std::chrono::milliseconds(10)));
        has_started.count_down();
      }
      parts.push_back(halved.take_part());
      parts.insert(parts.begin(), reversed.take_part());
    }
    EXPECT_EQ(sum, 3);
    EXPECT_EQ(roll_call(parts[0], rank), (std::vector{2, 1, 0}));
    EXPECT_EQ(roll_call(parts[1], rank), (rank == 1 ? std::vector{1} : std::vector{0, 2}));
  });
}

TEST(SplitWork, HandsItsPartOverOnceAmongAllCopiesEvenAfterTheParentIsGone) {
  run_ranks(2, {}, [](Communicator& world) {
    const Work work = Communicator(std::move(world)).async().split(0);
    Communicator part = Work(work).take_part();
    EXPECT_EQ(roll_call(part, part.rank()), (std::vector{0, 1}));
    EXPECT_THAT_CALL([&] { work.take_part(); }, throws_saying("has been taken already"));
    EXPECT_NO_THROW(work.wait());
    const Work barrier = part.async().barrier();
    EXPECT_THAT_CALL([&] { barrier.take_part(); }, throws_saying("not that of a split"));
  });
  EXPECT_THAT_CALL([] { Work().take_part(); }, throws_saying("not that of a split"));
}

TEST(SplitWork, ThatIsDroppedStillEndsAndItsPartLeaves) {
  std::latch has_dropped(1);
  std::latch has_failed(1);
  run_ranks(2, {}, [&](Communicator& world) {
    if (world.rank() == 1) {
      world.async().split(0);
      has_dropped.count_down();
      has_failed.wait();
    } else {
      has_dropped.wait();
      Communicator part = world.split(0);
      EXPECT_THAT_CALL([&] { part.barrier(); },
                       throws_saying<PeerError>("rank 1 (", "left the group"));
      has_failed.count_down();
    }
    EXPECT_EQ(roll_call(world, world.rank()), (std::vector{0, 1}));
  });
}

TEST(SplitWork, ThrowsTheErrorOfItsParent) {
  std::latch has_failed(1);
  run_ranks(2, {}, [&](Communicator& world) {
    if (world.rank() == 1) return has_failed.wait();
    EXPECT_THAT_CALL([&] { world.async().split(-2); }, throws_saying("the color is -2"));
    const Work work = world.async().split(0);
    world.abort("enough");
    EXPECT_THAT_CALL([&] { work.take_part(); }, throws_saying<AbortError>("split #2", "enough"));
    has_failed.count_down();
  });
}

// The ranks start their calls in opposite orders, so none can end before half of all have begun.
TEST_P(Split, AHundredCommunicatorsShareThreeThreadsAndReturnEveryDescriptor) {
  constexpr int kCount = 100;
  rlimit limit{};
  ::getrlimit(RLIMIT_NOFILE, &limit);
  limit.rlim_cur = limit.rlim_max;
  ::setrlimit(RLIMIT_NOFILE, &limit);
  if (limit.rlim_cur < 4096) GTEST_SKIP() << "this takes 4,096 descriptors";

  // libuv keeps a pipe from its first loop on.
  run_ranks(1, options(), [](Communicator& /*comm*/) {});
  const std::ptrdiff_t before = open_descriptors();
  std::vector<std::ptrdiff_t> counts;
  std::barrier together(2, [&counts]() noexcept { counts.push_back(open_descriptors()); });
  run_ranks(2, options(), [&](Communicator& world) {
    world.async().barrier().wait();
    together.arrive_and_wait();
    {
      std::vector<Communicator> comms;
      while (comms.size() < kCount) comms.push_back(world.split(0));
      std::vector<std::vector<int>> data(kCount);
      std::latch done(kCount);
      for (int step = 0; step < kCount; ++step) {
        const int i = world.rank() == 0 ? step : kCount - 1 - step;
        data[i].assign(20'000, i);
        comms[i]
            .async()
            .allreduce(std::span(data[i]))
            .on_done([&](const std::exception_ptr& error) {
              EXPECT_FALSE(error);
              done.count_down();
            });
      }
      done.wait();
      for (int i = 0; i < kCount; ++i) EXPECT_EQ(data[i], std::vector(20'000, 2 * i));
      EXPECT_EQ(shared_segments() > 0, GetParam() == Transport::shm);
      EXPECT_EQ(endpoint_threads(), GetParam() == Transport::fabric ? 2 : 0);  // One for each rank.
      EXPECT_THAT(library_threads() - endpoint_threads(),
                  testing::AllOf(testing::Ge(2), testing::Le(3)));
      together.arrive_and_wait();
    }
    together.arrive_and_wait();
  });
  EXPECT_GT(counts[1], counts[0] + kCount);
  EXPECT_EQ(counts[2], counts[0]);
  EXPECT_EQ(open_descriptors(), before);
  EXPECT_EQ(shared_segments(), 0);
  EXPECT_TRUE(eventually([] { return library_threads() == 0; }));
}

}  // namespace
}  // namespace gloo_rocm
