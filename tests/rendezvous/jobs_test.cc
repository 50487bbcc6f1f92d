// Two jobs that come to one store, and two users who come to one port.

#include <filesystem>
#include <fstream>

#include "rendezvous/rendezvous.h"
#include "support/socket.h"
#include "tests/control/blocking.h"
#include "tests/fixtures/scoped_environment.h"
#include "tests/fixtures/throws.h"
#include "tests/rendezvous/stores/store_fixtures.h"

namespace gloo_rocm {
namespace {

using namespace std::chrono_literals;

class TwoJobs : public testing::Test {
 protected:
  // Each rank adds the length of its job's name, so a mixed group would get another sum.
  void run(int rank, const std::string& job, const StoreUrl& store,
           std::chrono::milliseconds timeout = kAmple) const {
    Communicator comm(
        place(rank, 2, directory_, {.store = describe(store), .timeout = timeout, .job = job}));
    std::size_t total = job.size();
    comm.allreduce({&total, 1});
    EXPECT_EQ(total, 2 * job.size());
  }

  std::future<void> start(int rank, const std::string& job, const StoreUrl& store) const {
    return in_background([this, rank, job, store] { run(rank, job, store); });
  }

  static void await_rank_0(const std::string& job, const StoreUrl& url) {
    const auto store = open_store(url, 1, kAmple, {.job = JobId(job)});
    const Participant reader{.rank = 1, .job = JobId(job)};
    const auto rendezvous = meet_in_store(*store, reader, "", Rendezvous::Users::any_job);
    const Deadline deadline = ample();
    while (!UniqueId::is_for(reader, rendezvous->fetch(kAmple))) {
      ASSERT_FALSE(deadline.has_passed());
    }
  }

  ScopedEnvironment environment_;
  TemporaryDirectory directory_;
  ReservedPort port_;
  const StoreUrl files_ = FileStoreUrl{directory_.path()};
};

TEST_F(TwoJobs, ARankOfAnotherIsToldWhyAndTheJobGoesOn) {
  for (const StoreUrl& store : {files_, StoreUrl(port_.url())}) {
    std::future<void> rank_0 = start(0, "new", store);
    await_rank_0("new", store);
    const auto began = RealClock::now();
    auto nameless = start(1, "", store);
    EXPECT_THAT_CALL([&] { run(1, "older", store); },
                     throws_saying<MismatchError>("another job", "\"new\"", "\"older\""));
    EXPECT_THAT_CALL([&] { nameless.get(); },
                     throws_saying<MismatchError>("\"new\"", "without a name"));
    EXPECT_LT(RealClock::now() - began, 20s);
    run(1, "new", store);
    rank_0.get();
  }
}

TEST_F(TwoJobs, Rank0MentionsWhomItTurnedAwayIfItsOwnRankNeverComes) {
  auto other = start(1, "older", files_);
  EXPECT_THAT_CALL(
      [&] { run(0, "new", files_, 1s); },
      throws_saying<TimeoutError>("rank 1 did not arrive", "turned away", "\"older\""));
  EXPECT_THROW(other.get(), MismatchError);
}

TEST_F(TwoJobs, TheFirstKeepsThePort) {
  std::future<void> rank_0 = start(0, "first", port_.url());
  await_rank_0("first", port_.url());
  EXPECT_THAT_CALL([&] { run(0, "second", port_.url()); },
                   throws_saying<MismatchError>("\"first\"", "\"second\""));
  run(1, "first", port_.url());
  rank_0.get();
}

TEST_F(TwoJobs, BothStartInOneDirectoryAndLeaveItEmpty) {
  for (const std::string first_to_finish : {"first", "second"}) {
    std::future<void> first = start(0, "first", files_);
    await_rank_0("first", files_);
    std::future<void> second = start(0, "second", files_);
    await_rank_0("second", files_);
    run(1, first_to_finish, files_);
    run(1, first_to_finish == "first" ? "second" : "first", files_);
    first.get();
    second.get();
    EXPECT_TRUE(std::filesystem::is_empty(directory_.path()));
  }
}

TEST_F(TwoJobs, TheirRanksWaitSideBySideUnderOneNumber) {
  std::future<void> other = in_background([&] { run(1, "older", files_, 1700ms); });
  EXPECT_THAT_CALL([&] { run(1, "new", files_, 1700ms); },
                   throws_saying<TimeoutError>("rank 0 has not arrived", "\"new\""));
  EXPECT_THROW(other.get(), TimeoutError);
}

TEST_F(TwoJobs, AKilledJobTurnsNobodyAway) {
  ChildProcess killed([&] { run(0, "older", files_); });
  await_rank_0("older", files_);
  killed.kill();
  EXPECT_THAT_CALL([&] { run(1, "new", files_, 50ms); },
                   throws_saying<TimeoutError>("leads nowhere"));
  std::future<void> rank_1 = start(1, "new", files_);
  run(0, "new", files_);
  rank_1.get();
}

TEST_F(TwoJobs, WithoutNamesASecondRank0FailsBothBeforeEitherTakesARank) {
  for (const StoreUrl& store : {files_, StoreUrl(port_.url())}) {
    std::future<void> first = start(0, "", store);
    await_rank_0("", store);
    const auto names_both = throws_saying<MismatchError>("one number", "GLOO_ROCM_JOB");
    // This is less time than the duplicate check takes to begin.
    EXPECT_THAT_CALL([&] { run(0, "", store, 400ms); }, names_both);
    EXPECT_THAT_CALL([&] { first.get(); }, names_both);
  }
}

TEST_F(TwoJobs, WithoutNamesASurplusRankInTheHandshakeFailsTheStart) {
  std::future<void> rank_0 = start(0, "", files_);
  await_rank_0("", files_);
  const UniqueId id = UniqueId::decode(open_store(files_, 1, kAmple)->get(kUniqueIdKey));
  const JoinRequest surplus{{1, 2, id.root, "another config"}};
  Connection connection =
      send_hello(id.root.endpoints.front(), Token(id.token), surplus.to_hello());
  await_message(connection);
  EXPECT_THROW(run(1, "", files_), MismatchError);
  EXPECT_THROW(rank_0.get(), MismatchError);
}

// The duplicate check cannot run while nobody serves the store, and the first rank to connect
// completes the group.
TEST_F(TwoJobs, ARankThatHasWaitedLongIsNotTakenBeforeItsDuplicateCanCome) {
  const StoreUrl store = port_.url();
  for (const std::string job : {"", "every attempt"}) {
    std::future<void> left_over = start(1, job, store);
    std::this_thread::sleep_for(1s);  // The times of arrival are what is tested.
    std::future<void> rank_0 = start(0, job, store);
    // By now the waiting rank has connected again.
    std::this_thread::sleep_for(250ms);
    const auto names_both = throws_saying<MismatchError>("two ranks have one number");
    EXPECT_THAT_CALL([&] { run(1, job, store, 2s); }, names_both);
    EXPECT_THAT_CALL([&] { rank_0.get(); }, names_both);
    EXPECT_THAT_CALL([&] { left_over.get(); }, names_both);
  }
}

TEST_F(TwoJobs, ARank0ThatHasWaitedLongTakesNobodyBeforeItsDuplicateCanCome) {
  for (const StoreUrl& store : {files_, StoreUrl(port_.url())}) {
    std::future<void> left_over = start(0, "", store);
    await_rank_0("", store);
    std::this_thread::sleep_for(1s);  // The times of arrival are what is tested.
    std::future<void> rank_1 = in_background([&] { run(1, "", store, 2s); });
    std::this_thread::sleep_for(50ms);
    const auto names_both = throws_saying<MismatchError>("two ranks have one number");
    EXPECT_THAT_CALL([&] { run(0, "", store, 2s); }, names_both);
    EXPECT_THAT_CALL([&] { left_over.get(); }, names_both);
    EXPECT_THROW(rank_1.get(), Error);
  }
}

TEST_F(TwoJobs, TheirRanksDoNotMeetThroughARank0WithoutAName) {
  const auto join = [this](int rank) {
    Communicator(place(rank, 3, directory_, {.store = describe(files_)}));
  };
  const auto expect_refusal = [&](int rank) {
    EXPECT_THAT_CALL([&] { join(rank); }, throws_saying<MismatchError>("Flux f1", "Flux f2"));
  };
  const auto in_flux_job = [&](int rank) {
    const ScopedEnvironment launcher({{"FLUX_TASK_RANK", concat(rank)},
                                      {"FLUX_JOB_SIZE", "3"},
                                      {"FLUX_JOB_ID", concat("f", rank)}});
    expect_refusal(rank);
  };
  ChildProcess rank_1([&] { in_flux_job(1); });
  ChildProcess rank_2([&] { in_flux_job(2); });
  expect_refusal(0);
  EXPECT_TRUE(rank_1.succeeds());
  EXPECT_TRUE(rank_2.succeeds());
}

TEST_F(TwoJobs, TheTokenWithoutTheKeyOpensNoRanksPort) {
  on_own_host([&] {
    const ScopedEnvironment home({{"XDG_CONFIG_HOME", directory_.path()}});
    // To the library this is a host's name, and no loopback address.
    const StoreUrl store = TcpStoreUrl{"127.1", 29500};
    auto rank_0 = in_background(
        [&] { return Communicator(place(0, 2, directory_, {.store = describe(store)})); });
    const auto insider = open_store(store, 1, kAmple, {find_default_key("", std::nullopt)});
    ASSERT_TRUE(insider->wait(kUniqueIdKey, kAmple));
    const UniqueId id = UniqueId::decode(insider->get(kUniqueIdKey));
    const auto expect_refusal = [&](const Hello& hello) {
      run_connector({id.root.endpoints, Token(id.token), hello}, [](Connector& connector) {
        EXPECT_FALSE(connector.accepted_route());
        EXPECT_TRUE(connector.was_dropped());
      });
    };
    expect_refusal(JoinRequest{{1, 2, id.root}}.to_hello());
    const Communicator rank_1(place(1, 2, directory_, {.store = describe(store)}));
    expect_refusal({Purpose::link, 1, 0, "", "\1"});
    EXPECT_EQ(rank_0.get().size(), 2);
  });
}

TEST(JobKeys, ARankOutsideTheMpirunOfRank0IsToldToNameTheJob) {
  EXPECT_THAT(describe_other_key("tcp://node1:29500", KeySource::launcher, {KeySource::file}),
              testing::HasSubstr("GLOO_ROCM_JOB"));
}

TEST(JobIds, APresumedOneMatchesAllButAnotherName) {
  EXPECT_TRUE(JobId::presumed("a").matches(JobId()));
  EXPECT_TRUE(JobId().matches(JobId::presumed("a")));
  EXPECT_TRUE(JobId::presumed("a").matches(JobId("a")));
  EXPECT_FALSE(JobId::presumed("a").matches(JobId::presumed("b")));
  EXPECT_FALSE(JobId("a").matches(JobId()));
  EXPECT_FALSE(JobId().matches(JobId("a")));
}

TEST_F(TwoJobs, NamesOfAnyLengthAreToldApartByTheirLastLetter) {
  for (const std::size_t length : {JobId::kLongestName - 1, std::size_t{100'000}}) {
    const std::string stem(length, 'x');
    std::future<void> rank_0 = start(0, stem + "a", port_.url());
    EXPECT_THROW(run(1, stem + "b", port_.url()), MismatchError);
    run(1, stem + "a", port_.url());
    rank_0.get();
  }
}

class LoopbackJob : public TwoJobs {
 protected:
  void SetUp() override {
    if (!can_tell_socket_owners(port_.endpoint())) GTEST_SKIP() << "this kernel has no sock_diag";
  }
};

TEST_F(LoopbackJob, NeedsNoHome) {
  const ScopedEnvironment homeless({{"HOME", "/dev/null"}, {"XDG_CONFIG_HOME", ""}});
  std::future<void> rank_0 = start(0, "", port_.url());
  run(1, "", port_.url());
  rank_0.get();
}

TEST_F(LoopbackJob, TakesTheKeyFileWhereOtherUsersLookLikeItsOwn) {
  uid_t overflow_id = 0;
  ASSERT_TRUE(std::ifstream("/proc/sys/kernel/overflowuid") >> overflow_id);
  const auto become = [outside = ::geteuid()](uid_t inside) {
    return ::unshare(CLONE_NEWUSER) == 0 && std::ofstream("/proc/self/uid_map")
                                                << concat(inside, " ", outside, " 1") << std::flush;
  };
  if (!ChildProcess([&] { ::_exit(become(overflow_id) ? 0 : 1); }).succeeds())
    GTEST_SKIP() << "needs the right to make user namespaces";
  const ScopedEnvironment home({{"XDG_CONFIG_HOME", directory_.path()}});
  const auto has_key_as = [&](uid_t user, KeySource source) {
    return ChildProcess([&] {
             ASSERT_TRUE(become(user));
             EXPECT_EQ(find_default_key("", port_.endpoint()).source, source);
           })
        .succeeds();
  };
  EXPECT_TRUE(has_key_as(overflow_id, KeySource::file));
  EXPECT_TRUE(has_key_as(overflow_id - 1, KeySource::same_user));
}

TEST_F(LoopbackJob, AdmitsNoOtherUserAndBelievesNone) {
  constexpr uid_t kOtherUser = 4321;
  if (!ChildProcess([] { ::_exit(::setuid(kOtherUser)); }).succeeds() || ::getuid() == kOtherUser)
    GTEST_SKIP() << "needs the right to become another user";
  ChildProcess rank_0([&] { run(0, "", port_.url()); });
  await_rank_0("", port_.url());
  EXPECT_TRUE(ChildProcess([&] {
                ASSERT_EQ(::setuid(kOtherUser), 0);
                EXPECT_THAT_CALL([&] { run(1, "", port_.url()); },
                                 throws_saying<MismatchError>("different users"));
                // A client that makes no check of its own is refused too.
                EXPECT_THROW(open_store(port_.url(), 1, kAmple)->wait(kUniqueIdKey, kAmple),
                             MismatchError);
              }).succeeds());
  run(1, "", port_.url());
  EXPECT_TRUE(rank_0.succeeds());

  const ChildProcess trusting([&] {
    ASSERT_EQ(::setuid(kOtherUser), 0);
    Communicator(
        place(0, 2, directory_, {.store = describe(StoreUrl(port_.url())), .trust_network = true}));
  });
  EXPECT_THAT_CALL([&] { run(1, "", port_.url()); },
                   throws_saying<MismatchError>("different keys"));
}

}  // namespace
}  // namespace gloo_rocm
