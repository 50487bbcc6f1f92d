// Enqueued calls between ranks that are processes, on a GPU.

#include <unistd.h>

#include <csignal>
#include <cstdlib>
#include <deque>
#include <filesystem>
#include <thread>

#include "tests/fixtures/killable_group.h"
#include "tests/gloo_rocm/hip/batches.h"
#include "tests/gloo_rocm/hip/late_rank.h"
#include "tests/gloo_rocm/hip/messages.h"
#include "tests/gloo_rocm/hip/poison.h"
#include "tests/gloo_rocm/hip/random_program.h"

namespace gloo_rocm {
namespace {

class EnqueuedInProcesses : public EnqueueTest {
 protected:
  // The parent has found a GPU, and would take a rank that skips its part for one that has passed.
  void SetUp() override {
    EnqueueTest::SetUp();
    ASSERT_FALSE(IsSkipped() && std::getenv("TEST_RANK") != nullptr);
  }

  // A child cannot use its parent's GPU runtime, so each rank runs this program and test afresh.
  static void run_processes(int size, const GroupLayout& layout,
                            const std::function<void(GpuRank&)>& body, int victim = -1) {
    if (const char* rank = std::getenv("TEST_RANK"))
      return be_rank(std::stoi(rank), size, layout, body);
    const TemporaryDirectory directory;
    const testing::TestInfo& test = *testing::UnitTest::GetInstance()->current_test_info();
    // The GPU library is looked for beside the file that the program's name gives.
    const std::string program = std::filesystem::read_symlink("/proc/self/exe");
    std::deque<ChildProcess> children;
    for (int rank = 0; rank < size; ++rank) {
      std::vector<std::string> variables{
          concat("TEST_RANK=", rank), concat("TEST_STORE=file://", directory.path()),
          concat("GTEST_FILTER=", test.test_suite_name(), ".", test.name()), "GTEST_BRIEF=1"};
      for (char** entry = environ; *entry != nullptr; ++entry) {
        if (!std::string_view(*entry).starts_with("GTEST_")) variables.emplace_back(*entry);
      }
      std::vector<char*> environment;
      for (std::string& variable : variables) environment.push_back(variable.data());
      environment.push_back(nullptr);
      children.emplace_back([&] {
        ::execle(program.c_str(), program.c_str(), nullptr, environment.data());
        ::_exit(127);
      });
    }
    for (int rank = 0; rank < size; ++rank)
      EXPECT_EQ(children[rank].succeeds(), rank != victim) << "rank " << rank;
  }

 private:
  static void be_rank(int rank, int size, const GroupLayout& layout,
                      const std::function<void(GpuRank&)>& body) {
    const CurrentDevice own(rank % device_backend().device_count());
    GpuGroup group(size, /*threads=*/1, layout);
    GpuRank gpu(group, {.rank = rank,
                        .size = size,
                        .store = std::getenv("TEST_STORE"),
                        .timeout = kGpuTimeout,
                        .interfaces = "lo"});
    gpu.set_up(gpu.comm());
    body(gpu);
  }
};

TEST_F(EnqueuedInProcesses, SmallAndLargeCallsGiveTheReferencesResult) {
  run_processes(3, {.memory_bytes = 81 << 20}, [](GpuRank& gpu) {
    gpu.play(every_algorithm(3, {1, 10'007}, {kOddRanks}));
    gpu.play({{.count = 20'000'003, .in_place = kOddRanks, .shift = 2},
              {.collective = Collective::all_to_all, .form = Form::uneven, .count = 5'000'011}});
  });
}

TEST_F(EnqueuedInProcesses, ARandomProgramWithGraphsMatchesTheSerialReference) {
  constexpr int kSteps = 40;
  run_processes(4, {.memory_bytes = kSteps * kMostBytesPerStep},
                [&](GpuRank& gpu) { run_random_program(gpu, 1, kSteps); });
}

TEST_F(EnqueuedInProcesses, TheStatusNamesARankThatIsLate) {
  run_processes(3, {}, [](GpuRank& gpu) {
    expect_absent_rank_named(gpu);
    expect_straggler_named(gpu);
  });
}

TEST_F(EnqueuedInProcesses, AReplayAfterTheCommunicatorsEndPoisonsAndEnds) {
  run_processes(2, {}, [](GpuRank& gpu) {
    GpuArray data = gpu.filled(400, 0);
    const auto replay = gpu.capture([&] { gpu.comm().enqueue().allreduce(data.all()); });
    gpu.destroy_communicator();
    replay();
    EXPECT_TRUE(is_poisoned(DataType::uint8, data.read()));
  });
}

TEST_F(EnqueuedInProcesses, AProcessThatExitsLetsItsSendReachALateReceiver) {
  run_processes(2, {.memory_bytes = 2 * kLongerThanARing}, [](GpuRank& gpu) {
    if (gpu.rank() == 0) {
      for (const std::size_t bytes : {std::size_t{99}, kLongerThanARing})
        send_payload(gpu, bytes, 1, 1);
      std::exit(0);  // NOLINT(concurrency-mt-unsafe)
    }
    std::this_thread::sleep_for(std::chrono::seconds(3));  // Longer than an exit waits for a stall.
    for (const std::size_t bytes : {std::size_t{99}, kLongerThanARing})
      EXPECT_TRUE(receives_payload(gpu, bytes, 1, 0));
  });
}

TEST_F(EnqueuedInProcesses, ASenderThatIsKilledIsNamedByAWaitingReceive) {
  const auto body = [](GpuRank& gpu) {
    if (gpu.rank() == 1) {
      EXPECT_TRUE(receives_payload(gpu, 99, 1, 0));
      ::raise(SIGKILL);
    }
    GpuArray data = gpu.filled(400, 0);
    send_payload(gpu, 99, 1, 1);
    gpu.comm().enqueue().recv(data.all(), 1);
    EXPECT_TRUE(is_poisoned(DataType::uint8, data.read()));
    EXPECT_THAT(std::function<void()>([&] { gpu.comm().check(); }), blames_rank(1, "rank 1"));
  };
  run_processes(2, {}, body, /*victim=*/1);
}

TEST_F(EnqueuedInProcesses, BatchesPassMessagesAndNameAPeerThatIsKilled) {
  const auto body = [](GpuRank& gpu) {
    exchange_in_a_batch(gpu, all_to_all(2, {0, kOnAllChannels, 99}));
    if (gpu.rank() == 1) {
      EXPECT_TRUE(receives_payload(gpu, 99, 1, 0));
      ::raise(SIGKILL);
    }
    TestBatch batch(gpu, {{0, 1, 99}, {1, 0, 99}, {1, 0, kOnAllChannels}});
    batch.enqueue();
    batch.expect_poison();
    EXPECT_THAT(std::function<void()>([&] { gpu.comm().check(); }), blames_rank(1, "rank 1"));
  };
  run_processes(2, {}, body, /*victim=*/1);
}

// The victim is killed while its GPU is at work on the first half of the calls.
TEST_F(EnqueuedInProcesses, ARankThatIsKilledInMidCallIsNamedAndTheSurvivorsGoOn) {
  constexpr int kVictim = 2;
  constexpr int kCalls = 20;
  const auto body = [&](GpuRank& gpu) {
    Communicator& comm = gpu.comm();
    GpuArray data = gpu.filled(16 << 20, 0);
    const auto enqueue_calls = [&](int calls) {
      for (int call = 0; call < calls; ++call)
        comm.enqueue().allreduce(data.all(DataType::float32));
    };
    int is_ready = 1;
    if (gpu.rank() == kVictim) {
      for (const int survivor : {0, 1}) comm.recv({&is_ready, 1}, survivor);
      enqueue_calls(1);
      gpu.drain();
      enqueue_calls(kCalls / 2);
      ::raise(SIGKILL);
    }
    enqueue_calls(kCalls);
    comm.async().send({&is_ready, 1}, kVictim);
    EXPECT_TRUE(is_poisoned(DataType::float32, data.read()));
    EXPECT_THAT(std::function<void()>([&] { comm.check(); }), blames_rank(kVictim, "rank 2"));

    Communicator rest = comm.shrink();
    EXPECT_EQ(rest.size(), 2);
    for (int round = 0; round < 3; ++round) gpu.expect_sum(rest, 100'003, round);
  };
  run_processes(3, {.memory_bytes = 17 << 20}, body, kVictim);
}

}  // namespace
}  // namespace gloo_rocm
