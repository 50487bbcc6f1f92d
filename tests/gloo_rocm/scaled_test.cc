// Premultiplied sums and wrapping averages of host buffers.

#include <complex>
#include <deque>

#include "gloo_rocm/core/workspace.h"
#include "tests/fixtures/ranks.h"
#include "tests/fixtures/throws.h"
#include "tests/gloo_rocm/scaled_call.h"

namespace gloo_rocm {
namespace {

class ScaledOnTheHost : public testing::TestWithParam<Form> {
 protected:
  static void run_all(Communicator& comm, const std::vector<ScaledCase>& cases) {
    for (const ScaledCase& each : cases) {
      const ScaledCall call(each, comm);
      call.run(comm);
      call.check();
    }
  }
};
class ScaledHostValues : public ScaledOnTheHost {};

const auto kScaledForms = testing::Values(Form::premultiplied, Form::wrapping);

std::string name_of_form(const testing::TestParamInfo<Form>& test) {
  return test.param == Form::wrapping ? "wrapping" : "premultiplied";
}

INSTANTIATE_TEST_SUITE_P(, ScaledOnTheHost, kScaledForms, name_of_form);
INSTANTIATE_TEST_SUITE_P(, ScaledHostValues, kScaledForms, name_of_form);

TEST_P(ScaledHostValues, EveryTypeGivesTheReferencesResult) {
  for (const int size : {1, 3}) {
    run_ranks(size, {.ordered = true},
              [](Communicator& comm) { run_all(comm, every_scaled_case(GetParam())); });
  }
}

TEST_P(ScaledHostValues, CallsMayBeLargerThanTheBucket) {
  for (const Transport transport : {Transport::shm, Transport::tcp}) {
    run_ranks(3, {.transport = transport, .rails = 2}, [](Communicator& comm) {
      run_all(comm, large_scaled_cases(GetParam(), 3, kBucketBytes + 100'000));
    });
  }
}

TEST_P(ScaledHostValues, ALargeGroupGetsTheReferencesResult) {
  run_ranks(17, {}, [](Communicator& comm) {
    for (const Collective collective : kReducingCollectives) {
      run_all(comm, {{GetParam(), collective, DataType::int8, 3},
                     {GetParam(), collective, DataType::uint32, 5003, /*is_in_place=*/true}});
    }
  });
}

TEST_P(ScaledOnTheHost, EveryAlgorithmOfASumApplies) {
  run_ranks(5, {}, [](Communicator& comm) {
    for (const AlgorithmEntry& entry : algorithm_entries()) {
      if (std::ranges::count(kReducingCollectives, entry.collective) == 0) continue;
      SCOPED_TRACE(name_of(entry.algorithm));
      const ScaledCall call({GetParam(), entry.collective}, comm);
      call.make(comm, call.reduction(), {.algorithm = entry.algorithm});
      call.check();
      EXPECT_EQ(comm.last_algorithm(), entry.algorithm);
    }
  });
}

// Each rank starts the tags in an order of its own.
TEST_P(ScaledOnTheHost, AsynchronousCallsMayBePendingTogetherWithAndWithoutTags) {
  run_ranks(3, {}, [](Communicator& comm) {
    std::deque<ScaledCall> calls;
    std::vector<Work> works;
    for (const std::size_t count : {5, 100'003}) {
      for (int i = 0; i < 3; ++i) {
        const ScaledCase untagged{GetParam(), kReducingCollectives[i], DataType::int32, count};
        works.push_back(calls.emplace_back(untagged, comm).start(comm));
        const std::size_t own = (i + comm.rank()) % 3;
        const ScaledCase tagged{GetParam(), kReducingCollectives[own], DataType::int16, count};
        works.push_back(calls.emplace_back(tagged, comm).start(comm, {.tag = own + 1}));
      }
    }
    for (const Work& work : works) work.wait();
    for (const ScaledCall& call : calls) call.check();
  });
}

TEST_P(ScaledOnTheHost, APlainCallOfTheSameShapeBeforeOrAfterIsNotRepeated) {
  run_ranks(2, {}, [](Communicator& comm) {
    for (int round = 0; round < 2; ++round) {
      std::vector ones(1031, 1);
      comm.allreduce(std::span(ones));
      EXPECT_EQ(ones, std::vector(1031, 2));
      run_all(comm, {{GetParam()}, {GetParam()}});
    }
  });
}

TEST_P(ScaledOnTheHost, ARankThatUsesThePlainOperatorIsAMismatch) {
  run_ranks(2, {}, [](Communicator& comm) {
    const ScaledCall call({GetParam()}, comm);
    const Reduction op = call.reduction();
    EXPECT_THAT_CALL([&] { call.make(comm, comm.rank() == 0 ? op : Reduction(op.op())); },
                     throws_saying<MismatchError>(
                         op.wraps() ? "1031, wrapping average)" : "1031, premultiplied sum)",
                         op.wraps() ? "1031, average)" : "1031, sum)"));
  });
}

TEST_P(ScaledOnTheHost, OtherCollectivesAndBoolsAreRefused) {
  run_ranks(1, {}, [](Communicator& comm) {
    const ScaledCall call({GetParam()}, comm);
    const Reduction op = call.reduction();
    const std::array buffers{call.output()};
    const auto is_refused = throws_saying("applies only to allreduce, reduce and reduce_scatter");
    EXPECT_THAT_CALL([&] { comm.allreduce_fused(buffers, op); }, is_refused);
    EXPECT_THAT_CALL([&] { comm.allreduce_replicas(buffers, op); }, is_refused);
    const std::array<std::uint64_t, 1> counts{buffers[0].count()};
    EXPECT_THAT_CALL([&] { comm.reduce_scatterv({buffers[0], counts}, buffers[0], op); },
                     is_refused);
    bool flag = true;
    const Reduction for_bools = op.wraps() ? op : Reduction::premultiplied_sum({&flag, 1});
    EXPECT_THAT_CALL([&] { comm.allreduce({&flag, 1}, for_bools); },
                     throws_saying("does not apply to bool"));
    call.run(comm);
    call.check();
  });
}

TEST(PremultipliedSum, NeedsOneRealFactorOfTheBuffersTypeAndMemory) {
  std::array<float, 2> floats{};
  std::complex<double> wide;
  for (const ConstBuffer& factor :
       {ConstBuffer(floats.data(), 2), ConstBuffer(floats.data(), 0),
        ConstBuffer(nullptr, 1, DataType::float32), ConstBuffer(&wide, 1, DataType::complex128)}) {
    EXPECT_THAT_CALL([&] { Reduction::premultiplied_sum(factor); },
                     throws_saying("one integer or real number"));
  }
  run_ranks(1, {}, [&](Communicator& comm) {
    const auto sum = [&](DataType type, const ConstBuffer& factor) {
      return [&comm, &wide, type, factor] {
        comm.allreduce({&wide, 1, type}, Reduction::premultiplied_sum(factor));
      };
    };
    const ConstBuffer factor(floats.data(), 1);
    EXPECT_THAT_CALL(sum(DataType::int32, factor), throws_saying("float32, not int32"));
    EXPECT_THAT_CALL(sum(DataType::float32, factor.on_device(nullptr)),
                     throws_saying("the factor is on a GPU"));
    EXPECT_THAT_CALL(sum(DataType::complex64, {floats.data(), 1, DataType::complex64}),
                     throws_saying("does not apply to complex64"));
  });
}

TEST(WrappingAverage, DividesTheWrappedSumTowardZero) {
  run_ranks(3, {}, [](Communicator& comm) {
    std::vector<std::int8_t> values{100, -100, 127, static_cast<std::int8_t>(-comm.rank() - 1), 0};
    if (comm.rank() == 0) values.back() = -5;
    comm.allreduce(std::span(values), Reduction::wrapping_average());
    EXPECT_EQ(values, (std::vector<std::int8_t>{44 / 3, -44 / 3, 125 / 3, -2, -1}));
  });
}

}  // namespace
}  // namespace gloo_rocm
