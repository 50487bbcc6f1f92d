#include <fcntl.h>
#include <sys/resource.h>

#include <deque>
#include <filesystem>
#include <future>
#include <latch>
#include <numeric>

#include "rendezvous/application.h"
#include "rendezvous/invitation.h"
#include "rendezvous/stores/store_url.h"
#include "rendezvous/visit.h"
#include "tests/fixtures/child_process.h"
#include "tests/fixtures/ranks.h"
#include "tests/fixtures/throws.h"
#include "tests/rendezvous/welcome.h"
#include "tests/transport/connection.h"

namespace gloo_rocm {
namespace {

using namespace std::chrono_literals;
using std::chrono::milliseconds;
using testing::Each;

// Rank r passes for process 1000 + r.
struct Entrant {
  Entrant(int rank, int size)
      : doorway({{Endpoint::parse("127.0.0.1", 0).value()}, {}, {}}, rank, size),
        self{rank, size, {"node", "node", 1000 + rank, doorway.endpoints(), {}, "", false}, ""} {}

  Roster assemble(const MeetingPlace& place, milliseconds timeout = 1min) {
    return self.rank == 0 ? receive_applicants(self, place, doorway, timeout)
                          : apply_to_rank_0(self, place, doorway, timeout);
  }

  Doorway doorway;
  Applicant self;
};

void expect_everyone(const Roster& roster, int size) {
  std::vector<int> expected(size);
  std::iota(expected.begin(), expected.end(), 1000);
  std::vector<int> pids;
  for (const Member& member : roster.members) pids.push_back(member.pid);
  EXPECT_EQ(pids, expected);
}

// Leaves this process `count` descriptors besides those that it has.
void allow_descriptors(int count) {
  int limit = 0;
  for (; count > 0; ++limit) count -= ::fcntl(limit, F_GETFD) < 0 ? 1 : 0;
  const rlimit limits{static_cast<rlim_t>(limit), static_cast<rlim_t>(limit)};
  ASSERT_EQ(::setrlimit(RLIMIT_NOFILE, &limits), 0);
}

// Rank 0 comes last, so that all others are at its door at once.
void assemble_processes(const StoreUrl& url, int size) {
  std::deque<ChildProcess> ranks;
  for (int rank = size - 1; rank >= 0; --rank) {
    ranks.emplace_back([&] {
      allow_descriptors(40);
      std::unique_ptr<Store> store = open_store(url, rank, 1min);
      expect_everyone(Entrant(rank, size).assemble({*store, "", [&] { store.reset(); }}), size);
    });
  }
  for (ChildProcess& rank : ranks) EXPECT_TRUE(rank.succeeds());
}

TEST(LargeGroup, ThreeLevelsAssembleInADirectoryWith40DescriptorsEach) {
  const TemporaryDirectory directory;
  assemble_processes(FileStoreUrl{directory.path()}, 290);
  EXPECT_TRUE(std::filesystem::is_empty(directory.path()));
}

TEST(LargeGroup, Rank0ServesTheStoreWithinThose40) {
  // Bound but not listening, the port is not handed to any of the ranks' own sockets.
  const Descriptor holder(::socket(AF_INET, SOCK_STREAM, 0));
  const Endpoint any = Endpoint::parse("127.0.0.1", 0).value();
  const int yes = 1;
  ASSERT_EQ(::setsockopt(holder.get(), SOL_SOCKET, SO_REUSEADDR, &yes, sizeof yes), 0);
  ASSERT_EQ(::bind(holder.get(), any.address(), any.length()), 0);
  assemble_processes(TcpStoreUrl{"127.0.0.1", Endpoint::of_socket(holder.get()).port()}, 100);
}

struct CountingStore : Store {
  explicit CountingStore(Store& shared) : store(shared) {}

  void set(const std::string& key, const std::string& value) override {
    ++calls;
    store.set(key, value);
    largest_value = std::max(largest_value, value.size());
  }
  std::string get(const std::string& key) override {
    ++calls;
    return store.get(key);
  }
  bool wait(const std::string& key, milliseconds timeout) override {
    ++calls;
    return store.wait(key, timeout);
  }
  void remove(const std::string& key) override {
    ++calls;
    store.remove(key);
  }

  Store& store;
  int calls = 0;
  std::size_t largest_value = 0;
};

TEST(LargeGroup, NoRanksUseOfTheStoreGrowsWithItEvenIfAllHavePostedClaims) {
  constexpr int kSize = 100;
  const auto claim = [](int rank) { return concat("gloo_rocm.claim.", rank); };
  MemoryStore shared;
  run_threads(kSize, [&](int rank) {
    for (int other = 1; rank == 0 && other < kSize; ++other) {
      ASSERT_TRUE(shared.wait(claim(other), 1min));
    }
    CountingStore store(shared);
    const auto start = Clock::now();
    expect_everyone(Entrant(rank, kSize).assemble({store, "", {}}), kSize);
    // A rank that waits looks at its claim and at the invitation twice a second.
    EXPECT_LE(store.calls, 4 + 4 * ((Clock::now() - start) / 500ms)) << "rank " << rank;
    EXPECT_LE(store.largest_value, 160U);
  });
  for (int rank = 0; rank < kSize; ++rank) EXPECT_FALSE(shared.wait(claim(rank), 0ms));
}

// Ranks arrive in order, so rank 17 is referred to rank 1. Each is either the real thing, in a
// thread, or is played by the test.
class Referring : public testing::Test {
 protected:
  static constexpr int kSize = 19;

  Referring() {
    for (int rank = 0; rank < kSize; ++rank) entrants_.emplace_back(rank, kSize);
  }

  void start(int rank, milliseconds timeout = 1min) {
    std::latch& is_in = arrivals_.emplace_back(1);
    outcomes_.push_back(std::async(std::launch::async, [this, rank, timeout, &is_in] {
      try {
        const MeetingPlace place{store_, "", [&is_in] { is_in.count_down(); }};
        expect_everyone(entrants_[rank].assemble(place, timeout), kSize);
        return std::string("assembled");
      } catch (const Failure& failure) {
        return std::string(failure.what());
      }
    }));
    if (rank != 0) return is_in.wait();
    ASSERT_TRUE(store_.wait(kInvitationKey, 1min));
    token_ = Token(Invitation::decode(store_.get(kInvitationKey)).token);
  }

  void start_all(int first, int last) {
    for (int rank = first; rank <= last; ++rank) start(rank);
  }

  Visit visit(int from, int to, Purpose purpose = Purpose::join) const {
    return {entrants_[to].doorway.endpoints(),
            {token_, purpose, from, to, Application::of(entrants_[from].self).encode()}};
  }

  Descriptor play(int rank) const { return visit(rank, 0).finish(in_a_minute()); }

  // Returns the connection to rank 0.
  Descriptor play_until_referred(int rank) const {
    Descriptor socket = play(rank);
    WireReader answer = receive_message(socket.get(), 4096, in_a_minute());
    EXPECT_EQ(answer.get<Answer>(), Answer::referral);
    EXPECT_EQ(Referral::read(answer).rank, 1);
    return socket;
  }

  // Returns the connection to rank 1.
  Descriptor move_to_rank_1(int rank, const Descriptor& to_rank_0) const {
    Descriptor socket = visit(rank, 1).finish(in_a_minute());
    send_message(to_rank_0.get(), Seal().close(Report{Report::Kind::moved, rank}.encode()),
                 in_a_minute());
    wait_until_ready(to_rank_0.get(), POLLRDHUP, in_a_minute());
    return socket;
  }

  Visitor next_at(int rank) {
    while (true) {
      std::vector<pollfd> events;
      entrants_[rank].doorway.watch(events);
      if (!wait_for(events, in_a_minute())) throw Error("nobody came");
      if (auto visitor = entrants_[rank].doorway.next(token_)) return std::move(*visitor);
    }
  }

  // Plays ranks that come after the failure, so that rank 0 need not wait for them.
  void expect_all_to_fail_with(const std::string& cause, const std::vector<int>& latecomers) {
    outcomes_.at(1).wait();
    for (const int rank : latecomers) {
      WireReader answer = receive_message(play(rank).get(), 4096, in_a_minute());
      ASSERT_EQ(answer.get<Answer>(), Answer::refusal);
      EXPECT_THAT(read_refusal(answer).what(), testing::StartsWith(cause));
    }
    EXPECT_THAT(outcomes(), Each(testing::StartsWith(cause)));
  }

  std::vector<std::string> outcomes() {
    std::vector<std::string> all;
    for (std::future<std::string>& outcome : outcomes_) all.push_back(outcome.get());
    return all;
  }

  MemoryStore store_;
  Token token_;
  std::deque<Entrant> entrants_;
  std::deque<std::latch> arrivals_;
  std::vector<std::future<std::string>> outcomes_;
};

TEST_F(Referring, ARankThatDiesAtItsParentIsNamedToAll) {
  start_all(0, 16);
  move_to_rank_1(17, play_until_referred(17));
  expect_all_to_fail_with("rank 17 (node, pid 1017) died while the group was assembling", {18});
}

TEST_F(Referring, ARankThatDiesOnItsWayIsNamedToAll) {
  start_all(0, 17);
  play_until_referred(18);
  expect_all_to_fail_with("rank 18 (node, pid 1018) died while the group was assembling", {});
}

TEST_F(Referring, AParentThatDiesIsNamedToAllAndToItsOwnGuests) {
  start(0);
  {
    const Descriptor to_rank_0 = play(1);
    start_all(2, 17);
    ASSERT_TRUE(welcome(next_at(1), in_a_minute()));
  }
  expect_all_to_fail_with("rank 1 (node, pid 1001) died while the group was assembling", {18});
}

TEST_F(Referring, AReferredRankThatTiresFirstLearnsWhoIsMissing) {
  start_all(0, 16);
  start(17, 500ms);
  expect_all_to_fail_with("rank 18 did not arrive within the timeout of rank 17", {});
}

TEST_F(Referring, ARankThatStopsOnItsWayIsTheOneThatIsMissing) {
  start_all(0, 16);
  const Descriptor stopped = play_until_referred(17);
  start(18, 500ms);
  expect_all_to_fail_with("rank 17 did not arrive within the timeout of rank 18", {});
}

TEST_F(Referring, AMismatchReachesReferredRanks) {
  start_all(0, 17);
  entrants_[18].self.terms = "other terms";
  start(18);
  EXPECT_THAT(outcomes(), Each(testing::HasSubstr("rank 18 (node, pid 1018) has other terms")));
}

TEST_F(Referring, TheRosterWaitsForARankThatIsSlowOnItsWay) {
  start_all(0, 16);
  const Descriptor to_rank_0 = play_until_referred(17);
  start(18);
  const Descriptor to_rank_1 = move_to_rank_1(17, to_rank_0);
  WireReader answer = receive_message(to_rank_1.get(), 1 << 20, in_a_minute());
  ASSERT_EQ(answer.get<Answer>(), Answer::roster);
  expect_everyone({token_, read_roster(answer, kSize)}, kSize);
  EXPECT_THAT(outcomes(), Each("assembled"));
}

TEST_F(Referring, ARankThatItsParentDoesNotLetInWaitsAtRank0) {
  start(0);
  const Descriptor to_rank_0 = play(1);
  start_all(2, 17);
  EXPECT_EQ(next_at(1).greeting.from, 17);  // It is turned away, and rank 18 gets no answer.
  start(18, 2s);
  EXPECT_THAT(outcomes(), Each("assembled"));
}

TEST_F(Referring, AnApplicantThatNeverConfirmsDelaysNobody) {
  start(0);
  const Descriptor mute = connect_to(entrants_[0].doorway.endpoints()[0], in_a_minute());
  send_message(mute.get(), Greeting{token_, Purpose::join, 1, 0, ""}.encode(), in_a_minute());
  receive_message(mute.get(), 0, in_a_minute());
  start_all(1, 18);
  EXPECT_THAT(outcomes(), Each("assembled"));
}

TEST_F(Referring, ARecordingOfAnApplicationIsNoSecondRank) {
  start(0);
  const Greeting greeting{token_, Purpose::join, 1, 0, Application::of(entrants_[1].self).encode()};
  const auto apply = [&] {
    return Visit(entrants_[0].doorway.endpoints(), greeting).finish(in_a_minute());
  };
  const Descriptor to_rank_0 = apply();
  wait_until_ready(apply().get(), POLLRDHUP, in_a_minute());
  start_all(2, 18);
  for (int referred = 0; referred < 2; ++referred) EXPECT_GE(next_at(1).greeting.from, 17);
  EXPECT_THAT(outcomes(), Each("assembled"));
}

TEST_F(Referring, WhoeverComesForAnotherPurposeIsKeptForLater) {
  start_all(0, 16);
  for (const int rank : {0, 1}) visit(5, rank, Purpose::notice).finish(in_a_minute());
  start_all(17, 18);
  EXPECT_THAT(outcomes(), Each("assembled"));
  for (const int rank : {0, 1}) EXPECT_EQ(next_at(rank).greeting.purpose, Purpose::notice);
}

TEST(Assembling, RunningOutOfDescriptorsNamesTheLimit) {
  const TemporaryDirectory directory;
  const auto store = open_store(FileStoreUrl{directory.path()}, 0, 1min);
  ChildProcess confined([&] {
    allow_descriptors(5);
    EXPECT_THAT([&] { Entrant(0, 9).assemble({*store, "", {}}); },
                throws_saying<Error>("ulimit -n"));
  });
  run_threads(8, [&](int index) {
    EXPECT_THAT([&] { Entrant(index + 1, 9).assemble({*store, "", {}}); },
                throws_saying<Failure>("rank 0 (node, pid 1000) failed", "ulimit -n"));
  });
  EXPECT_TRUE(confined.succeeds());
}

}  // namespace
}  // namespace gloo_rocm
