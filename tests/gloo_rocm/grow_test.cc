#include <latch>

#include "gloo_rocm/fault/timers.h"
#include "gloo_rocm/plan/tuning.h"
#include "rendezvous/newcomers.h"
#include "rendezvous/stores/store_url.h"
#include "tests/fixtures/killable_group.h"
#include "tests/fixtures/reserved_port.h"
#include "tests/fixtures/throws.h"

namespace gloo_rocm {
namespace {

using namespace std::chrono_literals;
using Body = std::function<void(Communicator&)>;

Options as_newcomer(Options options) {
  options.rank = options.size = std::nullopt;
  return options;
}

void expect_to_work(Communicator& comm, int size) {
  ASSERT_EQ(comm.size(), size);
  std::vector<int> ranks(size);
  const int own = comm.rank();
  comm.allgather({&own, 1}, std::span(ranks));
  for (int rank = 0; rank < size; ++rank) EXPECT_EQ(ranks[rank], rank);
}

// Runs the members and the newcomers as threads.
void run_with_newcomers(int members, int newcomers, const Options& options, const Body& member,
                        const std::function<void(const Options&)>& newcomer) {
  const TemporaryDirectory directory;
  run_threads(members + newcomers, [&](int index) {
    const Options placed = place(index, members, directory, options);
    if (index >= members) return newcomer(as_newcomer(placed));
    Communicator comm(placed);
    member(comm);
  });
}

void grow_three_by_two(const Options& options) {
  const auto check = [](Communicator& larger) {
    EXPECT_EQ(larger.parent_ranks(), (std::vector{0, 1, 2, kNewcomer, kNewcomer}));
    expect_to_work(larger, 5);
  };
  run_with_newcomers(
      3, 2, options,
      [&](Communicator& comm) {
        Communicator larger = comm.grow(2);
        EXPECT_EQ(larger.rank(), comm.rank());
        check(larger);
        expect_to_work(comm, 3);
      },
      [&](const Options& own) {
        Communicator larger = Communicator::join(own);
        check(larger);
      });
}

class Grow : public PerTransport {};
GLOO_ROCM_FOR_EACH_TRANSPORT(Grow);

TEST_P(Grow, MembersKeepTheirNumbersAndTheirOldGroup) {
  grow_three_by_two(options());
}

TEST(Growing, WorksInTheBuiltInStore) {
  const ReservedPort port;
  grow_three_by_two({.store = "tcp://" + port.endpoint().text()});
}

TEST(Growing, WorksInTheCallersStoreAndLeavesNothingThere) {
  MemoryStore store;
  run_threads(3, [&](int rank) {
    const Options options{.rank = rank, .size = 2, .interfaces = "lo"};
    Communicator comm =
        rank < 2 ? Communicator(store, options).grow(store, 1) : Communicator::join(store, options);
    expect_to_work(comm, 3);
  });
  EXPECT_FALSE(store.wait(kInvitationKey, 1ms));
}

TEST(Growing, GoesOnFromOneRankAndEachNewcomerIsAMemberOfTheNextGrowth) {
  const auto grow_to_five = [](Communicator& comm) {
    while (comm.size() < 5) comm = comm.grow(1);
    expect_to_work(comm, 5);
  };
  run_with_newcomers(1, 4, {}, grow_to_five, [&](const Options& own) {
    Communicator comm = Communicator::join(own);
    grow_to_five(comm);
  });
}

TEST(Growing, TakesAKilledRankBackInWhoseHostServedTheStore) {
  const ReservedPort port;
  const Options options{.store = "tcp://" + port.endpoint().text()};
  KillableGroup group(3, {0}, options);
  std::latch has_started(2);
  const std::jthread newcomer([&] {
    has_started.wait();
    group.kill(0);
    Communicator comm = Communicator::join({.store = options.store, .interfaces = "lo"});
    EXPECT_EQ(comm.rank(), 2);
    expect_to_work(comm, 3);
  });
  group.run([&](Communicator& comm) {
    has_started.count_down();
    EXPECT_THROW(comm.barrier(), PeerError);
    comm = comm.shrink().grow(1);
    expect_to_work(comm, 3);
  });
}

TEST(Growing, WithTooFewNewcomersCostsNothingAndTheyWaitForTheNextCall) {
  run_with_newcomers(
      2, 1, {},
      [](Communicator& comm) {
        EXPECT_THAT_CALL([&] { comm.grow(2, {.timeout = 1500ms}); },
                         throws_saying<TimeoutError>("after 1500 ms, 1 of 2 newcomers had come"));
        expect_to_work(comm, 2);
        comm = comm.grow(1);
        expect_to_work(comm, 3);
      },
      [](const Options& own) {
        Communicator comm = Communicator::join(own);
        expect_to_work(comm, 3);
      });
}

// A newcomer that speaks for itself up to its ticket, and then does `next`.
void take_a_ticket(Store& store, const std::function<void()>& next) {
  const Participant self{.config = "transport=auto, ordered=false, rails=auto, " +
                                   Tuning().describe() + " and no secret or certificate"};
  Applicant applicant(store, self, Deadline::after(1min));
  ASSERT_TRUE(applicant.await_ticket());
  next();
}

TEST(Growing, ReplacesANewcomerThatLeavesOrHangsWithItsTicket) {
  for (const bool hangs : {false, true}) {
    MemoryStore store;
    std::latch has_ticket(1);
    std::latch is_over(1);
    run_threads(5, [&](int index) {
      const Options options{
          .rank = index, .size = 2, .timeout = index < 2 && hangs ? 2s : 60s, .interfaces = "lo"};
      if (index == 4) {
        return take_a_ticket(store, [&] {
          has_ticket.count_down();
          if (hangs) is_over.wait();
        });
      }
      if (index == 3) has_ticket.wait();
      Communicator comm = index < 2 ? Communicator(store, options).grow(store, 2, {.timeout = 1min})
                                    : Communicator::join(store, options);
      expect_to_work(comm, 4);
      if (index == 0) is_over.count_down();
    });
  }
}

// Kills itself a while after it has read an invitation.
class FatalStore final : public Store {
 public:
  FatalStore(const TemporaryDirectory& directory, std::chrono::microseconds delay)
      : store_(open_file_store({directory.path()})), delay_(delay) {}

  void set(const std::string& key, const std::string& value) override { store_->set(key, value); }
  bool wait(const std::string& key, std::chrono::milliseconds timeout) override {
    return store_->wait(key, timeout);
  }
  std::string get(const std::string& key) override {
    std::thread([delay = delay_] {
      std::this_thread::sleep_for(delay);
      ::raise(SIGKILL);
    }).detach();
    return store_->get(key);
  }

 private:
  std::unique_ptr<Store> store_;
  std::chrono::microseconds delay_;
};

// A newcomer that dies once the members have agreed is a rank that has died, and is shrunk away.
TEST(Growing, LosesNoMemberWheneverANewcomerDies) {
  for (auto delay = 0us; delay < 30ms; delay = 2 * delay + 300us) {
    const TemporaryDirectory directory;
    ChildProcess doomed([&] {
      FatalStore store(directory, delay);
      const Communicator comm = Communicator::join(store, {.interfaces = "lo"});
      while (true) ::pause();
    });
    std::latch has_died(1);
    run_threads(4, [&](int rank) {
      const Options options = place(rank, 3, directory);
      if (rank == 3) {
        EXPECT_FALSE(doomed.succeeds());
        has_died.count_down();
        Communicator comm = Communicator::join(options);
        comm.barrier();
        return expect_to_work(comm, 4);
      }
      Communicator comm = Communicator(options).grow(1);
      has_died.wait();
      try {
        comm.barrier();
      } catch (const PeerError& error) {
        EXPECT_EQ(error.rank(), 3) << error.what();
        comm = comm.shrink().grow(1);
        comm.barrier();
      }
      EXPECT_EQ(comm.rank(), rank) << delay.count() << " us";
      expect_to_work(comm, 4);
    });
  }
}

// Whichever group the survivors are left with, it is the same for all of them.
TEST(Growing, NeverSplitsTheMembersWheneverOneOfThemDies) {
  int run = 0;
  for (auto delay = 0us; delay < 60ms; delay = 2 * delay + 400us) {
    const TemporaryDirectory directory;
    const int victim = run++ % 3;
    ChildProcess doomed([&] {
      Communicator comm(place(victim, 4, directory));
      FatalStore(directory, delay).get("key");
      comm = comm.grow(1);
      while (true) ::pause();
    });
    run_threads(5, [&](int rank) {
      if (rank == victim) return;
      const Options options = place(rank, 4, directory);
      Communicator comm = rank < 4 ? Communicator(options) : Communicator::join(options);
      for (bool is_done = false; !is_done;) {
        try {
          if (comm.parent_ranks().empty() || comm.size() == 3) comm = comm.grow(1);
          comm.barrier();
          is_done = true;
        } catch (const PeerError&) {
          comm = comm.shrink();
        }
      }
      expect_to_work(comm, 4);
    });
  }
}

TEST(Growing, TimesOutSoonAfterTheCommunicatorsTimeoutIfAMemberHangs) {
  struct HangingStore final : Store {
    void set(const std::string& /*key*/, const std::string& /*value*/) override { is_over.wait(); }
    std::string get(const std::string& /*key*/) override { return ""; }
    bool wait(const std::string& /*key*/, std::chrono::milliseconds /*timeout*/) override {
      return false;
    }

    std::latch is_over{1};
  } store;
  const TemporaryDirectory directory;
  run_threads(2, [&](int rank) {
    Communicator comm(place(rank, 2, directory, {.timeout = 1s}));
    const Deadline deadline = Deadline::after(30s);
    EXPECT_THROW(comm.grow(store, 1), TimeoutError);
    EXPECT_FALSE(deadline.has_passed());
    if (rank == 1) store.is_over.count_down();
  });
}

TEST(Growing, ReportsAMemberThatDiesOrHangsWhileTheOthersWait) {
  for (const bool dies : {true, false}) {
    KillableGroup group(2, {1}, {.timeout = 2s},
                        [](Communicator& comm) { comm.grow(1, {.timeout = 1h}); });
    group.run([&](Communicator& comm) {
      const std::jthread fault([&] {
        std::this_thread::sleep_for(300ms);
        dies ? group.kill(1) : group.stop(1);
      });
      const auto grow = [&] { comm.grow(1, {.timeout = 1h}); };
      if (dies) {
        EXPECT_THAT_CALL(grow, blames_rank(1, "has died"));
      } else {
        EXPECT_THAT_CALL(grow, finds_late({1}, "does not answer"));
      }
    });
  }
}

TEST(Growing, EndsAtAnAbortThoughANewcomerHangs) {
  MemoryStore store;
  Communicator comm(store, {.rank = 0, .size = 1, .interfaces = "lo"});
  std::latch is_over(1);
  const std::jthread newcomer([&] {
    take_a_ticket(store, [&] {
      comm.abort("enough");
      is_over.wait();
    });
  });
  const auto start = RealClock::now();
  EXPECT_THAT_CALL([&] { comm.grow(store, 1); }, throws_saying<AbortError>("enough"));
  EXPECT_LT(RealClock::now() - start, timers::kStepOfGrowing / 2);
  is_over.count_down();
}

TEST(Growing, LeavesTheOldGroupAbleToShrink) {
  run_with_newcomers(
      3, 1, {},
      [](Communicator& comm) {
        const Communicator part = comm.split(0);
        Communicator larger = comm.grow(1);
        if (larger.rank() == 2) {
          const Communicator dropped = std::move(comm);
        } else {
          EXPECT_EQ(comm.shrink().size(), 2);
        }
        larger.barrier();
      },
      [](const Options& own) { Communicator::join(own).barrier(); });
}

TEST(Growing, TurnsAwayANewcomerThatDoesNotFitAndSaysWhy) {
  const auto expect_refusal = [](const Options& group, const Options& odd, const auto& refusal) {
    const TemporaryDirectory directory;
    run_threads(2, [&](int rank) {
      const Options fitting = place(0, 1, directory, group);
      if (rank == 1) {
        EXPECT_THAT_CALL([&] { Communicator::join(place(0, 1, directory, odd)); }, refusal);
      }
      Communicator comm = rank == 0 ? Communicator(fitting).grow(1) : Communicator::join(fitting);
      expect_to_work(comm, 2);
    });
  };
  expect_refusal({}, {.ordered = true},
                 throws_saying<MismatchError>("the group has", "ordered=false", "ordered=true"));
  expect_refusal({.job = "ours"}, {.timeout = 500ms},
                 throws_saying<TimeoutError>("the job \"ours\"", "GLOO_ROCM_JOB"));
  if (!GLOO_ROCM_HAS_TLS) return;
  expect_refusal({.secret = "open sesame"}, {.secret = "open barley"},
                 throws_saying<MismatchError>("different secrets"));
}

TEST(Growing, RefusesBadArgumentsAndKeepsTheGroup) {
  run_ranks(2, {}, [](Communicator& comm) {
    EXPECT_THAT_CALL([&] { comm.grow(0); }, throws_saying("must be positive, not 0"));
    EXPECT_THAT_CALL([&] { comm.grow(INT_MAX); }, throws_saying("more than the 16384"));
    EXPECT_THAT_CALL([&] { comm.grow(1, {.timeout = 0ms}); }, throws_saying("must be positive"));
    EXPECT_THAT_CALL([&] { comm.grow(1, {.store = "ftp://x"}); },
                     throws_saying("GrowOptions::store"));
    EXPECT_THAT_CALL([&] { comm.grow(1 + comm.rank()); },
                     throws_saying<MismatchError>("between 1 and 2 newcomers"));
    EXPECT_THAT_CALL([&] { comm.grow(1, {.store = "file:///proc/none"}); },
                     throws_saying<Error>("/proc/none"));
    expect_to_work(comm, 2);
  });
  MemoryStore store;
  Communicator alone(store, {.rank = 0, .size = 1});
  EXPECT_THAT_CALL([&] { alone.grow(1); }, throws_saying("Pass a Store"));
}

// Its waits read no clock of the library's.
class SleepingStore final : public Store {
 public:
  void set(const std::string& /*key*/, const std::string& /*value*/) override {}
  std::string get(const std::string& /*key*/) override { return ""; }
  bool wait(const std::string& /*key*/, std::chrono::milliseconds timeout) override {
    std::this_thread::sleep_for(timeout);
    waited += timeout;
    return false;
  }

  std::chrono::milliseconds waited{0};
};

TEST(Joining, CountsTheTimeInTheCallersStore) {
  SleepingStore store;
  EXPECT_THROW(Communicator::join(store, {.timeout = 2s}), TimeoutError);
  EXPECT_LT(store.waited, 5s);
}

TEST(Joining, TimesOutIfNoGroupGrows) {
  const TemporaryDirectory directory;
  const ReservedPort port;
  for (const std::string& url : {"file://" + directory.path(), "tcp://" + port.endpoint().text()}) {
    EXPECT_THAT_CALL([&] { Communicator::join({.store = url, .timeout = 200ms}); },
                     throws_saying<TimeoutError>("join failed", "no group has called grow"));
  }
}

}  // namespace
}  // namespace gloo_rocm
