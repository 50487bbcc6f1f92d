// Enqueued messages without a tag, which neighbours' kernels match themselves. These run on the
// fake runtime and on a GPU.

#include <atomic>
#include <random>
#include <set>
#include <thread>

#include "gloo_rocm/log.h"
#include "tests/fixtures/throws.h"
#include "tests/gloo_rocm/hip/messages.h"
#include "tests/gloo_rocm/hip/poison.h"

namespace gloo_rocm {
namespace {

using reference::Bytes;
using namespace std::chrono_literals;

class EnqueuedWithoutTag : public EnqueueTestPerLayout {
 protected:
  static GroupLayout with_memory(std::size_t bytes) {
    GroupLayout layout = GetParam();
    layout.memory_bytes = bytes;
    return layout;
  }
};
GLOO_ROCM_FOR_LAYOUTS(EnqueuedWithoutTag, kOneHost, kOverTcp);

TEST_P(EnqueuedWithoutTag, MessagesOfAllSizesArriveInOrder) {
  constexpr int kMessages = 60;
  for (const int size : {2, 8}) {
    run_gpu_ranks(size, with_memory(20 << 20), [&](GpuRank& gpu) {
      const int last = size - 1;
      if (gpu.rank() != 0 && gpu.rank() != last) return;
      std::mt19937 random(GTEST_FLAG_GET(random_seed));
      std::vector<std::unique_ptr<TestMemory>> received;
      for (int i = 0; i < kMessages; ++i) {
        const std::size_t bytes = i == 30 ? 3'000'017 : random() % (std::size_t{1} << i % 21);
        if (gpu.rank() == last) {
          send_payload(gpu, bytes, i, 0);
        } else {
          received.push_back(gpu.uploader()(Bytes(bytes)));
          gpu.comm().enqueue().recv(received.back()->view(0, bytes, DataType::uint8), last);
        }
      }
      for (int i = 0; i < std::ssize(received); ++i)
        EXPECT_TRUE(is_payload(received[i]->read(), i)) << "message " << i << " of " << size;
      gpu.comm().synchronize();
    });
  }
}

// The first messages fill the ring, and the others go through the host.
TEST_P(EnqueuedWithoutTag, TheyKeepTheirOrderIfTheReceiverFirstWaitsInAnotherCall) {
  constexpr int kMessages = 50;
  run_gpu_ranks(2, GetParam(), [](GpuRank& gpu) {
    for (int i = 0; gpu.rank() == 0 && i < kMessages; ++i) send_payload(gpu, 99, i, 1);
    gpu.expect_sum(gpu.comm(), 16);
    for (int i = kMessages; gpu.rank() == 0 && i < 2 * kMessages; ++i) send_payload(gpu, 99, i, 1);
    for (int i = 0; gpu.rank() == 1 && i < 2 * kMessages; ++i)
      EXPECT_TRUE(receives_payload(gpu, 99, i, 0)) << "message " << i;
    gpu.comm().synchronize();
  });
}

TEST_P(EnqueuedWithoutTag, MessagesOnDifferentStreamsEachArriveOnceAndWhole) {
  constexpr int kMessages = 12;
  constexpr std::size_t kBytes = 600'011;
  run_gpu_ranks(2, GetParam(), [&](GpuRank& gpu) {
    std::vector<std::unique_ptr<TestMemory>> arrays;
    std::multiset<Bytes> expected;
    for (int i = 0; i < kMessages; ++i) {
      expected.insert(payload(kBytes, i));
      arrays.push_back(gpu.uploader(i % 2)(gpu.rank() == 0 ? payload(kBytes, i) : Bytes(kBytes)));
    }
    for (const auto& array : arrays) {
      const Buffer data = array->view(0, kBytes, DataType::uint8);
      gpu.rank() == 0 ? gpu.comm().enqueue().send(data, 1) : gpu.comm().enqueue().recv(data, 0);
    }
    std::multiset<Bytes> found;
    for (const auto& array : arrays) found.insert(array->read());
    EXPECT_TRUE(found == expected);
  });
}

TEST_P(EnqueuedWithoutTag, TheyAndOtherFormsOfMessageDoNotMatchEachOther) {
  run_gpu_ranks(2, GetParam(), [](GpuRank& gpu) {
    Bytes on_host = payload(99, gpu.rank());
    if (gpu.rank() == 0) {
      gpu.comm().send(std::span(on_host), 1);
      send_payload(gpu, 99, 2, 1);
      send_payload(gpu, 99, 3, 1);
      gpu.drain();
      gpu.comm().send(std::span(on_host), 1);
      return;
    }
    EXPECT_TRUE(receives_payload(gpu, 99, 2, 0));
    for (int i = 0; i < 2; ++i) {
      gpu.comm().recv(std::span(on_host), i == 0 ? 0 : kAnyRank);
      EXPECT_TRUE(is_payload(std::exchange(on_host, Bytes(99)), 0));
    }
    EXPECT_TRUE(receives_payload(gpu, 99, 3, 0));
  });
}

TEST_P(EnqueuedWithoutTag, AReceiveFromAnyRankIsRefused) {
  run_gpu_ranks(2, GetParam(), [](GpuRank& gpu) {
    GpuArray data = gpu.filled(16, 1);
    EXPECT_THAT_CALL([&] { gpu.comm().enqueue().recv(data.all(), kAnyRank); },
                     throws_saying<InvalidArgument>("any rank needs a tag"));
    gpu.expect_sum(gpu.comm(), 16);
  });
}

TEST_P(EnqueuedWithoutTag, ASendThatGetsNoReceiveTimesOut) {
  run_gpu_ranks(2, with_memory(kLongerThanARing + 512), [](GpuRank& gpu) {
    if (gpu.rank() == 1) return;
    GpuArray data = gpu.filled(kLongerThanARing, 1);
    gpu.comm().enqueue().send(data.all(), 1, 0, {.timeout = 100ms});
    EXPECT_THAT_CALL([&] { gpu.comm().synchronize(); },
                     throws_saying<TimeoutError>("send (uint8 x", "enqueued recv", "rank 1"));
  });
}

TEST_P(EnqueuedWithoutTag, APeerThatLeavesIsNamedAtEitherEnd) {
  for (const bool is_send : {false, true}) {
    run_gpu_ranks(2, with_memory(kLongerThanARing + 512), [&](GpuRank& gpu) {
      GpuArray data = gpu.filled(kLongerThanARing, 1);
      Calls<Enqueued> calls = gpu.comm().enqueue();
      if (gpu.rank() == 0) is_send ? calls.send(data.all(), 1) : calls.recv(data.all(), 1);
      gpu.meet();
      if (gpu.rank() == 1) return gpu.destroy_communicator();
      EXPECT_EQ(is_poisoned(DataType::uint8, data.read()), !is_send);
      EXPECT_THAT_CALL([&] { gpu.comm().check(); }, throws_saying<PeerError>("rank 1"));
    });
  }
}

TEST_P(EnqueuedWithoutTag, AMessageOfAnotherSizeShowsBothSizes) {
  using Sizes = std::pair<std::size_t, std::size_t>;
  for (const Sizes& sizes : {Sizes{0, 5}, {5, 0}, {5, 600'011}, {600'011, 5}, {600'011, 600'012}}) {
    run_gpu_ranks(2, GetParam(), [&](GpuRank& gpu) {
      if (gpu.rank() == 0) return send_payload(gpu, sizes.first, 0, 1);
      GpuArray data = gpu.filled(sizes.second, 0);
      gpu.comm().enqueue().recv(data.all(), 0);
      EXPECT_TRUE(data.read() == bytes_of(sizes.second, 0xff));
      EXPECT_THAT_CALL([&] { gpu.comm().check(); },
                       throws_saying<MismatchError>(concat("sent ", sizes.first, " bytes"),
                                                    concat("receives ", sizes.second)));
    });
  }
}

TEST_P(EnqueuedWithoutTag, ASendBehindAFailedCallDoesNotPassOnItsPoisonAsData) {
  run_gpu_ranks(3, GetParam(), [](GpuRank& gpu) {
    GpuArray data = gpu.filled(400, 1);
    const Buffer integers = data.all(DataType::int32);
    if (gpu.rank() == 2) gpu.comm().enqueue().recv(data.all(DataType::int16), 1);
    gpu.meet();
    if (gpu.rank() == 1) {
      gpu.comm().enqueue().recv(integers, 0);
      gpu.comm().enqueue().send(integers, 2);
    }
    gpu.meet();
    if (gpu.rank() == 0) send_payload(gpu, 4, 0, 1);
    if (gpu.rank() == 2) {
      EXPECT_TRUE(is_poisoned(DataType::int16, data.read()));
    }
  });
}

// Each of the three ways leaves the ranks with other counts of their messages at the set-up.
TEST_P(EnqueuedWithoutTag, MessagesMayBeginBeforeTheFirstCollective) {
  enum class Early : std::uint8_t { both_ends, only_the_send, a_graph };
  GroupLayout layout = GetParam();
  layout.sets_up = false;
  for (const Early early : {Early::both_ends, Early::only_the_send, Early::a_graph}) {
    run_gpu_ranks(2, layout, [&](GpuRank& gpu) {
      GpuArray data = gpu.upload(payload(99, 0));
      std::function<void()> send = [&] { gpu.comm().enqueue().send(data.all(), 1); };
      // One rank after the other, since a rank's first message may allocate.
      for (const int rank : {0, 1}) {
        if (gpu.rank() == rank) {
          send_payload(gpu, 1, 0, rank);
          EXPECT_TRUE(receives_payload(gpu, 1, 0, rank));
        }
        gpu.meet();
      }
      if (early == Early::a_graph) send = gpu.capture([&] { gpu.rank() == 0 ? send() : void(); });
      const bool has_received = early != Early::only_the_send;
      if (gpu.rank() == 0) send();
      if (gpu.rank() == 1 && has_received) {
        EXPECT_TRUE(receives_payload(gpu, 99, 0, 0));
      }
      if (gpu.rank() == 0) gpu.drain();
      gpu.comm().barrier();  // Rank 1 buffers the message while it waits here.
      gpu.set_up(gpu.comm());

      if (gpu.rank() == 1 && !has_received) {
        EXPECT_TRUE(receives_payload(gpu, 99, 0, 0));
      }
      for (int round = 1; round < 4; ++round) {
        if (gpu.rank() == 0) {
          data.write(payload(99, round));
          send();
          EXPECT_TRUE(receives_payload(gpu, 7, round, 1));
        } else {
          EXPECT_TRUE(receives_payload(gpu, 99, round, 0));
          send_payload(gpu, 7, round, 0);
        }
      }
    });
  }
}

// The progress thread logs each enqueued message that has ended, and stays in that callback.
class StoppedProgressThread {
 public:
  StoppedProgressThread() {
    set_log_callback([this](LogLevel /*level*/, std::string_view line) {
      if (line.find("send (") == std::string_view::npos) return;
      has_stopped_ = true;
      has_stopped_.notify_all();
      may_go_on_.wait(false);
    });
    set_log_level(LogLevel::debug);
  }
  StoppedProgressThread(const StoppedProgressThread&) = delete;
  StoppedProgressThread& operator=(const StoppedProgressThread&) = delete;
  ~StoppedProgressThread() {
    set_log_level(LogLevel::off);
    set_log_callback({});
  }

  void await_stop() const { has_stopped_.wait(false); }
  void go_on() {
    may_go_on_ = true;
    may_go_on_.notify_all();
  }

 private:
  std::atomic<bool> has_stopped_ = false;
  std::atomic<bool> may_go_on_ = false;
};

using EnqueuedBetweenNeighbours = EnqueueTest;

TEST_F(EnqueuedBetweenNeighbours, MessagesAndCollectivesRunWhileTheProgressThreadIsStopped) {
  StoppedProgressThread progress;
  run_gpu_ranks(2, {.memory_bytes = 2 * kLongerThanARing}, [&](GpuRank& gpu) {
    const int peer = 1 - gpu.rank();
    GpuArray sent = gpu.upload(payload(70'001, gpu.rank()));
    GpuArray received = gpu.filled(70'001, 0);
    const std::function<void()> exchange = [&] {
      gpu.comm().enqueue().send(sent.all(), peer);
      gpu.comm().enqueue().recv(received.all(), peer);
    };
    const std::function<void()> replay = gpu.capture(exchange);
    exchange();
    EXPECT_TRUE(is_payload(received.read(), peer));
    progress.await_stop();

    for (int round = 1; round < 50; ++round) {
      sent.write(payload(70'001, 2 * round + gpu.rank()));
      (round % 3 == gpu.rank() ? exchange : replay)();
      EXPECT_TRUE(is_payload(received.read(), 2 * round + peer));
    }
    if (gpu.rank() == 0) send_payload(gpu, kLongerThanARing, 5, 1);
    gpu.meet();
    if (gpu.rank() == 1) {
      EXPECT_TRUE(receives_payload(gpu, kLongerThanARing, 5, 0));
    }
    gpu.comm().enqueue().allreduce(sent.all(), ReduceOp::bit_xor);
    gpu.drain();

    // A message with a tag shows that the thread has really been stopped.
    gpu.rank() == 0 ? gpu.comm().enqueue().send(sent.all(), 1, 7)
                    : gpu.comm().enqueue().recv(received.all(), 0, 7);
    std::this_thread::sleep_for(50ms);
    EXPECT_TRUE(is_busy(gpu.stream()));
    gpu.meet();
    progress.go_on();
    gpu.comm().synchronize();
  });
}

TEST_F(EnqueuedBetweenNeighbours, AMessageThatFitsTheRingOutlastsItsSendersCommunicator) {
  run_gpu_ranks(2, {}, [](GpuRank& gpu) {
    if (gpu.rank() == 0) {
      send_payload(gpu, 600'011, 1, 1);
      gpu.destroy_communicator();
    }
    gpu.meet();
    if (gpu.rank() == 0) return;
    EXPECT_TRUE(receives_payload(gpu, 600'011, 1, 0));
    gpu.comm().synchronize();
  });
}

// The long send can start only after all the short receives, which together outlast its timeout.
TEST_F(EnqueuedBetweenNeighbours, ASendDoesNotTimeOutWhileItsReceiverTakesEarlierMessages) {
  constexpr int kShort = 15;
  run_gpu_ranks(2, {.memory_bytes = 2 * kLongerThanARing}, [](GpuRank& gpu) {
    GpuArray data = gpu.filled(kLongerThanARing, gpu.rank());
    gpu.drain();
    gpu.meet();
    for (int i = 0; i < kShort; ++i) {
      if (gpu.rank() == 0) {
        send_payload(gpu, 99, i, 1);
      } else {
        std::this_thread::sleep_for(100ms);  // Only time can show this.
        EXPECT_TRUE(receives_payload(gpu, 99, i, 0));
      }
    }
    gpu.rank() == 0 ? gpu.comm().enqueue().send(data.all(), 1, 0, {.timeout = 1s})
                    : gpu.comm().enqueue().recv(data.all(), 0);
    gpu.comm().synchronize();
    EXPECT_TRUE(data.read() == bytes_of(kLongerThanARing, 0));
  });
}

// Each wait is shorter than the timeout, and all of them together are longer.
TEST_F(EnqueuedBetweenNeighbours, EachReplayOfAReceiveHasTheWholeTimeout) {
  constexpr int kRounds = 12;
  run_gpu_ranks(2, {}, [](GpuRank& gpu) {
    GpuArray data = gpu.upload(payload(99, gpu.rank()));
    const auto replay = gpu.capture([&] {
      if (gpu.rank() == 0) gpu.comm().enqueue().recv(data.all(), 1, 0, {.timeout = 1s});
    });
    for (int round = 0; round < kRounds; ++round) {
      if (gpu.rank() == 1) std::this_thread::sleep_for(100ms);  // Only time can show this.
      gpu.rank() == 0 ? replay() : static_cast<void>(gpu.comm().enqueue().send(data.all(), 0));
    }
    EXPECT_TRUE(is_payload(data.read(), 1));
    gpu.comm().check();
  });
}

}  // namespace
}  // namespace gloo_rocm
