// A job that is stopped as a whole for longer than its timeout goes on when it is continued.
#include <gmock/gmock.h>
#include <sys/mman.h>

#include <array>
#include <atomic>
#include <list>

#include "support/clock.h"
#include "tests/fixtures/child_process.h"
#include "tests/fixtures/eventually.h"
#include "tests/fixtures/ranks.h"

namespace gloo_rocm {
namespace {

using namespace std::chrono_literals;

constexpr auto kTimeout = 2s;

// Rank 0 is a process that waits for rank 1, and rank 1 is a process that holds back until both
// have been stopped and continued.
class Suspension : public testing::Test {
 protected:
  using Body = std::function<void(const Options&)>;

  ~Suspension() override { ::munmap(flags_, sizeof *flags_); }

  void start(const Body& body, Transport transport = Transport::automatic) {
    for (int rank = 0; rank < 2; ++rank) {
      const Options options =
          place(rank, 2, directory_, {.transport = transport, .timeout = kTimeout});
      ranks_.emplace_back([&] { body(options); });
    }
    ASSERT_TRUE(eventually([this] { return flags_->arrivals == 2; }));
    std::this_thread::sleep_for(100ms);  // Rank 0 cannot say that it is inside its call.
  }

  void run(const Body& body, Transport transport = Transport::automatic) {
    start(body, transport);
    for (const ChildProcess& rank : ranks_) ::kill(rank.pid(), SIGSTOP);
    std::this_thread::sleep_for(kTimeout + 500ms);
    for (const ChildProcess& rank : ranks_) ::kill(rank.pid(), SIGCONT);
    std::this_thread::sleep_for(200ms);  // The time for a wrong timeout to show.
    flags_->may_go_on = true;
    for (ChildProcess& rank : ranks_) EXPECT_TRUE(rank.succeeds());
  }

  void arrive() { ++flags_->arrivals; }
  bool may_go_on() const { return flags_->may_go_on; }

  void hold_back_rank_1(int rank) {
    arrive();
    if (rank == 1) eventually([this] { return may_go_on(); });
  }

  // Runs `call` on a communicator, and expects it to turn 1 and 2 into 3.
  void run_sum(const std::function<void(Communicator&, std::span<int>)>& call,
               Transport transport = Transport::automatic) {
    run(
        [&](const Options& options) {
          Communicator comm(options);
          int number = comm.rank() + 1;
          hold_back_rank_1(comm.rank());
          call(comm, std::span(&number, 1));
          EXPECT_EQ(number, 3);
        },
        transport);
  }

  std::list<ChildProcess> ranks_;

 private:
  struct Flags {
    std::atomic<int> arrivals;
    std::atomic<bool> may_go_on;
  };

  TemporaryDirectory directory_;
  Flags* flags_ = new (::mmap(nullptr, sizeof(Flags), PROT_READ | PROT_WRITE,
                              MAP_SHARED | MAP_ANONYMOUS, -1, 0)) Flags{};
};

TEST_F(Suspension, DoesNotFailABlockingCall) {
  run_sum([](Communicator& comm, std::span<int> data) { comm.allreduce(data); });
}

TEST_F(Suspension, DoesNotFailAnAsynchronousCallOverTcp) {
  run_sum(
      [](Communicator& comm, std::span<int> data) {
        const Work work = comm.async().allreduce(data);
        eventually([&] { return work.is_done(); });
        work.wait();
      },
      Transport::tcp);
}

TEST_F(Suspension, DoesNotEndAWaitWithATimeLimit) {
  run_sum([](Communicator& comm, std::span<int> data) {
    EXPECT_TRUE(comm.async().allreduce(data).wait_for(kTimeout));
  });
}

TEST_F(Suspension, CountsAgainstAMomentThatTheCallerGives) {
  run_sum([](Communicator& comm, std::span<int> data) {
    const Work work = comm.async().allreduce(data);
    EXPECT_EQ(work.wait_until(RealClock::now() + kTimeout), comm.rank() == 1);
    work.wait();
  });
}

TEST_F(Suspension, DoesNotFailAReceive) {
  run_sum([](Communicator& comm, std::span<int> data) {
    if (comm.rank() == 0) return void(comm.recv(data, 1));
    data[0] = 3;
    comm.send(data, 0);
  });
}

TEST_F(Suspension, DoesNotFailRanksThatSpin) {
  run([&](const Options& options) {
    Communicator comm(options);
    arrive();
    for (int is_last = 0; is_last == 0;) {
      is_last = may_go_on() ? 1 : 0;
      comm.allreduce(std::span(&is_last, 1), ReduceOp::max);
    }
  });
}

TEST_F(Suspension, DoesNotFailTheRootOfAStart) {
  run([&](const Options& options) {
    hold_back_rank_1(*options.rank);
    Communicator(options).barrier();
  });
}

TEST_F(Suspension, DoesNotFailARankThatWaitsForTheRoot) {
  run([&](const Options& options) {
    hold_back_rank_1(1 - *options.rank);
    Communicator(options).barrier();
  });
}

TEST_F(Suspension, LeavesNobodyOutOfAShrink) {
  run([&](const Options& options) {
    Communicator comm(options);
    hold_back_rank_1(comm.rank());
    Communicator shrunk = comm.shrink();
    EXPECT_EQ(shrunk.size(), 2);
    shrunk.barrier();
  });
}

TEST_F(Suspension, OfOneRankAloneIsATimeoutForTheOther) {
  start([&](const Options& options) {
    Communicator comm(options);
    comm.barrier();
    hold_back_rank_1(comm.rank());
    const RealClock::time_point start = RealClock::now();
    EXPECT_THROW(comm.barrier(), TimeoutError);
    EXPECT_LT(RealClock::now() - start, kTimeout + 3s);
  });
  ::kill(ranks_.back().pid(), SIGSTOP);
  EXPECT_TRUE(ranks_.front().succeeds());
}

// A store whose calls block without reading the clock looks like a stop, but is none.
TEST(SlowStore, DoesNotStretchTheTimeoutOfAStart) {
  struct SlowStore final : Store {
    void set(const std::string& /*key*/, const std::string& /*value*/) override {}
    std::string get(const std::string& /*key*/) override { return ""; }
    void remove(const std::string& /*key*/) override {}
    bool wait(const std::string& /*key*/, std::chrono::milliseconds /*timeout*/) override {
      std::this_thread::sleep_for(1s);
      ++waits;
      return false;
    }
    int waits = 0;
  } store;
  const Options options{.rank = 1, .size = 2, .timeout = 1500ms, .interfaces = "lo"};
  EXPECT_THROW(Communicator(store, options), TimeoutError);
  EXPECT_LE(store.waits, 4);
}

}  // namespace
}  // namespace gloo_rocm
