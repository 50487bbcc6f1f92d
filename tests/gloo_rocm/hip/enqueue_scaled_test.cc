// Premultiplied sums and wrapping averages of device buffers. These run on the fake runtime and on
// a GPU.

#include <deque>

#include "gloo_rocm/core/workspace.h"
#include "tests/fixtures/ranks.h"
#include "tests/fixtures/throws.h"
#include "tests/gloo_rocm/hip/gpu_rank.h"
#include "tests/gloo_rocm/hip/poison.h"
#include "tests/gloo_rocm/scaled_call.h"

namespace gloo_rocm {
namespace {

class ScaledOnGpus : public EnqueueTestPerLayout {
 protected:
  static constexpr std::size_t kOverTheBucket = kBucketBytes + 100'000;

  static GroupLayout ordered() {
    GroupLayout layout = GetParam();
    layout.options.ordered = true;
    return layout;
  }

  static GroupLayout roomy() {
    GroupLayout layout = GetParam();
    layout.memory_bytes = 2 * kOverTheBucket + 4096;
    return layout;
  }

  // Every other factor is on the GPU.
  static void enqueue_all(GpuRank& gpu, const std::vector<ScaledCase>& cases) {
    for (int turn = 0; const ScaledCase& each : cases) {
      gpu.reuse_memory();
      const ScaledCall call(each, gpu.comm(), gpu.uploader());
      Reduction op = call.reduction();
      if (each.form == Form::premultiplied && ++turn / 2 % 2 == 0) {
        op = Reduction::premultiplied_sum(
            gpu.upload(ScaledCall::factor_of(each.type, gpu.rank())).all(each.type));
      }
      call.enqueue(gpu.comm(), op);
      call.check();
    }
    gpu.comm().synchronize();
  }
};
GLOO_ROCM_FOR_LAYOUTS(ScaledOnGpus, kOneHost, kOverTcp);

class ScaledGpuValues : public ScaledOnGpus {};
GLOO_ROCM_FOR_LAYOUTS(ScaledGpuValues, kOneHost, kOverTcp);

TEST_P(ScaledGpuValues, EnqueuedCallsOfEveryTypeGiveTheReferencesResult) {
  for (const int size : {1, 3}) {
    run_gpu_ranks(size, ordered(), [](GpuRank& gpu) {
      enqueue_all(gpu, every_scaled_case(Form::premultiplied));
      enqueue_all(gpu, every_scaled_case(Form::wrapping));
    });
  }
}

TEST_P(ScaledGpuValues, EnqueuedCallsMayBeLargerThanTheBucket) {
  run_gpu_ranks(2, roomy(), [](GpuRank& gpu) {
    enqueue_all(gpu, large_scaled_cases(Form::premultiplied, 2, kOverTheBucket));
    enqueue_all(gpu, {large_scaled_cases(Form::wrapping, 2, kOverTheBucket).front()});
  });
}

// A large call goes through the windows, where there are any.
TEST_P(ScaledGpuValues, AWrappingAverageMayBlockOrBeAsynchronous) {
  run_ranks(3, ordered().options, [](Communicator& comm) {
    std::vector<ScaledCase> cases = large_scaled_cases(Form::wrapping, 3, kOverTheBucket);
    std::ranges::copy(every_scaled_case(Form::wrapping), std::back_inserter(cases));
    std::deque<ScaledCall> calls;
    for (const ScaledCase& each : cases) calls.emplace_back(each, comm, GpuMemory::upload);
    for (std::uint64_t turn = 0; const ScaledCall& call : calls) {
      ++turn % 4 < 2 ? call.run(comm) : call.start(comm, {.tag = turn % 2}).wait();
      call.check();
    }
    comm.barrier();  // Freeing waits for the whole GPU.
  });
}

// All of them keep their products in the communicator's one bucket.
TEST_P(ScaledOnGpus, CallsOnSeveralStreamsTakeTurns) {
  run_gpu_ranks(3, GetParam(), [](GpuRank& gpu) {
    std::deque<ScaledCall> calls;
    for (int turn = 0; turn < 12; ++turn) {
      const ScaledCase each{.collective = kReducingCollectives[1 + turn / 2 % 2],
                            .type = turn % 2 == 0 ? DataType::int32 : DataType::uint8,
                            .count = 10'007};
      calls.emplace_back(each, gpu.comm(), gpu.uploader(turn % 2));
    }
    for (const ScaledCall& call : calls) call.enqueue(gpu.comm(), call.reduction());
    for (const ScaledCall& call : calls) call.check();
  });
}

TEST_P(ScaledOnGpus, EachReplayReadsAFactorOnTheGpuAgainAndKeepsAFactorFromTheHost) {
  run_gpu_ranks(2, ordered(), [](GpuRank& gpu) {
    constexpr DataType kType = DataType::bfloat16;
    GpuArray factor = gpu.upload(ScaledCall::factor_of(kType, gpu.rank()));
    std::deque<ScaledCall> calls;
    for (const Collective collective : kReducingCollectives)
      calls.emplace_back(ScaledCase{.collective = collective, .type = kType}, gpu.comm(),
                         gpu.uploader());
    const ScaledCall from_host({.type = kType}, gpu.comm(), gpu.uploader());
    const ScaledCall average({Form::wrapping}, gpu.comm(), gpu.uploader());
    const auto replay = gpu.capture([&] {
      for (const ScaledCall& call : calls)
        call.enqueue(gpu.comm(), Reduction::premultiplied_sum(factor.all(kType)));
      from_host.enqueue(gpu.comm(), from_host.reduction());
      average.enqueue(gpu.comm(), average.reduction());
    });
    for (int round = 1; round < 4; ++round) {
      factor.write(ScaledCall::factor_of(kType, gpu.rank(), round));
      replay();
      for (const ScaledCall& call : calls) call.check(round);
      from_host.check();
      average.check();
    }
    gpu.comm().check();
  });
}

TEST_P(ScaledOnGpus, AReplayAfterTheCommunicatorsEndPoisonsItsOutput) {
  for (const int size : {1, 2}) {
    run_gpu_ranks(size, GetParam(), [](GpuRank& gpu) {
      std::deque<ScaledCall> calls;
      for (const ScaledCase& each :
           {ScaledCase{.collective = Collective::reduce_scatter}, {}, {Form::wrapping}})
        calls.emplace_back(each, gpu.comm(), gpu.uploader());
      const auto replay = gpu.capture([&] {
        for (const ScaledCall& call : calls) call.enqueue(gpu.comm(), call.reduction());
      });
      gpu.destroy_communicator();
      gpu.meet();
      replay();
      for (const ScaledCall& call : calls)
        EXPECT_TRUE(is_poisoned(DataType::int32, call.read_output()));
    });
  }
}

// Neither the products nor the sum may be left in the output.
TEST_P(ScaledOnGpus, ARankThatUsesThePlainOperatorIsAMismatchThatPoisons) {
  for (const Form form : {Form::premultiplied, Form::wrapping}) {
    run_gpu_ranks(2, GetParam(), [&](GpuRank& gpu) {
      const ScaledCall call({form}, gpu.comm(), gpu.uploader());
      const Reduction op = call.reduction();
      gpu.meet();
      try {
        call.enqueue(gpu.comm(), gpu.rank() == 0 ? op : Reduction(op.op()));
        EXPECT_TRUE(is_poisoned(DataType::int32, call.read_output()));
        gpu.comm().check();
        ADD_FAILURE() << "the call has succeeded";
      } catch (const MismatchError& error) {
        EXPECT_THAT(error.what(), testing::HasSubstr(op.wraps() ? "wrapping" : "premultiplied"));
      }
    });
  }
}

using PremultipliedSumOnAGpu = EnqueueTest;

TEST_F(PremultipliedSumOnAGpu, MustBeEnqueuedAndHaveItsFactorWhereItSays) {
  run_gpu_ranks(1, {}, [](GpuRank& gpu) {
    Communicator& comm = gpu.comm();
    const ScaledCall call({}, comm, gpu.uploader());
    EXPECT_THAT_CALL([&] { call.run(comm); }, throws_saying("must be enqueued"));
    EXPECT_THAT_CALL([&] { call.start(comm); }, throws_saying("must be enqueued"));
    const int on_host = 2;
    const Reduction op = Reduction::premultiplied_sum(ConstBuffer(&on_host, 1).on_device(nullptr));
    EXPECT_THAT_CALL([&] { call.enqueue(comm, op); }, throws_saying("is not GPU memory"));
    call.enqueue(comm, call.reduction());
    call.check();
  });
}

}  // namespace
}  // namespace gloo_rocm
