#include <linux/capability.h>
#include <malloc.h>
#include <sys/resource.h>
#include <sys/socket.h>
#include <sys/syscall.h>
#include <unistd.h>

#include <array>
#include <barrier>
#include <latch>
#include <list>
#include <thread>

#include "support/descriptor.h"
#include "support/socket.h"
#include "tests/fixtures/child_process.h"
#include "tests/fixtures/eventually.h"
#include "tests/fixtures/process.h"
#include "tests/fixtures/processes.h"
#include "tests/fixtures/throws.h"
#include "tests/gloo_rocm/ones.h"

namespace gloo_rocm {
namespace {

using namespace std::chrono_literals;

// Also drops root's privileges, since root is exempt from some effects of a limit.
void set_limit(int resource, rlim_t value) {
  const rlimit limit{value, value};
  ASSERT_EQ(::setrlimit(resource, &limit), 0);
  __user_cap_header_struct header{_LINUX_CAPABILITY_VERSION_3, 0};
  std::array<__user_cap_data_struct, 2> sets{};
  ASSERT_EQ(::syscall(SYS_capget, &header, sets.data()), 0);
  sets[0].effective &= ~(1U << CAP_SYS_ADMIN | 1U << CAP_SYS_RESOURCE);
  ASSERT_EQ(::syscall(SYS_capset, &header, sets.data()), 0);
}

TEST(Scale, SmallCallsOf256ProcessesTakeAtMost64DescriptorsEach) {
  constexpr int kSize = 256;
  for (const Transport transport : {Transport::tcp, Transport::shm}) {
    run_processes(
        kSize, {.transport = transport}, [](int /*rank*/) { set_limit(RLIMIT_NOFILE, 64); },
        [](Communicator& comm) {
          int value = comm.rank();
          comm.allreduce({&value, 1});
          EXPECT_EQ(value, kSize * (kSize - 1) / 2);
          value = comm.rank();
          comm.broadcast({&value, 1}, 100);
          EXPECT_EQ(value, 100);

          const std::vector<int> mine(kSize, comm.rank());
          std::vector<int> theirs(kSize);
          comm.all_to_all(std::span(mine), std::span(theirs));
          for (int rank = 0; rank < kSize; ++rank) ASSERT_EQ(theirs[rank], rank);

          Communicator row = comm.split(comm.rank() / 8);
          value = 1;
          row.allreduce({&value, 1});
          EXPECT_EQ(value, 8);

          if (comm.rank() == 0) {
            const std::vector<RankStatus> ranks = comm.status(1min).ranks;
            EXPECT_EQ(std::ranges::count(ranks, RankStatus::State::answered, &RankStatus::state),
                      comm.size());
          }
          comm.barrier();
        });
  }
}

TEST(Scale, BFloat16OnesOf300ProcessesAddUp) {
  run_processes(300, {.transport = Transport::shm},
                [](Communicator& comm) { expect_ones_to_add_up<BFloat16>(comm); });
}

// Keeps more descriptors in flight than this process may then have, until the result is closed.
Descriptor exceed_descriptors_in_flight() {
  std::array<int, 2> ends{};
  EXPECT_EQ(::socketpair(AF_UNIX, SOCK_STREAM, 0, ends.data()), 0);
  const Descriptor sender(ends[0]);
  for (int i = 0; i < 65; ++i) send_all(sender.get(), "!", Deadline::never(), STDERR_FILENO);
  set_limit(RLIMIT_NOFILE, 64);
  return Descriptor(ends[1]);
}

TEST(DescriptorsInFlight, OnlyDelayALink) {
  std::jthread receiver;
  run_processes(
      2, {.transport = Transport::shm},
      [&receiver](int /*rank*/) {
        receiver = std::jthread(
            [held = exceed_descriptors_in_flight()] { std::this_thread::sleep_for(300ms); });
      },
      [](Communicator& comm) {
        int value = 1;
        comm.allreduce({&value, 1});
        EXPECT_EQ(value, 2);
      });
}

TEST(DescriptorsInFlight, AreNamedIfNobodyReceivesThem) {
  const TemporaryDirectory directory;
  std::list<ChildProcess> ranks;
  for (const int rank : {0, 1}) {
    ranks.emplace_back([&] {
      const Descriptor held = exceed_descriptors_in_flight();
      const Options options =
          place(rank, 2, directory, {.transport = Transport::shm, .timeout = 3s});
      EXPECT_THAT_CALL([&] { Communicator{options}; },
                       throws_saying<Error>("too many in flight (ulimit -n is 64)"));
    });
  }
  for (ChildProcess& rank : ranks) EXPECT_TRUE(rank.succeeds());
}

class AtTheLimit : public PerTransport {};
GLOO_ROCM_FOR_EACH_TRANSPORT(AtTheLimit);

TEST_P(AtTheLimit, OfDescriptorsEveryRankNamesIt) {
  run_processes(20, options(), [](Communicator& comm) {
    std::vector<Descriptor> fillers;
    if (comm.rank() == 3) {
      set_limit(RLIMIT_NOFILE, 100);
      while (fillers.emplace_back(::dup(STDERR_FILENO))) continue;
      fillers.resize(fillers.size() - 3);
    }
    const auto link_to_all = [&] {
      comm.barrier();
      comm.barrier({.algorithm = Algorithm::all_pairs});
      comm.barrier();
    };
    EXPECT_THAT_CALL(link_to_all,
                     throws_saying<Error>("the limit is 100; raise it with ulimit -n"));
  });
}

TEST(Limit, OfMemoryIsNamedByEveryRank) {
  run_processes(2, {.transport = Transport::tcp}, [](Communicator& comm) {
    std::vector<int> data(1 << 20);
    if (comm.rank() == 1) set_limit(RLIMIT_AS, (status_of("VmSize:") + 1024) << 10);
    EXPECT_THAT_CALL([&] { comm.allreduce(std::span(data)); },
                     throws_saying<Error>("Cannot allocate memory (ulimit -v is "));
  });
}

// The call starts before the ranks have agreed on its tag. Nobody keeps its Work, so ending it
// twice would read freed memory. glibc overwrites such memory, once the barriers have filled its
// cache.
TEST(Limit, OfMemoryEndsATaggedCallOnce) {
  run_processes(2, {}, [](Communicator& comm) {
    std::vector<float> data(15'000);
    ::mallopt(M_PERTURB, 0xa5);
    for (int i = 0; i < 100; ++i) comm.async().barrier({.tag = 1});
    const Work last = comm.async().barrier({.tag = 1});
    ASSERT_TRUE(eventually([&] { return last.is_done(); }));
    if (comm.rank() == 0) set_limit(RLIMIT_AS, (status_of("VmSize:") + 2048) << 10);
    comm.async().allreduce(std::span(data), ReduceOp::sum,
                           {.algorithm = Algorithm::direct, .tag = 1});
    const Work next = comm.async().barrier({.tag = 1});
    ASSERT_TRUE(eventually([&] { return next.is_done(); }));
    EXPECT_THAT_CALL([&] { next.wait(); }, throws_saying<Error>("Cannot allocate memory"));
  });
}

TEST(Limit, OfThreadsRefusesAnAsynchronousCallByName) {
  run_processes(1, {}, [](Communicator& comm) {
    set_limit(RLIMIT_AS, (status_of("VmSize:") + 1024) << 10);
    EXPECT_THAT_CALL([&] { comm.async().barrier(); },
                     throws_saying<Error>("cannot start a thread", "ulimit -u is", "ulimit -v is"));
    comm.barrier();
  });
}

// Each rank takes all descriptors below the limit before it makes its communicator. Taking the free
// ones later would not do: the event loop may still have to close the second connection of a
// link that both ranks have started at once, and that would free a descriptor.
class NoDescriptorLeft : public testing::Test {
 protected:
  void run_two_ranks(const std::function<void(Communicator&)>& body) {
    const auto fill = [this](int /*rank*/) {
      for (int i = 0; i < kLimit; ++i) fillers_.emplace_back(::dup(STDERR_FILENO));
    };
    run_processes(2, {}, fill, body);
  }
  static void run_out() { set_limit(RLIMIT_NOFILE, kLimit); }
  void make_room() { fillers_.clear(); }

 private:
  static constexpr int kLimit = 100;
  std::vector<Descriptor> fillers_;
};

// Otherwise the rank's next call would be paired with the other's first.
TEST_F(NoDescriptorLeft, KeepsACallFromStartingBesideAnotherThreadsButCountsIt) {
  run_two_ranks([this](Communicator& comm) {
    int value = 1;
    if (comm.rank() == 1) {
      EXPECT_THAT_CALL([&] { comm.allreduce({&value, 1}); },
                       throws_saying<MismatchError>("#1", "#2"));
      return;
    }
    std::latch is_driving(1);
    set_log_level(LogLevel::info);
    set_log_callback([&](LogLevel /*level*/, std::string_view line) {
      if (line.find("for messages") != line.npos) is_driving.count_down();
    });
    const std::jthread receiver([&] {
      int never = 0;
      EXPECT_THROW(comm.recv({&never, 1}, 1), MismatchError);
    });
    is_driving.wait();
    run_out();
    EXPECT_THAT_CALL([&] { comm.allreduce({&value, 1}); }, throws_saying<Error>("ulimit -n"));
    make_room();
    EXPECT_THROW(comm.allreduce({&value, 1}), MismatchError);
  });
}

TEST_F(NoDescriptorLeft, OnOneRankFailsASplitOnAllAndLeavesTheParent) {
  run_two_ranks([this](Communicator& comm) {
    comm.async().barrier().wait();  // Without its thread, an asynchronous call would be refused.
    if (comm.rank() == 1) run_out();
    const auto fails = throws_saying<Error>(comm.rank() == 1 ? "ulimit -n" : "rank 1 (");
    EXPECT_THAT_CALL([&] { comm.split(0); }, fails);
    EXPECT_THAT_CALL([&] { comm.async().split(0).take_part(); }, fails);
    make_room();
    comm.split(0).barrier();
  });
}

// Each of the 15 sends that are held up could be waiting for any of the 15 neighbours.
TEST(Limit, OfDescriptorsIsNotReachedByWaitingForManyNeighbours) {
  run_processes(
      16, {}, [](int /*rank*/) { set_limit(RLIMIT_NOFILE, 64); },
      [](Communicator& comm) {
        std::vector<char> all(16 << 20, 1);
        std::vector<char> mine(1 << 20);
        if (comm.rank() > 0) std::this_thread::sleep_for(50ms);
        comm.scatter(std::span(all), std::span(mine), 0);
        EXPECT_EQ(mine.back(), 1);
      });
}

TEST(Memory, IsFlatOverAMillionCalls) {
  run_processes(2, {}, [](Communicator& comm) {
    std::size_t warm = 0;
    int value = 0;
    for (int call = 0; call < 1'000'000; ++call) {
      if (call == 100'000) warm = status_of("VmRSS:");
      if (call % 100 == 0) {
        comm.async().allreduce({&value, 1}).on_done([](const std::exception_ptr& /*error*/) {});
        comm.barrier();
      } else if (call % 10 == 0) {
        comm.send({&value, 1}, 1 - comm.rank(), call);
        comm.recv({&value, 1}, 1 - comm.rank(), call);
      } else {
        comm.broadcast({&value, 1}, call % 2);
      }
    }
    EXPECT_LT(status_of("VmRSS:"), warm + 256) << "KiB";
  });
}

// glibc has a heap for each thread, and what one has freed would count beside what another holds.
void use_one_heap(int /*rank*/) {
#if defined(M_ARENA_MAX)
  ::mallopt(M_ARENA_MAX, 1);
#endif
}

// Rank 1 looks for a message that comes after 480 MiB of others, and then takes those.
TEST(Memory, ForMessagesThatNobodyHasAskedForIsBounded) {
  constexpr int kCount = 15'000;
  for (const Transport transport : {Transport::tcp, Transport::shm}) {
    run_processes(2, {.transport = transport}, use_one_heap, [](Communicator& comm) {
      std::vector<char> data(16 << 10, static_cast<char>(comm.rank() + 1));
      const std::size_t before = status_of("VmRSS:");
      if (comm.rank() == 0) {
        for (int i = 0; i < 2 * kCount; ++i) {
          comm.async().send(std::span(data), 1, 0);
          if (i == kCount) comm.async().send(std::span(data), 1, 1);
        }
        return comm.barrier();
      }
      comm.recv(std::span(data), 0, 1);
      for (int i = 0; i < 2 * kCount; ++i) comm.recv(std::span(data), 0, 0);
      EXPECT_EQ(data.back(), 1);
      EXPECT_LT(status_of("VmHWM:") - before, 16 << 10) << "KiB";
      comm.barrier();
    });
  }
}

TEST(Memory, ForScratchIsSharedByAHundredCommunicators) {
  run_processes(2, {.transport = Transport::tcp}, [](Communicator& world) {
    std::vector<int> data(1 << 20, 0);
    std::vector<Communicator> comms;
    const std::size_t before = status_of("VmRSS:");
    while (comms.size() < 100) comms.emplace_back(world.split(0)).allreduce(std::span(data));
    EXPECT_LT(status_of("VmHWM:") - before, 12 << 10) << "KiB";
  });
}

TEST(Idle, CommunicatorsWakeNoThread) {
  const auto switches = [] {
    std::size_t count = 0;
    for_each_library_thread([&count](const std::filesystem::path& task) {
      for (const char* kind : {"voluntary_ctxt_switches:", "nonvoluntary_ctxt_switches:"})
        count += status_of(kind, task / "status");
    });
    return count;
  };
  // Neither rank may wait in a call meanwhile, or it would ask the other where it is.
  std::barrier are_idle(2, [&]() noexcept {
    // A thread takes its name only once it runs.
    EXPECT_TRUE(eventually([] { return library_threads() == 3; }));
    EXPECT_TRUE(eventually([&] {
      const std::size_t before = switches();
      std::this_thread::sleep_for(1100ms);
      return before > 0 && switches() == before;
    }));
  });
  run_ranks(2, {.rails = 2}, [&](Communicator& comm) {
    std::vector<int> enough_for_two_rails(1 << 20);
    comm.allreduce(std::span(enough_for_two_rails));
    int value = 0;
    comm.async().send({&value, 1}, 1 - comm.rank()).wait();
    comm.async().recv({&value, 1}, kAnyRank).wait();
    comm.barrier();
    are_idle.arrive_and_wait();
  });
}

TEST(Fork, AChildMayDropWhatItInheritsAndStartAGroupOfItsOwn) {
  run_processes(2, {}, [](Communicator& comm) {
    comm.async().barrier().wait();
    ChildProcess child([&] {
      {
        const Communicator inherited = std::move(comm);
      }
      run_ranks(2, {}, [](Communicator& own) { own.async().barrier().wait(); });
    });
    EXPECT_TRUE(child.succeeds());
    comm.async().barrier().wait();
  });
}

}  // namespace
}  // namespace gloo_rocm
