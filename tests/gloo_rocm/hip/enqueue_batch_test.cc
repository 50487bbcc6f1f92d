// Batches of enqueued messages. These run on the fake runtime and on a GPU.

#include "tests/fixtures/killable_group.h"
#include "tests/fixtures/throws.h"
#include "tests/gloo_rocm/hip/batches.h"

namespace gloo_rocm {
namespace {

const GroupLayout kBeforeTheSetUp{.name = "before_the_set_up", .sets_up = false};

class Batches : public EnqueueTestPerLayout {
 protected:
  // One rank after the other sends a message to itself, since a rank's first message may allocate.
  static void warm_up(GpuRank& gpu, Communicator& comm) {
    for (int rank = 0; rank < gpu.size(); ++rank) {
      if (rank == gpu.rank()) {
        TestBatch batch(gpu, {});
        batch.add(comm, {{comm.rank(), comm.rank(), 1}});
        batch.enqueue();
        batch.expect_payloads();
      }
      gpu.meet();
    }
  }

  static void run(int size, const std::function<void(GpuRank&)>& body,
                  std::size_t memory_bytes = 2 << 20) {
    GroupLayout layout = GetParam();
    layout.memory_bytes = memory_bytes;
    run_gpu_ranks(size, layout, [&](GpuRank& gpu) {
      if (!layout.sets_up) warm_up(gpu, gpu.comm());
      body(gpu);
    });
  }
};
GLOO_ROCM_FOR_LAYOUTS(Batches, kOneHost, kWithoutIpc, kOverTcp, kTwoPerHost, kBeforeTheSetUp);

// Between two ranks, windows and the host are the only paths.
class BatchesOnEachPath : public Batches {};
GLOO_ROCM_FOR_LAYOUTS(BatchesOnEachPath, kOneHost, kOverTcp, kOverFabric);

TEST_P(Batches, PassMessagesOfAllSizesRoundARingInOrder) {
  // Longer than a ring in pinned memory, and than that of one of three neighbours.
  constexpr std::size_t kLong = kMessageRingsBytes / 3 + 100'003;
  const auto body = [&](GpuRank& gpu) {
    exchange_in_a_batch(gpu, round_a_ring(4, {5}));
    exchange_in_a_batch(gpu, round_a_ring(4, {0, 99, kLong, 0, 1, kOnAllChannels, 32 << 10, 7}));
  };
  run(4, body, 2 * kLong + (1 << 20));
}

// With all channels, a rank has fewer lanes than peers.
TEST_P(Batches, PassSeveralMessagesFromEveryRankToEveryRank) {
  run(5, [](GpuRank& gpu) {
    exchange_in_a_batch(gpu, all_to_all(5, {0, 1031}));
    exchange_in_a_batch(gpu, all_to_all(5, {3, kOnAllChannels, 99}));
  });
}

TEST_P(Batches, MayHaveMessagesOfTwoCommunicators) {
  run(3, [](GpuRank& gpu) {
    Communicator reversed = gpu.comm().split(0, -gpu.rank());
    GetParam().sets_up ? gpu.set_up(reversed) : warm_up(gpu, reversed);
    TestBatch batch(gpu, all_to_all(3, {kOnAllChannels}));
    batch.add(reversed, all_to_all(3, {99, kOnAllChannels}));
    batch.add(gpu.comm(), round_a_ring(3, {7}));
    batch.enqueue();
    batch.expect_payloads();
    reversed.synchronize();
    gpu.comm().synchronize();
    gpu.meet();
  });
}

TEST_P(Batches, MayBeReplayedOnSomeRanksAndEnqueuedOnOthers) {
  run(3, [](GpuRank& gpu) {
    TestBatch batch(gpu, all_to_all(3, {99, kOnAllChannels}));
    const auto replay = gpu.capture([&] { batch.enqueue(); });
    for (int round = 0; round < 3; ++round) {
      batch.renew();
      round == gpu.rank() ? batch.enqueue() : replay();
      batch.expect_payloads();
    }
    gpu.comm().check();
  });
}

TEST_P(Batches, PoisonTheirReceivesInAReplayAfterTheCommunicatorsEnd) {
  run(3, [](GpuRank& gpu) {
    TestBatch batch(gpu, round_a_ring(3, {99, kOnAllChannels, 5}));
    const auto replay = gpu.capture([&] { batch.enqueue(); });
    replay();
    batch.expect_payloads();
    gpu.meet();
    gpu.destroy_communicator();
    gpu.meet();
    for (int round = 0; round < 2; ++round) replay();
    batch.expect_poison();
  });
}

TEST_P(BatchesOnEachPath, ExchangeMessagesThatAreLongerThanARing) {
  const auto body = [](GpuRank& gpu) {
    exchange_in_a_batch(gpu, round_a_ring(2, {5, kLongerThanARing, 0, 99}));
  };
  run(2, body, 2 * kLongerThanARing + 4096);
}

TEST_P(BatchesOnEachPath, MatchTheMessagesOfAPeerThatEnqueuesThemOneByOne) {
  run(3, [](GpuRank& gpu) {
    TestBatch batch(gpu, all_to_all(3, {99, kOnAllChannels}));
    std::vector<BatchedMessage> messages = batch.messages();
    std::ranges::rotate(messages, std::ranges::find_if(messages, &BatchedMessage::is_send));
    if (gpu.rank() != 1) {
      batch.enqueue();
      messages.clear();
    }
    for (const auto& [comm, data, peer, is_send] : messages) {
      const Buffer target(const_cast<void*>(data.data()), data.count(), data.type());
      is_send ? comm->enqueue().send(data, peer)
              : comm->enqueue().recv(target.on_device(data.stream()), peer);
    }
    batch.expect_payloads();
    gpu.comm().synchronize();
  });
}

TEST_P(BatchesOnEachPath, KeepTheirOrderAmongOtherBatchesAndSingleMessages) {
  run(3, [](GpuRank& gpu) {
    const int previous = (gpu.rank() + 2) % 3;
    TestBatch first(gpu, all_to_all(3, {99}));
    TestBatch last(gpu, round_a_ring(3, {kOnAllChannels}));
    first.enqueue();
    send_payload(gpu, 7, gpu.rank(), (gpu.rank() + 1) % 3);
    GpuArray between = gpu.filled(7, 0);
    gpu.comm().enqueue().recv(between.all(), previous);
    last.enqueue();
    gpu.comm().synchronize();
    first.expect_payloads();
    EXPECT_TRUE(is_payload(between.read(), previous));
    last.expect_payloads();
  });
}

TEST_P(BatchesOnEachPath, NameAPeerThatLeavesOrAbortsAndPoisonWhatItOwes) {
  for (const bool aborts : {false, true}) {
    // It takes the host a second to find that a peer has left, as it does for a single message.
    if (!aborts && GetParam().options.transport) continue;
    run(3, [&](GpuRank& gpu) {
      TestBatch batch(gpu, {{2, 0, 99}, {2, 0, kOnAllChannels}, {2, 1, kOnAllChannels}, {2, 1, 5}});
      if (gpu.rank() < 2) batch.enqueue();
      gpu.meet();
      if (gpu.rank() == 2) return aborts ? gpu.comm().abort() : gpu.destroy_communicator();
      batch.expect_poison();
      EXPECT_THAT_CALL([&] { gpu.comm().check(); }, blames_rank(2, "rank 2"));
      EXPECT_THAT_CALL([&] { batch.enqueue(); }, blames_rank(2, "rank 2"));
    });
  }
}

// The receive is not in the first lane.
TEST_P(BatchesOnEachPath, NameAPeerThatIsLate) {
  run(2, [](GpuRank& gpu) {
    if (gpu.rank() == 1) return;
    TestBatch batch(gpu, {{0, 1, 99}, {1, 0, 99}});
    batch.enqueue({.timeout = std::chrono::milliseconds(100)});
    EXPECT_THAT_CALL([&] { gpu.comm().synchronize(); },
                     throws_saying<TimeoutError>("enqueued", "rank 1"));
  });
}

TEST_P(BatchesOnEachPath, ShowBothSizesOfAWrongMessageAndPoisonThoseBehindIt) {
  using Sizes = std::pair<std::size_t, std::size_t>;
  for (const Sizes& sizes : {Sizes{5, kOnAllChannels}, {kOnAllChannels, 5}}) {
    run(2, [&](GpuRank& gpu) {
      const std::size_t bytes = gpu.rank() == 0 ? sizes.first : sizes.second;
      TestBatch batch(gpu, {{0, 1, bytes}, {0, 1, 99}, {0, 1, kOnAllChannels}});
      batch.enqueue();
      if (gpu.rank() == 0) return;
      batch.expect_poison();
      EXPECT_THAT_CALL(
          [&] { gpu.comm().check(); },
          throws_saying<MismatchError>("rank 0", concat("sent ", sizes.first, " bytes"),
                                       concat("receives ", sizes.second)));
    });
  }
}

TEST_P(BatchesOnEachPath, GoOnForOneCommunicatorIfAnotherFails) {
  run(2, [](GpuRank& gpu) {
    Communicator failing = gpu.comm().split(0);
    gpu.set_up(failing);
    TestBatch lost(gpu, {});
    lost.add(failing, {{1, 0, kOnAllChannels}});
    TestBatch kept(gpu, round_a_ring(2, {kOnAllChannels, 99}));
    std::vector<BatchedMessage> messages = kept.messages();
    if (gpu.rank() == 0) messages.insert(messages.begin(), lost.messages().front());
    enqueue_batch(messages);
    gpu.meet();
    if (gpu.rank() == 1) failing.abort();
    kept.expect_payloads();
    lost.expect_poison();
    gpu.comm().synchronize();
    gpu.meet();
  });
}

TEST_P(BatchesOnEachPath, HaveTheirReceivesCancelledByTheDestructor) {
  run(3, [](GpuRank& gpu) {
    if (gpu.rank() != 0) return;
    TestBatch batch(gpu, {{1, 0, 99}, {1, 0, kOnAllChannels}, {2, 0, kOnAllChannels}, {2, 0, 5}});
    batch.enqueue();
    gpu.destroy_communicator();
    batch.expect_poison();
  });
}

using RefusedBatches = EnqueueTest;

// A send that had been queued would take the place of the last exchange's message.
TEST_F(RefusedBatches, QueueNothing) {
  run_gpu_ranks(2, {}, [](GpuRank& gpu) {
    Communicator& comm = gpu.comm();
    Communicator none = comm.split(kNoColor);
    const int peer = 1 - gpu.rank();
    GpuArray data = gpu.filled(16, 1);
    GpuArray on_other_stream = gpu.filled(16, 1, 1);
    std::array<int, 4> on_host{};
    const auto expect_refusal = [&](const BatchedMessage& last, const char* words,
                                    const CallOptions& options = {}) {
      const std::array batch{BatchedMessage::send(comm, data.all(), peer), last};
      EXPECT_THAT_CALL([&] { enqueue_batch(batch, options); }, throws_saying(words));
      EXPECT_FALSE(comm.has_enqueued_calls()) << words;
    };
    comm.synchronize();
    const BatchedMessage good = BatchedMessage::recv(comm, data.all(), peer);
    expect_refusal(BatchedMessage::send(comm, data.all(), 2), "the peer is 2");
    expect_refusal(BatchedMessage::recv(comm, data.all(), kAnyRank), "any rank needs a tag");
    expect_refusal(BatchedMessage::recv(comm, std::span(on_host), peer), "recv: ");
    expect_refusal(BatchedMessage::recv(comm, on_other_stream.all(), peer), "different streams");
    expect_refusal(BatchedMessage::recv(none, data.all(), peer), "kNoColor");
    expect_refusal({nullptr, data.all(), peer, false}, "a communicator is null");
    expect_refusal(good, "the tag of a message", {.tag = 7});
    expect_refusal(good, "is_synchronous", {.is_synchronous = true});
    expect_refusal(good, "newer release", {.struct_size = StructSize{sizeof(CallOptions) + 8}});
    enqueue_batch({});
    exchange_in_a_batch(gpu, round_a_ring(2, {99}));
    gpu.expect_sum(comm, 16);
  });
}

TEST_F(RefusedBatches, QueueNothingForOneCommunicatorIfAnotherHasFailed) {
  run_gpu_ranks(1, {}, [](GpuRank& gpu) {
    Communicator failed = gpu.comm().split(0);
    failed.abort("enough");
    TestBatch batch(gpu, {{0, 0, 16}});
    batch.add(failed, {{0, 0, 16}});
    EXPECT_THAT_CALL([&] { batch.enqueue(); }, throws_saying<AbortError>("enough"));
    exchange_in_a_batch(gpu, {{0, 0, 99}});
  });
}

}  // namespace
}  // namespace gloo_rocm
