#include <fcntl.h>
#include <sys/resource.h>

#include <deque>
#include <filesystem>
#include <future>
#include <latch>
#include <numeric>

#include "rendezvous/bootstrap.h"
#include "rendezvous/stores/store_url.h"
#include "tests/control/blocking.h"
#include "tests/fixtures/child_process.h"
#include "tests/fixtures/eventually.h"
#include "tests/fixtures/ranks.h"
#include "tests/fixtures/throws.h"

namespace gloo_rocm {
namespace {

using namespace std::chrono_literals;
using std::chrono::milliseconds;
using testing::Each;

// Rank r passes for process 1000 + r.
struct TestRank {
  TestRank(int rank, int size)
      : self{rank, size, {"node", "node", 1000 + rank, server.endpoints, {}, ""}} {}

  PeerTable bootstrap(Store& store, const std::function<void()>& on_leaving = {},
                      milliseconds timeout = 1min) {
    const auto rendezvous =
        meet_in_store(store, self, "", Rendezvous::Users::this_program, on_leaving);
    EventLoop::Lock lock = server.loop->lock();
    return (self.rank == 0 ? bootstrap_root : bootstrap_peer)(lock, *server.listener, self,
                                                              *rendezvous, timeout);
  }

  TestListener server;
  Participant self;
};

void expect_everyone(const PeerTable& table, int size) {
  std::vector<int> expected(size);
  std::iota(expected.begin(), expected.end(), 1000);
  std::vector<int> pids;
  for (const PeerInfo& peer : table.peers) pids.push_back(peer.pid);
  EXPECT_EQ(pids, expected);
}

// Leaves this process `count` descriptors besides those that it has.
void allow_descriptors(int count) {
  int limit = 0;
  for (; count > 0; ++limit) count -= ::fcntl(limit, F_GETFD) < 0 ? 1 : 0;
  const rlimit limits{static_cast<rlim_t>(limit), static_cast<rlim_t>(limit)};
  ASSERT_EQ(::setrlimit(RLIMIT_NOFILE, &limits), 0);
}

// Rank 0 comes last, so that all others are at its listener at once.
void assemble_processes(const StoreUrl& url, int size) {
  std::deque<ChildProcess> ranks;
  for (int rank = size - 1; rank >= 0; --rank) {
    ranks.emplace_back([&] {
      allow_descriptors(40);
      std::unique_ptr<Store> store = open_store(url, rank, 1min);
      expect_everyone(TestRank(rank, size).bootstrap(*store, [&] { store.reset(); }), size);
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

TEST(LargeGroup, NoRanksUseOfTheStoreGrowsWithItEvenIfAllHaveRunTheDuplicateCheck) {
  constexpr int kSize = 100;
  const auto duplicate_check_key = [](int rank) { return concat("gloo_rocm.claim.", rank); };
  MemoryStore shared;
  run_threads(kSize, [&](int rank) {
    for (int other = 1; rank == 0 && other < kSize; ++other) {
      ASSERT_TRUE(shared.wait(duplicate_check_key(other), 1min));
    }
    CountingStore store(shared);
    const auto start = RealClock::now();
    expect_everyone(TestRank(rank, kSize).bootstrap(store), kSize);
    // A rank that waits looks at its name in the store and at the unique ID twice a second.
    EXPECT_LE(store.calls, 4 + 4 * ((RealClock::now() - start) / 500ms)) << "rank " << rank;
    EXPECT_LE(store.largest_value, 160U);
  });
  for (int rank = 0; rank < kSize; ++rank)
    EXPECT_FALSE(shared.wait(duplicate_check_key(rank), 0ms));
}

// Ranks arrive in order, so rank 17 is redirected to rank 1. Each rank either runs the real
// bootstrap on a thread, or is faked by the test.
class Redirecting : public testing::Test {
 protected:
  static constexpr int kSize = 19;

  Redirecting() {
    for (int rank = 0; rank < kSize; ++rank) ranks_.emplace_back(rank, kSize);
  }

  void start(int rank, milliseconds timeout = 1min) {
    std::latch& is_in = arrivals_.emplace_back(1);
    outcomes_.push_back(std::async(std::launch::async, [this, rank, timeout, &is_in] {
      try {
        const auto on_leaving = [&is_in] { is_in.count_down(); };
        expect_everyone(ranks_[rank].bootstrap(store_, on_leaving, timeout), kSize);
        return std::string("assembled");
      } catch (const RemoteError& failure) {
        return std::string(failure.what());
      }
    }));
    if (rank != 0) return is_in.wait();
    ASSERT_TRUE(store_.wait(kUniqueIdKey, 1min));
    token_ = Token(UniqueId::decode(store_.get(kUniqueIdKey)).token);
  }

  void start_all(int first, int last) {
    for (int rank = first; rank <= last; ++rank) start(rank);
  }

  Connector::Target target(int from, int to, Purpose purpose = Purpose::join) const {
    Hello hello = JoinRequest::of(ranks_[from].self).to_hello();
    hello.purpose = purpose;
    hello.to = to;
    return {ranks_[to].server.endpoints, token_, hello};
  }

  Connection connect_as(int rank) const { return connect(target(rank, 0)); }

  // Returns the connection to rank 0.
  Connection play_until_redirected(int rank) const {
    Connection connection = connect_as(rank);
    WireReader answer = await_message(connection);
    EXPECT_EQ(answer.get<Answer>(), Answer::redirect);
    EXPECT_EQ(Redirect::read(answer).rank, 1);
    return connection;
  }

  // Returns the connection to rank 1.
  Connection move_to_rank_1(int rank, Connection& to_rank_0) const {
    Connection connection = connect(target(rank, 1));
    to_rank_0.send(Report{Report::Kind::moved, rank}.encode());
    EXPECT_TRUE(is_closed_soon(to_rank_0.socket()));
    return connection;
  }

  TestListener& serve(int rank, Listener::Admission admission = Listener::Admission::accept) {
    ranks_[rank].server.serve(token_, rank, admission);
    return ranks_[rank].server;
  }

  // Fakes the ranks that come after the failure, so that rank 0 need not wait for them.
  void expect_all_to_fail_with(const std::string& cause, const std::vector<int>& latecomers) {
    outcomes_.at(1).wait();
    for (const int rank : latecomers) {
      Connection connection = connect_as(rank);
      WireReader answer = await_message(connection);
      ASSERT_EQ(answer.get<Answer>(), Answer::error);
      EXPECT_THAT(read_error(answer).what(), testing::StartsWith(cause));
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
  std::deque<TestRank> ranks_;
  std::deque<std::latch> arrivals_;
  std::vector<std::future<std::string>> outcomes_;
};

TEST_F(Redirecting, ARankThatDiesAtItsParentIsNamedToAll) {
  start_all(0, 16);
  Connection to_rank_0 = play_until_redirected(17);
  move_to_rank_1(17, to_rank_0);
  expect_all_to_fail_with("rank 17 (node, pid 1017) died while the group was assembling", {18});
}

TEST_F(Redirecting, ARankThatDiesOnItsWayIsNamedToAll) {
  start_all(0, 17);
  play_until_redirected(18);
  expect_all_to_fail_with("rank 18 (node, pid 1018) died while the group was assembling", {});
}

TEST_F(Redirecting, AParentThatDiesIsNamedToAllAndToItsOwnChildren) {
  start(0);
  {
    const Connection to_rank_0 = connect_as(1);
    start_all(2, 17);
    EXPECT_EQ(serve(1).next().hello.from, 17);
  }
  expect_all_to_fail_with("rank 1 (node, pid 1001) died while the group was assembling", {18});
}

TEST_F(Redirecting, ARedirectedRankThatTimesOutFirstLearnsWhoIsMissing) {
  start_all(0, 16);
  start(17, 500ms);
  expect_all_to_fail_with("rank 18 did not arrive within the timeout of rank 17", {});
}

TEST_F(Redirecting, ARankThatStopsOnItsWayIsTheOneThatIsMissing) {
  start_all(0, 16);
  const Connection stopped = play_until_redirected(17);
  start(18, 500ms);
  expect_all_to_fail_with("rank 17 did not arrive within the timeout of rank 18", {});
}

TEST_F(Redirecting, AMismatchReachesRedirectedRanks) {
  start_all(0, 17);
  ranks_[18].self.config = "another config";
  start(18);
  EXPECT_THAT(outcomes(), Each(testing::HasSubstr("rank 18 (node, pid 1018) has another config")));
}

TEST_F(Redirecting, ThePeerTableWaitsForARankThatIsSlowOnItsWay) {
  start_all(0, 16);
  Connection to_rank_0 = play_until_redirected(17);
  start(18);
  Connection to_rank_1 = move_to_rank_1(17, to_rank_0);
  WireReader answer = await_message(to_rank_1);
  ASSERT_EQ(answer.get<Answer>(), Answer::peer_table);
  expect_everyone({token_, read_peer_table(answer, kSize)}, kSize);
  EXPECT_THAT(outcomes(), Each("assembled"));
}

TEST_F(Redirecting, ARankThatItsParentDoesNotAcceptWaitsAtRank0) {
  start(0);
  const Connection to_rank_0 = connect_as(1);
  start_all(2, 17);
  // Rank 17 is rejected, and rank 18 gets no answer.
  TestListener& parent = serve(1, Listener::Admission::reject);
  ASSERT_TRUE(eventually([&] { return parent.screened() == std::vector{17}; }));
  serve(1, Listener::Admission::defer);
  start(18, 2s);
  EXPECT_THAT(outcomes(), Each("assembled"));
}

TEST_F(Redirecting, ARankThatNeverConfirmsDelaysNobody) {
  start(0);
  Connection mute = send_hello(ranks_[0].server.endpoints[0], token_, {Purpose::join, 1, 0});
  await_message(mute);
  start_all(1, 18);
  EXPECT_THAT(outcomes(), Each("assembled"));
}

TEST_F(Redirecting, ARecordingOfAJoinRequestIsNoSecondRank) {
  start(0);
  serve(1, Listener::Admission::reject);
  const Connector::Target original = target(1, 0);
  const Connection to_rank_0 = connect(original);
  Connection replay = send_hello(original.routes[0], token_, original.hello);
  await_message(replay);
  start_all(2, 18);
  EXPECT_THAT(outcomes(), Each("assembled"));
}

TEST_F(Redirecting, WhoeverComesForAnotherPurposeIsKeptForLater) {
  start_all(0, 16);
  for (const int rank : {0, 1}) connect(target(5, rank, Purpose::notice));
  start_all(17, 18);
  EXPECT_THAT(outcomes(), Each("assembled"));
  for (const int rank : {0, 1}) EXPECT_EQ(serve(rank).next().hello.purpose, Purpose::notice);
}

TEST(Bootstrap, RunningOutOfDescriptorsNamesTheLimit) {
  const TemporaryDirectory directory;
  const auto store = open_store(FileStoreUrl{directory.path()}, 0, 1min);
  ChildProcess confined([&] {
    allow_descriptors(8);  // The marker, the loop, the listener with its spares, and the store.
    EXPECT_THAT_CALL([&] { TestRank(0, 9).bootstrap(*store); }, throws_saying<Error>("ulimit -n"));
  });
  run_threads(8, [&](int index) {
    EXPECT_THAT_CALL([&] { TestRank(index + 1, 9).bootstrap(*store); },
                     throws_saying<RemoteError>("rank 0 (node, pid 1000) failed", "ulimit -n"));
  });
  EXPECT_TRUE(confined.succeeds());
}

TEST(Bootstrap, AnErrorFromAParentNeverPassesForTheReadersOwnFinding) {
  const auto read_from = [](int sender) {
    WireReader reader(encode_error(RemoteError::peer(2, "rank 2 has died"), sender));
    EXPECT_EQ(reader.get<Answer>(), Answer::error);
    return read_error(reader);
  };
  EXPECT_TRUE(read_from(0).is_forwarded());
  EXPECT_THROW(read_from(-1), ConnectionError);
}

}  // namespace
}  // namespace gloo_rocm
