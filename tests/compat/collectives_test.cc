// The function-style collectives.

#include <gloo/allgather.h>
#include <gloo/allgatherv.h>
#include <gloo/allreduce.h>
#include <gloo/alltoall.h>
#include <gloo/alltoallv.h>
#include <gloo/barrier.h>
#include <gloo/broadcast.h>
#include <gloo/gather.h>
#include <gloo/reduce.h>
#include <gloo/scatter.h>

#include <array>
#include <atomic>

#include "tests/compat/contexts.h"

namespace gloo_test {
namespace {

// Runs `body` with a small and a large count, alone and in a group.
void for_each_shape(const std::function<void(const Context&, std::size_t)>& body) {
  for (const int size : {1, 3}) {
    run_contexts(size, [&](const Context& context) {
      for (const std::size_t count : {3, 70001}) body(context, count);
    });
  }
}

template <class T>
void reduce_in_place(const Context& context, std::vector<T>& data,
                     const gloo::AllreduceOptions::Func& function, std::uint32_t tag = 0) {
  gloo::AllreduceOptions options(context);
  options.setOutput(data.data(), data.size());
  options.setReduceFunction(function);
  options.setTag(tag);
  gloo::allreduce(options);
}

TEST(Collectives, AllreduceTakesAllInputsToAllOutputs) {
  for_each_shape([](const Context& context, std::size_t count) {
    std::vector<int> a = numbers(2 * context->rank, count),
                     b = numbers(2 * context->rank + 1, count);
    std::vector<int> c(count), d(count);
    gloo::AllreduceOptions options(context);
    options.setInputs(std::vector<int*>{a.data(), b.data()}, count);
    options.setOutputs(std::vector<int*>{c.data(), d.data()}, count);
    options.setReduceFunction(Combine{gloo::sum<int>});
    options.setAlgorithm(gloo::AllreduceOptions::Algorithm::BCUBE);
    gloo::allreduce(options);
    EXPECT_EQ(c, sums(2 * context->size, count));
    EXPECT_EQ(d, c);
    EXPECT_EQ(a, numbers(2 * context->rank, count));
  });
}

template <class T>
void expect_all_operators(const Context& context, T first, T second, std::array<T, 4> expected) {
  const std::array<Combine, 4> functions{
      {gloo::sum<T>, gloo::product<T>, gloo::min<T>, gloo::max<T>}};
  for (std::size_t i = 0; i < functions.size(); ++i) {
    std::vector<T> data(1, context->rank == 0 ? first : second);
    reduce_in_place(context, data, functions[i]);
    EXPECT_TRUE(data[0] == expected[i]) << "operator " << i << ", " << sizeof(T) << " bytes";
  }
}

TEST(Collectives, GloosOwnFunctionsKeepTheirMeaningForEveryKindOfNumber) {
  run_contexts(2, [](const Context& context) {
    expect_all_operators<signed char>(context, -3, 5, {{2, -15, -3, 5}});
    expect_all_operators<std::uint16_t>(context, 40000, 1, {{40001, 40000, 1, 40000}});
    expect_all_operators<std::int64_t>(context, -3, 5, {{2, -15, -3, 5}});
    expect_all_operators<double>(context, -0.5, 5, {{4.5, -2.5, -0.5, 5}});
    using Half = gloo::float16;
    expect_all_operators(context, Half(-3), Half(5), {{Half(2), Half(-15), Half(-3), Half(5)}});
  });
}

template <std::size_t Words>
void expect_whole_elements(const Context& context, std::size_t count) {
  using Wide = std::array<int, Words>;
  // Right only if it is given whole elements: the last word counts double.
  const auto add = [](void* out, const void* a, const void* b, std::size_t elements) {
    for (std::size_t i = 0; i < elements; ++i) {
      Wide total = static_cast<const Wide*>(a)[i];
      total.front() += static_cast<const Wide*>(b)[i].front();
      total.back() *= static_cast<const Wide*>(b)[i].back();
      static_cast<Wide*>(out)[i] = total;
    }
  };
  Wide own{}, total{};
  own.front() = own.back() = 3;
  total.front() = 3 * context->size;
  total.back() = context->size == 1 ? 3 : 27;
  std::vector<Wide> data(count, own), result(count);
  gloo::ReduceOptions options(context);
  options.setInput(data.data(), count);
  options.setOutput(result.data(), count);
  options.setReduceFunction(add);
  options.setRoot(context->size - 1);
  gloo::reduce(options);
  reduce_in_place(context, data, add);
  EXPECT_TRUE(data == std::vector<Wide>(count, total));
  EXPECT_TRUE(context->rank < context->size - 1 || result == data);
}

TEST(Collectives, AProgramsOwnFunctionGetsWholeElementsOfAnySize) {
  for_each_shape([](const Context& context, std::size_t count) {
    expect_whole_elements<3>(context, count);
    expect_whole_elements<4>(context, count);
  });
}

TEST(Collectives, BroadcastTakesTheRootsInputOrItsOutput) {
  for_each_shape([](const Context& context, std::size_t count) {
    for (int root = 0; root < context->size; ++root) {
      std::vector<int> input = numbers(9, count), output = numbers(context->rank, count);
      gloo::BroadcastOptions options(context);
      if (root == 0 && context->rank == 0) options.setInput(input.data(), count);
      options.setOutput<int>(context->createUnboundBuffer(output.data(), count * sizeof(int)));
      options.setRoot(root);
      gloo::broadcast(options);
      EXPECT_EQ(output, numbers(root == 0 ? 9 : root, count));
    }
  });
}

TEST(Collectives, GatherAndAllgatherAreInRankOrder) {
  for_each_shape([](const Context& context, std::size_t count) {
    const std::vector<int> expected = joined(context->size, [count](int) { return count; });
    std::vector<int> own = numbers(context->rank, count), all(expected.size());
    gloo::GatherOptions gather(context);
    gather.setInput(own.data(), count);
    if (context->rank == 0) gather.setOutput(all.data(), all.size());
    gather.setRoot(0);
    gloo::gather(gather);
    EXPECT_TRUE(context->rank != 0 || all == expected);

    all.assign(all.size(), -1);
    std::copy(own.begin(), own.end(), &all[context->rank * count]);
    gloo::AllgatherOptions in_place(context);
    in_place.setOutput(all.data(), all.size());
    gloo::allgather(in_place);
    EXPECT_EQ(all, expected);
  });
}

TEST(Collectives, AllgathervTakesEmptySharesAndAnInputWithinItsOutput) {
  for_each_shape([](const Context& context, std::size_t count) {
    std::vector<std::size_t> counts{count, 0, 2};
    counts.resize(context->size);
    const std::vector<int> expected = joined(context->size, [&](int rank) { return counts[rank]; });
    std::vector<int> all(expected.size());
    const std::vector<int> own = numbers(context->rank, counts[context->rank]);
    int* place = all.data() + (context->rank == 0 ? 0 : count);
    std::copy(own.begin(), own.end(), place);
    gloo::AllgathervOptions options(context);
    options.setInput(place, own.size());
    options.setOutput(all.data(), counts);
    gloo::allgatherv(options);
    EXPECT_EQ(all, expected);
  });
}

TEST(Collectives, ScatterGivesEachRankOneInput) {
  for_each_shape([](const Context& context, std::size_t count) {
    std::vector<int> all = joined(context->size, [count](int) { return count; }), own(count);
    std::vector<int*> inputs(context->size);
    for (std::size_t rank = 0; rank < inputs.size(); ++rank) inputs[rank] = &all[rank * count];
    gloo::ScatterOptions options(context);
    options.setRoot(context->size - 1);
    if (context->rank == context->size - 1) options.setInputs(inputs, count);
    options.setOutput(own.data(), count);
    gloo::scatter(options);
    EXPECT_EQ(own, numbers(context->rank, count));
  });
}

TEST(Collectives, AlltoallTransposes) {
  run_contexts(2, [](const Context& context) {
    const bool is_first = context->rank == 0;
    std::vector<int> input = numbers(context->rank, 4), output(4);
    gloo::AlltoallOptions even(context);
    even.setInput(input.data(), 4);
    even.setOutput(output.data(), 4);
    gloo::alltoall(even);
    EXPECT_EQ(output, is_first ? (std::vector<int>{0, 1, 1000, 1001})
                               : (std::vector<int>{2, 3, 1002, 1003}));

    using Counts = std::vector<std::int64_t>;
    output.assign(is_first ? 1 : 7, -1);
    gloo::AlltoallvOptions uneven(context);
    uneven.setInput(input.data(), is_first ? Counts{1, 3} : Counts{0, 4});
    uneven.setOutput(output.data(), is_first ? Counts{1, 0} : Counts{3, 4});
    gloo::alltoallv(uneven);
    EXPECT_EQ(output,
              is_first ? std::vector<int>{0} : (std::vector<int>{1, 2, 3, 1000, 1001, 1002, 1003}));
  });
}

TEST(Collectives, MayBeEmpty) {
  run_contexts(3, [](const Context& context) {
    std::vector<int> nothing;
    reduce_in_place(context, nothing, Combine{gloo::sum<int>});
    gloo::ScatterOptions scatter(context);
    scatter.setInputs(std::vector<int*>(3), 0);
    scatter.setOutput(nothing.data(), 0);
    scatter.setRoot(1);
    EXPECT_NO_THROW(gloo::scatter(scatter));
    gloo::AlltoallOptions alltoall(context);
    alltoall.setInput(nothing.data(), 0);
    alltoall.setOutput(nothing.data(), 0);
    EXPECT_NO_THROW(gloo::alltoall(alltoall));
  });
}

TEST(Collectives, NobodyPassesABarrierBeforeAllHaveCome) {
  std::atomic<int> arrivals{0};
  run_contexts(4, [&](const Context& context) {
    gloo::BarrierOptions options(context);
    for (int round = 1; round <= 20; ++round) {
      ++arrivals;
      gloo::barrier(options);
      EXPECT_GE(arrivals, 4 * round);
    }
  });
}

TEST(Collectives, ThreadsMayStartTheirTagsInAnyOrder) {
  constexpr int kThreads = 3;
  run_contexts(3, [](const Context& context) {
    run_threads(kThreads, [&](int thread) {
      // Each rank gives every other thread a head start.
      const int lane = (thread + context->rank) % kThreads;
      std::this_thread::sleep_for(thread * 5ms);
      for (int tag = lane; tag < 90; tag += kThreads) {
        const std::size_t count = tag % 7 == 0 ? 50000 : 1 + tag;
        std::vector<int> data = numbers(context->rank, count);
        reduce_in_place(context, data, Combine{gloo::sum<int>}, tag);
        ASSERT_EQ(data, sums(3, count));
      }
    });
  });
}

// The later call must get through while the earlier is blocked, though both have one tag.
TEST(Collectives, ACallThatWaitsHoldsUpNeitherAnotherKindNorMessages) {
  run_contexts(2, [](const Context& context) {
    std::vector<int> data{1};
    const auto first = [&] { reduce_in_place(context, data, Combine{gloo::sum<int>}); };
    std::thread early;
    if (context->rank == 0) early = std::thread(first);
    std::this_thread::sleep_for(20ms);
    gloo::BarrierOptions options(context);
    gloo::barrier(options);
    const auto signal = context->createUnboundBuffer(nullptr, 0);
    context->rank == 0 ? signal->send(1, 0) : signal->recv(0, 0);
    EXPECT_TRUE(context->rank == 0 ? signal->waitSend() : signal->waitRecv());
    context->rank == 0 ? early.join() : first();
    EXPECT_EQ(data[0], 2);
  });
}

TEST(Collectives, ARootTimesOutIfAPeerNeverCalls) {
  run_contexts(2, [](const Context& context) {
    if (context->rank == 1) return;
    int value = 1;
    gloo::BroadcastOptions options(context);
    options.setOutput(&value, 1);
    options.setRoot(0);
    options.setTimeout(30ms);
    EXPECT_THAT(message_of<gloo::IoException>([&] { gloo::broadcast(options); }),
                HasSubstr("Timed out waiting 30ms"));
    EXPECT_THROW(gloo::broadcast(options), gloo::IoException);
  });
}

TEST(Collectives, ATagThatComesOftenStillRunsBesideOthersAndTimesOut) {
  run_contexts(2, [](const Context& context) {
    run_threads(2, [&](int thread) {
      for (int round = 0; round < 60; ++round) {
        gloo::BarrierOptions barrier(context);
        if (thread == context->rank) {
          gloo::barrier(barrier);
          continue;
        }
        std::vector<int> data = numbers(context->rank, 1 + round);
        reduce_in_place(context, data, Combine{gloo::sum<int>});
        ASSERT_EQ(data, sums(2, 1 + round));
      }
    });
    if (context->rank == 1) return;
    std::vector<int> data{1};
    context->setTimeout(30ms);
    EXPECT_THAT(message_of<gloo::IoException>(
                    [&] { reduce_in_place(context, data, Combine{gloo::sum<int>}); }),
                HasSubstr("Timed out waiting 30ms"));
  });
}

TEST(Collectives, BadArgumentsLeaveTheContextUsable) {
  run_contexts(2, [](const Context& context) {
    std::vector<int> data{1, 2, 3};
    gloo::GatherOptions gather(context);
    gather.setInput(data.data(), 1);
    gather.setOutput(data.data(), 3);
    gather.setRoot(context->rank);
    EXPECT_THROW(gloo::gather(gather), gloo::EnforceNotMet);
    gloo::BroadcastOptions broadcast(context);
    broadcast.setOutput(data.data(), 3);
    broadcast.setRoot(2);
    EXPECT_THROW(gloo::broadcast(broadcast), gloo::EnforceNotMet);
    reduce_in_place(context, data, Combine{gloo::sum<int>});
    EXPECT_THAT(data, testing::ElementsAre(2, 4, 6));
  });
}

// 2048 + 1 + 1, which gives 2048 if each sum is rounded to a half.
TEST(BeyondGloo, GloosOwnFunctionsRunAsKernelsThatRoundOnce) {
  run_contexts(3, [](const Context& context) {
    std::vector<gloo::float16> data(300, gloo::float16(context->rank == 0 ? 2048 : 1));
    reduce_in_place(context, data, Combine{gloo::sum<gloo::float16>});
    for (const gloo::float16& value : data) ASSERT_EQ(gloo::cpu_half2float(value), 2050.0F);
  });
}

TEST(BeyondGloo, ATimeoutNamesTheRankThatIsLateOrInAnotherCall) {
  for (const bool is_in_another_call : {false, true}) {
    run_contexts(3, [&](const Context& context) {
      if (context->rank == 2 && !is_in_another_call) return;
      gloo::BarrierOptions options(context);
      options.setTag(context->rank / 2);
      options.setTimeout(context->rank == 0 ? 500ms : 60s);
      const std::string message = message_of<gloo::IoException>([&] { gloo::barrier(options); });
      EXPECT_THAT(message, HasSubstr("rank 2"));
      EXPECT_TRUE(context->rank > 0 || message.find("Timed out waiting 500ms") == 0) << message;
    });
  }
}

TEST(BeyondGloo, AFailureEndsAnAllreduceWhoseTagComesOften) {
  Gate have_repeated(2);
  run_contexts(2, [&](const Context& context) {
    std::vector<int> data{0};
    const auto reduce = [&] { reduce_in_place(context, data, Combine{gloo::sum<int>}); };
    for (int round = 0; round < 20; ++round) reduce();
    have_repeated.pass();
    const auto buffer = context->createUnboundBuffer(nullptr, 0);
    EXPECT_THAT(message_of<gloo::IoException>(
                    [&] { context->rank == 0 ? reduce() : void(buffer->waitRecv(20ms)); }),
                HasSubstr("Timed out waiting 20ms for recv"));
  });
}

TEST(BeyondGloo, ACallThatOneRankRefusesIsNotPairedWithItsNext) {
  run_contexts(2, [](const Context& context) {
    std::vector<int> data{1};
    if (context->rank == 0) {
      EXPECT_THROW(reduce_in_place(context, data, nullptr), gloo::EnforceNotMet);
    }
    EXPECT_THAT(message_of<gloo::IoException>(
                    [&] { reduce_in_place(context, data, Combine{gloo::sum<int>}); }),
                HasSubstr("calls that were refused count too"));
  });
}

TEST(BeyondGloo, SeveralBuffersThatWouldCorruptEachOtherAreRefused) {
  run_contexts(1, [](const Context& context) {
    std::vector<int> data(8);
    const auto refusal_of = [&](std::vector<int*> outputs) {
      gloo::AllreduceOptions options(context);
      options.setOutputs(std::move(outputs), 4);
      options.setReduceFunction(Combine{gloo::sum<int>});
      return message_of<gloo::EnforceNotMet>([&] { gloo::allreduce(options); });
    };
    EXPECT_THAT(refusal_of({data.data(), &data[1]}), HasSubstr("two buffers overlap"));
    EXPECT_THAT(refusal_of({data.data(), &data[4], data.data()}), HasSubstr("more than once"));
  });
}

TEST(BeyondGloo, RanksThatDisagreeOnTheCountAreTold) {
  run_contexts(2, [](const Context& context) {
    std::vector<int> data(4 + context->rank);
    EXPECT_THAT(message_of<gloo::IoException>(
                    [&] { reduce_in_place(context, data, Combine{gloo::sum<int>}); }),
                HasSubstr("ranks disagree"));
  });
}

}  // namespace
}  // namespace gloo_test
