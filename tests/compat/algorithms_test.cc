// The class-style algorithms, and the factory of contexts.

#include <gloo/allgather_ring.h>
#include <gloo/allreduce_bcube.h>
#include <gloo/allreduce_halving_doubling.h>
#include <gloo/allreduce_local.h>
#include <gloo/allreduce_ring.h>
#include <gloo/allreduce_ring_chunked.h>
#include <gloo/barrier_all_to_all.h>
#include <gloo/barrier_all_to_one.h>
#include <gloo/broadcast_one_to_all.h>
#include <gloo/reduce_scatter.h>

#include <atomic>

#include "tests/compat/contexts.h"

namespace gloo_test {
namespace {

constexpr int kCount = 1000;

// Two buffers for each rank, with the numbers of consecutive seeds.
struct Twins {
  explicit Twins(const Context& context)
      : first(numbers(2 * context->rank, kCount)), second(numbers(2 * context->rank + 1, kCount)) {}

  std::vector<int*> pointers() { return {first.data(), second.data()}; }

  std::vector<int> first;
  std::vector<int> second;
};

template <class Allreduce>
void expect_repeatable_sum(const Context& context) {
  Twins data(context);
  Allreduce allreduce(context, data.pointers(), kCount);
  allreduce.run();
  EXPECT_EQ(data.first, sums(8, kCount));
  // In Gloo itself, the second run of a fast rank can overwrite the first of a slow one.
  gloo::BarrierOptions options(context);
  gloo::barrier(options);
  allreduce.run();
  EXPECT_EQ(data.second[5], 8 * sums(8, kCount)[5]);
}

TEST(Algorithms, EveryAllreduceSumsAllPointersOfAllRanks) {
  run_contexts(4, [](const Context& context) {
    expect_repeatable_sum<gloo::AllreduceRing<int>>(context);
    expect_repeatable_sum<gloo::AllreduceRingChunked<int>>(context);
    expect_repeatable_sum<gloo::AllreduceHalvingDoubling<int>>(context);
    expect_repeatable_sum<gloo::AllreduceBcube<int>>(context);
  });
}

TEST(Algorithms, AFunctionCountsForMoreThanTheTypeThatItClaims) {
  const gloo::ReductionFunction<int> either(gloo::SUM, [](int* a, const int* b, std::size_t count) {
    for (std::size_t i = 0; i < count; ++i) a[i] |= b[i];
  });
  run_contexts(2, [&](const Context& context) {
    int bits = context->rank == 0 ? 3 : 6, most = bits;
    gloo::AllreduceRing<int>(context, {&bits}, 1, &either).run();
    gloo::AllreduceRing<int>(context, {&most}, 1, gloo::ReductionFunction<int>::max).run();
    EXPECT_EQ(bits, 7);
    EXPECT_EQ(most, 6);
  });
}

TEST(Algorithms, ARankAloneNeedsNoConnection) {
  const Context context = std::make_shared<gloo::rendezvous::Context>(0, 1);
  Twins local(context), ring(context);
  gloo::AllreduceLocal<int>(context, local.pointers(), kCount).run();
  gloo::AllreduceRing<int>(context, ring.pointers(), kCount).run();
  EXPECT_EQ(local.second, sums(2, kCount));
  EXPECT_EQ(ring.second, sums(2, kCount));
}

TEST(Algorithms, ReduceScatterLeavesTheShareAtTheStart) {
  run_contexts(4, [](const Context& context) {
    const std::vector<int> counts{100, 400, 200, 300}, starts{0, 100, 500, 700};
    Twins data(context);
    gloo::ReduceScatterHalvingDoubling<int>(context, data.pointers(), kCount, counts).run();
    const std::vector<int> all = sums(8, kCount);
    const auto share = all.begin() + starts[context->rank];
    EXPECT_TRUE(std::equal(share, share + counts[context->rank], data.first.begin()));
  });
}

TEST(Algorithms, AllgatherOrdersByRankAndThenByInput) {
  run_contexts(3, [](const Context& context) {
    const Twins data(context);
    std::vector<int> all(6 * kCount);
    gloo::AllgatherRing<int>(context, {data.first.data(), data.second.data()}, all.data(), kCount)
        .run();
    EXPECT_EQ(all, joined(6, [](int) { return kCount; }));
  });
}

TEST(Algorithms, BroadcastStartsFromOnePointerOfTheRoot) {
  run_contexts(3, [](const Context& context) {
    Twins data(context);
    gloo::BroadcastOneToAll<int>(context, data.pointers(), kCount, 2, 1).run();
    EXPECT_EQ(data.first, numbers(5, kCount));
    EXPECT_EQ(data.second, data.first);
  });
}

TEST(Algorithms, TwoMayRunAtOnceInEitherOrder) {
  std::atomic<int> arrivals{0};
  run_contexts(3, [&](const Context& context) {
    gloo::BarrierAllToAll to_all(context);
    gloo::BarrierAllToOne to_one(context, 1);
    gloo::Barrier* barriers[] = {&to_all, &to_one};
    ++arrivals;
    run_threads(2, [&](int thread) {
      std::this_thread::sleep_for(thread * 10ms);
      barriers[(thread + context->rank) % 2]->run();
      EXPECT_EQ(arrivals, 3);
    });
  });
}

// Objects that run this often get a communicator, which the first frees on rank 1 only later.
TEST(Algorithms, ObjectsThatRunOftenStayApart) {
  run_contexts(3, [](const Context& context) {
    int values[3] = {};
    std::vector<std::unique_ptr<gloo::Algorithm>> objects;
    for (int& value : values)
      objects.emplace_back(new gloo::AllreduceRing<int>(context, {&value}, 1));
    const auto run_often = [&](int index) {
      for (int round = 0; round < 40; ++round) {
        values[index] = 100 * index + round + context->rank;
        objects[index]->run();
        ASSERT_EQ(values[index], 3 * (100 * index + round) + 3);
      }
    };
    run_often(0);
    run_threads(2, run_often);
    if (context->rank != 1) objects[0].reset();
    run_often(1);
    objects[0].reset();
    run_often(1);
    run_threads(2, [&](int thread) { run_often(1 + thread); });
  });
}

TEST(Algorithms, AFactoryMakesContextsWithoutAStore) {
  std::vector<Context> kept(6);
  run_contexts(3, [&](const Context& context) {
    gloo::rendezvous::ContextFactory factory(context);
    for (int round = 0; round < 2; ++round) {
      const Context made = kept[round * 3 + context->rank] =
          factory.makeContext(context->getDevice());
      int value = made->rank;
      gloo::AllreduceRing<int>(made, {&value}, 1).run();
      EXPECT_EQ(value, 3);
    }
  });
}

}  // namespace
}  // namespace gloo_test
