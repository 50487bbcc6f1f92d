// Enqueued calls that fail, on the fake runtime and on a GPU. Each test reads the output before it
// asks for the error, as a program that never asks would.

#include <map>
#include <thread>

#include "support/names.h"
#include "tests/fixtures/killable_group.h"
#include "tests/fixtures/throws.h"
#include "tests/fixtures/warnings.h"
#include "tests/gloo_rocm/hip/gpu_rank.h"
#include "tests/gloo_rocm/hip/poison.h"
#include "tests/gloo_rocm/hip/slow_copy.h"

namespace gloo_rocm {
namespace {

using reference::Bytes;
using namespace std::chrono_literals;

class EnqueuedFailure : public EnqueueTestPerLayout {
 protected:
  using ErrorMatcher = testing::Matcher<const std::function<void()>&>;
  static constexpr DataType kFloat = DataType::float32;

  static void expect_failed(GpuRank& gpu, const ErrorMatcher& error) {
    Communicator& comm = gpu.comm();
    gpu.drain();
    EXPECT_THAT_CALL([&] { comm.check(); }, error);
    EXPECT_THAT_CALL([&] { comm.synchronize(); }, error);
    EXPECT_THAT_CALL([&] { comm.enqueue().barrier({.stream = gpu.stream()}); }, error);
    EXPECT_THAT_CALL([&] { comm.barrier(); }, error);
    EXPECT_EQ(hipGetLastError(), hipSuccess);
  }

  // All ranks but the last enqueue an allreduce. Then the last does `fault` instead.
  static void fail_a_call(GpuRank& gpu, const std::function<void()>& fault,
                          const ErrorMatcher& error, const CallOptions& how = {}) {
    const bool is_culprit = gpu.rank() == gpu.size() - 1;
    GpuArray data = gpu.filled(400'004, 0);
    if (!is_culprit) gpu.comm().enqueue().allreduce(data.all(kFloat), ReduceOp::sum, how);
    gpu.meet();
    if (is_culprit) return fault();
    EXPECT_TRUE(is_poisoned(kFloat, data.read()));
    expect_failed(gpu, error);
  }

  // `call` returns the type of its output.
  static void disagree(const std::function<DataType(GpuRank&, GpuArray&)>& call,
                       const ErrorMatcher& error) {
    run_gpu_ranks(size(), GetParam(), [&](GpuRank& gpu) {
      GpuArray data = gpu.filled(gpu.rank() == 1 ? 32 : 64, 0);
      // Rank 1 is the odd one out and comes last, so no rank has the error before it has its call.
      if (gpu.rank() == 1) gpu.meet();
      const DataType type = call(gpu, data);
      if (gpu.rank() != 1) gpu.meet();
      Bytes output = data.read();
      output.resize(32);
      EXPECT_TRUE(is_poisoned(type, output)) << "on rank " << gpu.rank();
      expect_failed(gpu, error);
    });
  }

  static int size() { return GetParam().ranks_per_host > 0 ? 4 : 2; }
};
GLOO_ROCM_FOR_LAYOUTS(EnqueuedFailure, kOneHost, kOverTcp, kOverFabric, kTwoPerHost);

TEST_P(EnqueuedFailure, RanksThatDisagreeOnTheCountSeeBothCalls) {
  disagree(
      [](GpuRank& gpu, GpuArray& data) {
        gpu.comm().enqueue().allreduce(data.all(kFloat));
        return kFloat;
      },
      throws_saying<MismatchError>("allreduce", "float32 x 8", "float32 x 16"));
}

TEST_P(EnqueuedFailure, RanksThatDisagreeOnTheTypeSeeBothCalls) {
  disagree(
      [](GpuRank& gpu, GpuArray& data) {
        const DataType type = gpu.rank() == 1 ? DataType::int32 : kFloat;
        gpu.comm().enqueue().allreduce(data.view(0, 8, type));
        return type;
      },
      throws_saying<MismatchError>("int32 x 8", "float32 x 8"));
}

TEST_P(EnqueuedFailure, RanksThatDisagreeOnTheCollectiveSeeBothCalls) {
  disagree(
      [](GpuRank& gpu, GpuArray& data) {
        if (gpu.rank() == 1) {
          gpu.comm().enqueue().broadcast(data.view(0, 8, kFloat), 0);
        } else {
          gpu.comm().enqueue().allreduce(data.view(0, 8, kFloat));
        }
        return kFloat;
      },
      throws_saying<MismatchError>("allreduce", "broadcast"));
}

// No rank takes itself for the root, so no rank has anything to send.
TEST_P(EnqueuedFailure, RanksThatDisagreeOnTheRootSeeBothCalls) {
  disagree(
      [](GpuRank& gpu, GpuArray& data) {
        gpu.comm().enqueue().broadcast(data.view(0, 8, kFloat), gpu.rank() == 1 ? 0 : 1);
        return kFloat;
      },
      throws_saying<MismatchError>("broadcast", "root 0", "root 1"));
}

TEST_P(EnqueuedFailure, RanksThatDisagreeOnEnqueuingSeeBothCalls) {
  for (const bool is_on_device : {false, true}) {
    run_gpu_ranks(2, GetParam(), [&](GpuRank& gpu) {
      const auto error = throws_saying<MismatchError>("float32 x 8", "enqueued");
      GpuArray data = gpu.filled(32, 0);
      std::vector<float> host(8);
      const Buffer buffer = is_on_device ? data.all(kFloat) : std::span(host);
      gpu.comm().allreduce(buffer);  // The first blocking call allocates.
      gpu.meet();
      if (gpu.rank() == 0) {
        gpu.comm().enqueue().allreduce(data.all(kFloat));
        EXPECT_TRUE(is_poisoned(kFloat, data.read()));
      } else {
        EXPECT_THAT_CALL([&] { gpu.comm().allreduce(buffer); }, error);
      }
      expect_failed(gpu, error);
    });
  }
}

TEST_P(EnqueuedFailure, ItIsNoDisagreementIfOnlyOneRankReplaysAGraph) {
  run_gpu_ranks(2, GetParam(), [](GpuRank& gpu) {
    GpuArray data = gpu.filled(32, 1);
    const std::function<void()> call = [&] { gpu.comm().enqueue().allreduce(data.all()); };
    const std::function<void()> replay = gpu.capture([&] {
      if (gpu.rank() == 0) call();
    });
    for (int round = 0; round < 3; ++round) (gpu.rank() == 0 ? replay : call)();
    call();
    EXPECT_EQ(data.read(), bytes_of(32, 16));
    gpu.comm().check();
  });
}

TEST_P(EnqueuedFailure, AMessageOfAnotherSizeIsAMismatch) {
  run_gpu_ranks(2, GetParam(), [](GpuRank& gpu) {
    GpuArray data = gpu.filled(gpu.rank() == 0 ? 32 : 64, 0);
    if (gpu.rank() == 0) {
      gpu.comm().enqueue().send(data.all(kFloat), 1);
      EXPECT_EQ(data.read(), Bytes(32));
    } else {
      gpu.comm().enqueue().recv(data.all(kFloat), 0);
      EXPECT_TRUE(is_poisoned(kFloat, data.read()));
      expect_failed(gpu, testing::Throws<MismatchError>());
    }
  });
}

TEST_P(EnqueuedFailure, ALateRankIsNamed) {
  run_gpu_ranks(4, GetParam(), [](GpuRank& gpu) {
    fail_a_call(gpu, [] {}, finds_late({3}, "rank 3"), {.timeout = 300ms});
  });
}

TEST_P(EnqueuedFailure, AReceiveThatGetsNoMessageTimesOut) {
  run_gpu_ranks(2, GetParam(), [](GpuRank& gpu) {
    if (gpu.rank() == 1) return;
    GpuArray data = gpu.filled(32, 0);
    gpu.comm().enqueue().recv(data.all(kFloat), 1, 0, {.timeout = 100ms});
    EXPECT_TRUE(is_poisoned(kFloat, data.read()));
    expect_failed(gpu, throws_saying<TimeoutError>("only an enqueued send", "rank 1"));
  });
}

// The peer's part of the collective has long arrived, so that kernel has nothing to wait for.
TEST_P(EnqueuedFailure, ACollectiveBehindAFailedReceiveFailsToo) {
  run_gpu_ranks(2, GetParam(), [](GpuRank& gpu) {
    GpuArray data = gpu.filled(400'000, 1);
    const Buffer integers = data.all(DataType::int32);
    if (gpu.rank() == 1) gpu.comm().enqueue().allreduce(integers, ReduceOp::max);
    gpu.meet();
    if (gpu.rank() == 0) {
      gpu.comm().enqueue().recv(integers, 1, 0, {.timeout = 300ms});
      gpu.comm().enqueue().allreduce(integers, ReduceOp::max);
    }
    EXPECT_TRUE(is_poisoned(DataType::int32, data.read()));
  });
}

TEST_P(EnqueuedFailure, TheDestructorEndsAReceiveThatHasNoMessage) {
  run_gpu_ranks(2, GetParam(), [](GpuRank& gpu) {
    if (gpu.rank() == 1) return;
    GpuArray data = gpu.filled(32, 0);
    gpu.drain();
    gpu.comm().enqueue().recv(data.all(kFloat), 1);
    const auto start = std::chrono::steady_clock::now();
    gpu.destroy_communicator();
    EXPECT_TRUE(is_poisoned(kFloat, data.read()));
    EXPECT_LT(std::chrono::steady_clock::now() - start, kGpuTimeout / 2);
  });
}

TEST_P(EnqueuedFailure, ARankThatLeavesIsNamed) {
  run_gpu_ranks(4, GetParam(), [](GpuRank& gpu) {
    fail_a_call(gpu, [&] { gpu.destroy_communicator(); }, blames_rank(3, "rank 3"));
  });
}

TEST_P(EnqueuedFailure, AfterAnAbortTheSurvivorsShrinkAndEnqueueAgain) {
  run_gpu_ranks(4, GetParam(), [](GpuRank& gpu) {
    fail_a_call(gpu, [&] { gpu.comm().abort("out of data"); }, blames_rank(3, "out of data"));
    gpu.meet();
    std::optional<Communicator> rest;
    if (gpu.rank() < 3) rest = gpu.comm().shrink_to({0, 1, 2});
    gpu.meet();
    for (int round = 0; rest && round < 3; ++round) gpu.expect_sum(*rest, 100'003, round);
    gpu.meet();
  });
}

TEST_P(EnqueuedFailure, AShrinkEndsThePendingCallsAndLeavesOutARankThatHasGone) {
  run_gpu_ranks(4, GetParam(), [](GpuRank& gpu) {
    GpuArray data = gpu.filled(32, 0);
    if (gpu.rank() < 3) gpu.comm().enqueue().allreduce(data.all(kFloat));
    gpu.meet();
    if (gpu.rank() == 3) return gpu.destroy_communicator();
    Communicator rest = gpu.comm().shrink();
    EXPECT_TRUE(is_poisoned(kFloat, data.read()));
    EXPECT_EQ(rest.size(), 3);
    gpu.expect_sum(rest, 100'003);
  });
}

TEST_P(EnqueuedFailure, AReplayAfterTheFailureOrTheCommunicatorsEndPoisonsAndEnds) {
  for (const bool fails : {true, false}) {
    run_gpu_ranks(size(), GetParam(), [&](GpuRank& gpu) {
      GpuArray data = gpu.filled(400, 0);
      GpuArray received = gpu.filled(400, 0);
      const auto replay = gpu.capture([&] {
        gpu.comm().enqueue().allreduce(data.all(kFloat));
        gpu.comm().enqueue().send(data.all(kFloat), gpu.rank() ^ 1);
        gpu.comm().enqueue().recv(received.all(kFloat), gpu.rank() ^ 1);
      });
      const auto expect_poison = [&] {
        data.write(Bytes(400));
        received.write(Bytes(400));
        replay();
        EXPECT_TRUE(is_poisoned(kFloat, data.read()));
        EXPECT_TRUE(is_poisoned(kFloat, received.read()));
        gpu.meet();
      };
      replay();
      EXPECT_EQ(received.read(), Bytes(400));
      gpu.meet();
      if (fails) {
        gpu.comm().abort();
        expect_poison();
      }
      gpu.destroy_communicator();
      gpu.meet();
      expect_poison();
    });
  }
}

// Only the sender's first chunks have left when the communicator fails.
TEST_P(EnqueuedFailure, AReplayDoesNotResumeAMessageThatHasFailedHalfWay) {
  constexpr std::size_t kBytes = 7 << 20;
  run_gpu_ranks(2, GetParam(), [](GpuRank& gpu) {
    GpuArray data = gpu.filled(kBytes, 1);
    const auto replay = gpu.capture([&] {
      gpu.rank() == 0 ? gpu.comm().enqueue().send(data.all(), 1, /*tag=*/1)
                      : gpu.comm().enqueue().recv(data.all(), 0, /*tag=*/1);
    });
    for (int round = 0; round < 8; ++round) replay();
    std::this_thread::sleep_for(kIsGpuReal ? 2ms : 20ms);
    gpu.comm().abort();
    gpu.drain();
    gpu.meet();
    gpu.destroy_communicator();
    gpu.meet();
    data.write(Bytes(kBytes));
    replay();
    EXPECT_EQ(static_cast<bool>(is_poisoned(DataType::uint8, data.read())), gpu.rank() == 1);
  });
}

TEST_P(EnqueuedFailure, AGraphDoesNotPassOnThePoisonOfAReceiveThatTheDestructorCancels) {
  run_gpu_ranks(3, GetParam(), [](GpuRank& gpu) {
    GpuArray data = gpu.filled(400, 1);
    const auto replay = gpu.capture([&] {
      if (gpu.rank() != 0) return;
      gpu.comm().enqueue().recv(data.all(DataType::int32), 2);
      gpu.comm().enqueue().send(data.all(DataType::int32), 1);
    });
    if (gpu.rank() == 1) gpu.comm().enqueue().recv(data.all(DataType::int16), 0);
    gpu.meet();
    if (gpu.rank() == 0) {
      replay();
      std::this_thread::sleep_for(100ms);  // So that the destructor finds the receive waiting.
      gpu.destroy_communicator();
    } else if (gpu.rank() == 1) {
      EXPECT_TRUE(is_poisoned(DataType::int16, data.read()));
      EXPECT_THROW(gpu.comm().check(), PeerError);
    }
  });
}

TEST_P(EnqueuedFailure, TheErrorNamesTheCallThatHasFailedAndNoOtherThatIsWaiting) {
  for (const bool is_message : {false, true}) {
    run_gpu_ranks(2, GetParam(), [&](GpuRank& gpu) {
      if (gpu.rank() == 1) return;
      const CallOptions soon{.timeout = 200ms};
      GpuArray message = gpu.filled(32, 0, 1);
      GpuArray data = gpu.filled(32, 0);
      gpu.comm().enqueue().recv(message.all(), 1, 0, is_message ? soon : CallOptions{});
      gpu.comm().enqueue().allreduce(data.all(), ReduceOp::sum, is_message ? CallOptions{} : soon);
      gpu.drain();
      EXPECT_THAT_CALL([&] { gpu.comm().check(); },
                       testing::ThrowsMessage<TimeoutError>(
                           testing::StartsWith(is_message ? "recv (" : "allreduce #")));
    });
  }
}

// The first allreduce may leave it to the second to tell the host of its end.
TEST_P(EnqueuedFailure, TheErrorDoesNotSayThatACallHasFailedWhichHasSucceeded) {
  run_gpu_ranks(2, GetParam(), [](GpuRank& gpu) {
    Communicator& comm = gpu.comm();
    GpuArray first = gpu.filled(32, 1);
    GpuArray second = gpu.filled(32, 1);
    gpu.drain();
    gpu.meet();
    copy_slowly(second.data(), first.data(), 32, gpu.stream());
    gpu.meet();
    comm.enqueue().allreduce(first.all(), ReduceOp::sum);
    order_after(gpu.stream(1), gpu.stream());
    copy_slowly(second.data(), first.data(), 32, gpu.stream());
    comm.enqueue().allreduce(second.all(), ReduceOp::max);
    check(hipStreamSynchronize(gpu.stream(1)), "wait for the first call");
    gpu.meet();
    if (gpu.rank() == 1) return;
    comm.abort();
    EXPECT_EQ(first.read(), bytes_of(32, 2));
    expect_failed(
        gpu,
        testing::ThrowsMessage<Error>(testing::ContainsRegex(
            "(sum, enqueued. or a later call|max, enqueued.|^a call|^an enqueued call) failed")));
  });
}

TEST_P(EnqueuedFailure, TheErrorListsOnlyCallsThatTheProgramHasMade) {
  GroupLayout layout = GetParam();
  layout.sets_up = false;
  run_gpu_ranks(2, layout, [](GpuRank& gpu) {
    gpu.comm().barrier();
    gpu.set_up(gpu.comm());
    gpu.meet();
    if (gpu.rank() == 1) return;
    EXPECT_THAT_CALL([&] { gpu.comm().barrier({.timeout = 200ms}); },
                     testing::ThrowsMessage<Error>(testing::EndsWith("rank 0 called barrier #1")));
  });
}

using EnqueuedTimeout = EnqueueTest;

TEST_F(EnqueuedTimeout, EachSmallCallCountsAsProgressForSynchronizeAndTheDestructor) {
  run_gpu_ranks(1, {}, [](GpuRank& gpu) {
    GpuArray data = gpu.filled(32, 1);
    for (const bool destroys : {false, true}) {
      for (int call = 0; call < 10; ++call) {
        copy_slowly(data.data(), data.data(), 32, gpu.stream());
        gpu.comm().enqueue().allreduce(data.all(), ReduceOp::sum, {.timeout = 1s});
      }
      EXPECT_EQ(
          warnings_of([&] { destroys ? gpu.destroy_communicator() : gpu.comm().synchronize(); }),
          "");
    }
  });
}

TEST_F(EnqueuedTimeout, OfACallThatHasEndedDoesNotApplyToTheNext) {
  run_gpu_ranks(1, {}, [](GpuRank& gpu) {
    GpuArray data = gpu.filled(32, 1);
    copy_slowly(data.data(), data.data(), 32, gpu.stream());
    gpu.comm().enqueue().allreduce(data.all(), ReduceOp::sum, {.timeout = 50ms});
    order_after(gpu.stream(1), gpu.stream());
    for (int copy = 0; copy < 3; ++copy) copy_slowly(data.data(), data.data(), 32, gpu.stream());
    gpu.comm().enqueue().allreduce(data.all());
    check(hipStreamSynchronize(gpu.stream(1)), "wait for the first call");
    EXPECT_NO_THROW(gpu.comm().synchronize());
  });
}

TEST_F(EnqueuedTimeout, CountsFromWhenTheStreamReachesTheCall) {
  constexpr auto kTimeout = 700ms;
  run_gpu_ranks(2, {}, [&](GpuRank& gpu) {
    GpuArray data = gpu.filled(32, 1);
    const std::byte go{};
    gpu.comm().enqueue().recv(gpu.filled(1, 0).all(), gpu.rank(), /*tag=*/1);
    gpu.comm().enqueue().allreduce(data.all(), ReduceOp::sum, {.timeout = kTimeout});
    std::this_thread::sleep_for(kTimeout + 200ms);  // Only time can show this.
    gpu.meet();
    gpu.comm().send({&go, 1}, gpu.rank(), /*tag=*/1);
    EXPECT_EQ(data.read(), bytes_of(32, 2));
    gpu.comm().check();
  });
}

// Rank 0 enqueues calls that rank 1 never makes, and then aborts.
class Poison : public EnqueueTestPerLayout {};
GLOO_ROCM_FOR_LAYOUTS(Poison, kOneHost, kOverTcp, kOverFabric);

TEST_P(Poison, FillsAnOutputOfEveryType) {
  run_gpu_ranks(2, GetParam(), [](GpuRank& gpu) {
    if (gpu.rank() == 1) return;
    std::map<DataType, std::unique_ptr<TestMemory>> outputs;
    for (const DataType type : enumerators<DataType>()) {
      if (type == DataType::boolean) continue;
      outputs[type] = gpu.uploader()(Bytes(1031 * size_of(type)));
      gpu.comm().enqueue().allreduce(outputs[type]->view(0, 1031, type));
    }
    gpu.comm().abort("enough");
    for (const auto& [type, output] : outputs) EXPECT_TRUE(is_poisoned(type, output->read()));
    EXPECT_THAT_CALL([&] { gpu.comm().check(); }, throws_saying<AbortError>("enough"));
  });
}

TEST_P(Poison, SuitsEachTensorOfAFusedCall) {
  run_gpu_ranks(2, GetParam(), [](GpuRank& gpu) {
    if (gpu.rank() == 1) return;
    using enum DataType;
    std::vector<std::unique_ptr<TestMemory>> arrays;
    std::vector<Buffer> tensors;
    for (const DataType type : {int32, float32, float32, int64, int64, int32}) {
      arrays.push_back(gpu.uploader()(Bytes(8 * size_of(type))));
      tensors.push_back(arrays.back()->view(0, 8, type));
    }
    gpu.comm().enqueue().allreduce_fused(tensors);
    gpu.comm().abort();
    for (std::size_t i = 0; i < tensors.size(); ++i)
      EXPECT_TRUE(is_poisoned(tensors[i].type(), arrays[i]->read()));
  });
}

TEST_P(Poison, FillsTheOutputOfEveryCollectiveAndSparesInputsAndABroadcastRootsData) {
  using enum Collective;
  const Bytes lowest_int32{std::byte{0}, std::byte{0}, std::byte{0}, std::byte{0x80}};
  const std::vector<Scenario::Tensor> tensors{
      {DataType::int32, 5}, {DataType::int32, 100'003}, {DataType::int32, 9}};
  std::vector<Scenario> scenarios{
      {.in_place = kNoRanks},
      {.form = Form::fused, .tensors = tensors},
      {.form = Form::replicas},
      {.collective = broadcast, .root = 0},
      {.collective = broadcast, .root = 1},
      {.collective = broadcast, .form = Form::fused, .tensors = tensors, .root = 0},
      {.collective = broadcast, .form = Form::fused, .tensors = tensors, .root = 1},
      {.collective = reduce, .root = 0},
      {.collective = reduce, .root = 1},
  };
  for (const Collective collective : {allgather, reduce_scatter, all_to_all, gather, scatter}) {
    for (const Form form : {Form::plain, Form::uneven}) {
      for (const int root : {0, 1}) {
        if (root == 1 && !has_root(collective)) continue;
        scenarios.push_back({.collective = collective,
                             .form = form,
                             .root = root,
                             .in_place = kNoRanks,
                             .separate = kAllRanks});
      }
    }
  }
  run_gpu_ranks(2, GetParam(), [&](GpuRank& gpu) {
    if (gpu.rank() == 1) return;
    std::vector<std::unique_ptr<PreparedCall>> calls;
    for (Scenario scenario : scenarios) {
      const int turn = static_cast<int>(calls.size());
      scenario.type = DataType::int32;
      scenario.count = 10'007;
      scenario.shift = turn % 3;
      RankData data = gpu.data_for(scenario, turn);
      if (scenario.collective != broadcast || scenario.root != 0) {
        for (Piece& output : data.outputs) output.period = &lowest_int32;
      }
      calls.push_back(prepare_call(scenario, data, turn, 0, gpu.uploader()));
      calls.back()->enqueue(gpu.comm(), gpu.stream());
    }
    gpu.comm().abort();
    for (const auto& call : calls) call->check();
  });
}

}  // namespace
}  // namespace gloo_rocm
