#include <sys/resource.h>

#include <algorithm>
#include <array>
#include <condition_variable>
#include <filesystem>
#include <fstream>
#include <latch>
#include <map>
#include <mutex>

#include "rendezvous/rendezvous.h"
#include "rendezvous/stores/store_url.h"
#include "support/text.h"
#include "support/thread.h"
#include "tests/control/blocking.h"
#include "tests/fixtures/child_process.h"
#include "tests/fixtures/ranks.h"
#include "tests/fixtures/reserved_port.h"
#include "tests/fixtures/scoped_environment.h"
#include "tests/fixtures/throws.h"

namespace gloo_rocm {
namespace {

using namespace std::chrono_literals;

void expect_to_work(Communicator comm) {
  int total = comm.rank() + 1;
  comm.allreduce({&total, 1});
  EXPECT_EQ(total, comm.size() * (comm.size() + 1) / 2);
}

// A framework's store: only the three calls that are required.
class OwnStore : public Store {
 public:
  void set(const std::string& key, const std::string& value) override {
    const std::lock_guard lock(mutex_);
    values_[key] = value;
    changed_.notify_all();
  }
  std::string get(const std::string& key) override {
    const std::lock_guard lock(mutex_);
    return values_.at(key);
  }
  bool wait(const std::string& key, std::chrono::milliseconds timeout) override {
    std::unique_lock lock(mutex_);
    return changed_.wait_for(lock, timeout, [&] { return values_.contains(key); });
  }

 private:
  std::mutex mutex_;
  std::condition_variable changed_;
  std::map<std::string, std::string> values_;
};

// One rank's end of a broadcast between threads. It gives up once some rank has.
class OwnBroadcast : public UniqueIdBroadcast {
 public:
  explicit OwnBroadcast(Store& shared) : shared_(shared) {}

  void publish(const std::string& bytes, std::chrono::milliseconds /*timeout*/) override {
    shared_.set("id", bytes);
  }
  std::string fetch(std::chrono::milliseconds timeout) override {
    return shared_.wait("id", timeout) ? shared_.get("id") : throw Error("no id came");
  }
  void abandon(const std::string& cause, std::chrono::milliseconds /*timeout*/) noexcept override {
    shared_.set("cause", cause);
  }
  void poll() override {
    if (shared_.wait("cause", 1ms)) throw Error("a rank has given up: " + shared_.get("cause"));
  }

 private:
  Store& shared_;
};

class Start : public testing::Test {
 protected:
  ScopedEnvironment environment_;
  TemporaryDirectory directory_;
};

class EveryTransport : public PerTransport {};
GLOO_ROCM_FOR_EACH_TRANSPORT(EveryTransport);

TEST_F(Start, ProcessesMeetThroughTorchrunsVariables) {
  const ReservedPort reserved;
  const std::string port = concat(reserved.number());
  const auto run_rank = [&port](const char* rank) {
    const ScopedEnvironment variables({{"RANK", rank},
                                       {"WORLD_SIZE", "2"},
                                       {"MASTER_ADDR", "localhost"},
                                       {"MASTER_PORT", port},
                                       {"GLOO_SOCKET_IFNAME", ""}});
    expect_to_work(Communicator::from_environment());
  };
  ChildProcess other([&] { run_rank("0"); });
  run_rank("1");
  EXPECT_TRUE(other.succeeds());
}

TEST_F(Start, OneRankNeedsNoStore) {
  expect_to_work(Communicator({.rank = 0, .size = 1}));
}

TEST_F(Start, GroupsFollowEachOtherInOneStoreAndLeaveItEmpty) {
  const ReservedPort port;
  for (const std::string& url :
       {"file://" + directory_.path(), "tcp://" + port.endpoint().text()}) {
    run_threads(3, [&](int rank) {
      for (int group = 0; group < 5; ++group)
        expect_to_work(Communicator(place(rank, 3, directory_, {.store = url})));
    });
  }
  EXPECT_TRUE(std::filesystem::is_empty(directory_.path()));
}

TEST_F(Start, ABroadcastServesInPlaceOfAStore) {
  MemoryStore shared;
  run_threads(3, [&](int rank) {
    OwnBroadcast broadcast(shared);
    expect_to_work(Communicator(broadcast, {.rank = rank, .size = 3}));
  });
}

TEST_F(Start, ARankThatFailsBeforeTheBroadcastCanEndTheOthersWait) {
  MemoryStore shared;
  const Descriptor taken = listen_on_loopback();
  const std::string port = concat(Endpoint::of_socket(taken.get()).port());
  run_threads(3, [&](int rank) {
    OwnBroadcast broadcast(shared);
    const Options options{.rank = rank, .size = 3, .ports = rank == 2 ? port : ""};
    try {
      const Communicator comm(broadcast, options);
      ADD_FAILURE() << "rank " << rank << " has started";
    } catch (const Error& error) {
      EXPECT_THAT(error.what(), testing::HasSubstr("no port from " + port));
    }
  });
}

TEST_F(Start, ARankThatGivesUpJustAsItJoinsTellsTheOthersWhy) {
  // Its first poll comes before it connects. During the second, the handshake runs to its end.
  struct GivingUp : OwnBroadcast {
    using OwnBroadcast::OwnBroadcast;
    void poll() override {
      if (++polls != 2) return;
      const std::shared_ptr<EventLoop> loop = per_process<EventLoop>();
      EventLoop::Lock lock = loop->lock();
      for (int turn = 0; turn < 50; ++turn) loop->sync(lock);
      throw Error("the launcher has gone");
    }
    int polls = 0;
  };
  MemoryStore shared;
  std::latch has_given_up(1);
  run_threads(3, [&](int rank) {
    OwnBroadcast usual(shared);
    GivingUp giving_up(shared);
    if (rank == 2) has_given_up.wait();
    const Options options{.rank = rank, .size = 3, .timeout = 20s};
    EXPECT_THAT_CALL([&] { Communicator(rank == 1 ? giving_up : usual, options); },
                     throws_saying<Error>("the launcher has gone"));
    if (rank == 1) has_given_up.count_down();
  });
}

TEST_F(Start, AFrameworksStoreServesEvenIfItCannotForget) {
  OwnStore store;
  run_threads(3, [&](int rank) {
    for (int group = 0; group < 3; ++group)
      expect_to_work(Communicator(store, place(rank, 3, directory_)));
  });
}

TEST_F(Start, AStoresOwnExceptionBecomesAnError) {
  struct BrokenStore : OwnStore {
    void set(const std::string& /*key*/, const std::string& /*value*/) override {
      throw std::logic_error("disk full");
    }
  } store;
  EXPECT_THAT_CALL([&] { Communicator(store, place(0, 2, directory_)); },
                   throws_saying<Error>("rank 0 of 2", "disk full"));
}

TEST_F(Start, AKilledJobsUniqueIdDoesNotStopTheNext) {
  ChildProcess killed([&] { Communicator(place(0, 2, directory_)); });
  const auto is_published = [](const auto& file) {
    return !file.path().filename().string().starts_with(".");
  };
  while (std::none_of(std::filesystem::directory_iterator(directory_.path()), {}, is_published)) {
    std::this_thread::yield();
  }
  killed.kill();
  EXPECT_THAT_CALL([&] { Communicator(place(1, 2, directory_, {.timeout = 50ms})); },
                   throws_saying<TimeoutError>("rank 0 (", "cannot be reached from rank 1 (",
                                               "127.0.0.1:", "refused"));
  run_threads(2, [&](int rank) {
    if (rank == 0) std::this_thread::sleep_for(20ms);
    expect_to_work(Communicator(place(rank, 2, directory_)));
  });
}

TEST_F(Start, AMissingRankIsNamedByWhoeverTimesOutFirst) {
  for (const int first_to_time_out : {0, 1}) {
    run_threads(2, [&](int rank) {
      const Options options =
          place(rank, 4, directory_, {.timeout = rank == first_to_time_out ? 500ms : 1min});
      EXPECT_THAT_CALL(
          [&] { Communicator{options}; },
          throws_saying<TimeoutError>("ranks 2 and 3 did not arrive", "on loopback only"));
    });
  }
}

TEST_F(Start, ARankThatGivesUpLeavesNoKeyBehind) {
  EXPECT_THROW(Communicator(place(1, 2, directory_, {.timeout = 700ms})), TimeoutError);
  EXPECT_TRUE(std::filesystem::is_empty(directory_.path()));
}

TEST_F(Start, AMissingRank0IsNamedWithTheStore) {
  EXPECT_THAT_CALL(
      [&] { Communicator(place(1, 2, directory_, {.timeout = 30ms})); },
      throws_saying<TimeoutError>("rank 0 has not arrived at file://" + directory_.path()));
}

void expect_mismatch(const std::vector<Options>& ranks, const char* words) {
  run_threads(static_cast<int>(ranks.size()), [&](int index) {
    EXPECT_THAT_CALL([&] { Communicator{ranks[index]}; }, throws_saying<MismatchError>(words));
  });
}

TEST_F(Start, RanksThatDoNotFitTogetherFailAtOnce) {
  expect_mismatch({place(0, 2, directory_), place(1, 3, directory_)}, "expects 3");
  expect_mismatch({place(0, 3, directory_), place(1, 3, directory_), place(1, 3, directory_)},
                  "two ranks have one number");
  expect_mismatch({place(0, 2, directory_), place(1, 2, directory_, {.transport = Transport::tcp})},
                  "transport=tcp");
  expect_mismatch({place(0, 2, directory_), place(1, 2, directory_, {.ordered = true})},
                  "ordered=true");
  expect_mismatch({place(0, 2, directory_), place(1, 2, directory_, {.rails = 2})}, "rails=2");
}

TEST_F(Start, RanksRunWhatTheirTuningFileSaysAndMustHaveTheSame) {
  const TemporaryDirectory files;
  const auto tuned = [&files](const char* name, const char* rule) {
    const std::string path = concat(files.path(), "/", name);
    std::ofstream(path) << "gloo_rocm tuning 1\n" << rule << "\nend\n";
    return Options{.tuning = path};
  };
  const std::array alike{tuned("a", "2 1 shm host allreduce 0 star"),
                         tuned("b", "2, 1, SHM, host, allreduce, 0, Star  # the same")};
  run_threads(2, [&](int rank) {
    Communicator comm(place(rank, 2, directory_, alike[rank]));
    int value = 1;
    comm.allreduce({&value, 1});
    EXPECT_EQ(value, 2);
    EXPECT_EQ(comm.last_algorithm(), Algorithm::star);
  });
  for (const Options& other : {Options(), tuned("c", "2 1 shm host allreduce 1 star")}) {
    expect_mismatch({place(0, 2, directory_, alike[0]), place(1, 2, directory_, other)},
                    "a tuning file with the checksum");
  }
}

TEST_F(Start, TwoRanksWithOneNumberFindOutEvenIfRank0CannotTellThem) {
  for (const int rank : {0, 1}) {
    expect_mismatch({place(rank, 2, directory_), place(rank, 2, directory_)},
                    "two ranks have one number");
  }
  EXPECT_TRUE(std::filesystem::is_empty(directory_.path()));
  const ReservedPort port;
  const Options server = place(0, 2, directory_, {.store = "tcp://" + port.endpoint().text()});
  expect_mismatch({server, server}, "two ranks have one number");
}

TEST_F(Start, AUniqueIdToAHostThatHasGoneSilentIsDroppedForANewOne) {
  OwnStore store;
  const Descriptor mute = listen_on(Endpoint::parse("127.0.0.1", 0).value());
  const PeerInfo gone{"gone", "gone", 1, {Endpoint::of_socket(mute.get())}, {}, "", false};
  store.set(kUniqueIdKey, UniqueId{"old", gone}.sign(HmacKey()));
  run_threads(2, [&](int rank) {
    // Rank 0 comes once rank 1 has waited at the old port for long enough to run the duplicate
    // check.
    if (rank == 0) {
      ASSERT_TRUE(store.wait("gloo_rocm.claim.1", 1min));
    }
    expect_to_work(Communicator(store, place(rank, 2, directory_)));
  });
}

TEST_F(Start, ARankThatComesAfterAMismatchIsToldOfIt) {
  std::latch has_failed(1);
  run_threads(3, [&](int rank) {
    if (rank == 2) has_failed.wait();
    EXPECT_THAT_CALL([&] { Communicator(place(rank, 3, directory_, {.ordered = rank == 1})); },
                     throws_saying<MismatchError>("rank 1 (", "ordered=true"));
    if (rank == 1) has_failed.count_down();
  });
}

TEST_F(Start, ASlowStartLeavesNoKeyBehindAndIgnoresThoseOfAKilledJob) {
  const auto files = [&] {
    return std::distance(std::filesystem::directory_iterator(directory_.path()), {});
  };
  const auto has_duplicate_check_key = [&](int rank) {
    return open_file_store({directory_.path()})->wait(concat("gloo_rocm.claim.", rank), 1min);
  };
  ChildProcess killed([&] { Communicator(place(1, 3, directory_)); });
  ASSERT_TRUE(has_duplicate_check_key(1));
  killed.kill();
  run_threads(3, [&](int rank) {
    // Long enough for rank 1 to repeat its duplicate check, and for rank 0 to begin its own.
    if (rank == 0) std::this_thread::sleep_for(1200ms);
    if (rank == 2) has_duplicate_check_key(0);
    expect_to_work(Communicator(place(rank, 3, directory_)));
  });
  EXPECT_EQ(files(), 0);
}

TEST_F(Start, RanksTakePortsFromTheirRangeAndLeaveTheStoreItsOwn) {
  const ReservedPort reserved;
  const std::uint16_t port = reserved.number();
  const Options options{.store = concat("tcp://127.0.0.1:", port), .ports = concat(port)};
  EXPECT_THAT_CALL(
      [&] { Communicator(place(1, 2, directory_, options)); },
      throws_saying<Error>(concat("no port from ", port, " to ", port), "GLOO_ROCM_PORTS"));

  OwnStore store;
  run_threads(2, [&](int rank) {
    const std::string ports = rank == 0 ? concat(port) : "";
    expect_to_work(Communicator(store, place(rank, 2, directory_, {.ports = ports})));
  });
  EXPECT_EQ(UniqueId::decode(store.get(kUniqueIdKey)).root.endpoints.front().port(), port);
}

TEST_F(Start, LibuvDoesNotAbortWhenDescriptorsRunOut) {
  if (!GLOO_ROCM_HAS_UV) GTEST_SKIP() << "libuv is not built in";
  ChildProcess confined([] {
    const auto lowest_free = static_cast<rlim_t>(Descriptor(::dup(STDERR_FILENO)).get());
    // The event loop takes three and the communicator one, so libuv is the first to run out.
    const rlimit limit{lowest_free + 5, lowest_free + 5};
    ASSERT_EQ(::setrlimit(RLIMIT_NOFILE, &limit), 0);
    EXPECT_THAT_CALL([] { Communicator({.rank = 0, .size = 1, .transport = Transport::uv}); },
                     throws_saying<Error>("libuv", "ulimit -n"));
  });
  EXPECT_TRUE(confined.succeeds());
}

TEST_P(EveryTransport, WorksInADaemonThatHasClosedItsStandardDescriptors) {
  ChildProcess daemon([] {
    for (const int descriptor : {STDIN_FILENO, STDOUT_FILENO, STDERR_FILENO}) ::close(descriptor);
    OwnStore store;
    const TemporaryDirectory unused;
    expect_to_work(Communicator(place(0, 1, unused, options())));
    run_threads(2, [&](int rank) { expect_to_work({store, place(rank, 2, unused, options())}); });
  });
  EXPECT_TRUE(daemon.succeeds());
}

TEST_F(Start, UnknownClientsAtRank0sPortDelayNobody) {
  OwnStore store;
  run_threads(2, [&](int rank) {
    std::vector<Descriptor> clients;
    if (rank == 1) {
      ASSERT_TRUE(store.wait(kUniqueIdKey, 1min));
      const Endpoint port = UniqueId::decode(store.get(kUniqueIdKey)).root.endpoints.front();
      const Deadline deadline = Deadline::after(1min);
      for (const char* junk : {"", "GET / HTTP/1.1\r\n\r\n", "\x08"}) {
        clients.push_back(connect_to(port, deadline));
        send_all(clients.back().get(), junk, deadline);
      }
      EXPECT_THROW(connect({{port}, Token("another job's"), {Purpose::join, 1, 0}}),
                   ConnectionError);
    }
    expect_to_work(Communicator(store, place(rank, 2, directory_)));
  });
}

TEST_F(Start, ARankWithoutSharedMemoryUsesSocketsBesideThoseWithIt) {
  const auto work = [&](int rank) {
    Communicator comm(place(rank, 4, directory_));
    for (const std::size_t count : {1, 1'000'003}) {
      std::vector<int> data(count, rank);
      comm.allreduce(std::span(data));
      EXPECT_EQ(data, std::vector(count, 6));
      data.assign(count, rank);
      comm.broadcast(std::span(data), 2, {.algorithm = Algorithm::direct});
      EXPECT_EQ(data, std::vector(count, 2));
    }
  };
  ChildProcess confined([&] {
    const rlimit limit{1 << 16, 1 << 16};
    ASSERT_EQ(::setrlimit(RLIMIT_FSIZE, &limit), 0);
    EXPECT_THAT_CALL([&] { Communicator(place(1, 4, directory_, {.transport = Transport::shm})); },
                     throws_saying<Error>("ulimit -f"));
    work(1);
  });
  run_threads(3, [&](int index) { work(index == 0 ? 0 : index + 1); });
  EXPECT_TRUE(confined.succeeds());
}

}  // namespace
}  // namespace gloo_rocm
