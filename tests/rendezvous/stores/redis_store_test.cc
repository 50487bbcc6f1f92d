// Against a real redis-server, which each test starts on loopback.
#include "rendezvous/stores/redis_store.h"
#include "tests/fixtures/throws.h"
#include "tests/rendezvous/stores/store_fixtures.h"

namespace gloo_rocm {
namespace {

using namespace std::chrono_literals;
using std::chrono::milliseconds;

class RedisStore : public testing::Test {
 protected:
  void SetUp() override {
    if (!shell("command -v redis-server >/dev/null"))
      GTEST_SKIP() << "redis-server is not installed";
  }

  /// Kills the server if it is running, and starts one.
  void serve(const std::string& options = "") {
    server_.reset();
    server_ =
        start_program(concat("redis-server --bind 127.0.0.1 --port ", port_.endpoint().port(),
                             " --dir '", directory_.path(), "' --save '' --logfile log ", options));
  }

  /// Talks to the server past the store.
  RedisReply tell(std::initializer_list<std::string_view> command) const {
    for (const Deadline deadline = ample();; sleep_for(1ms, deadline)) {
      try {
        return call_redis({connect_to(port_.endpoint(), deadline).get(), deadline}, command);
      } catch (const ConnectionError&) {
        if (deadline.has_passed()) throw;
      }
    }
  }

  std::string url(const std::string& login = "", const std::string& prefix = "job") const {
    return concat("redis://", login, port_.endpoint().text(), "/", prefix);
  }

  static std::unique_ptr<Store> open(const std::string& url, milliseconds timeout = kAmple) {
    return open_store(parse_store_url("STORE", url), 1, timeout);
  }

  /// The message of what a set throws, which must not be a timeout.
  static std::string refusal(const std::string& url) {
    try {
      open(url, 10s)->set("key", "value");
    } catch (const TimeoutError& error) {
      ADD_FAILURE() << error.what();
    } catch (const Error& error) {
      EXPECT_THAT(error.what(), testing::Not(testing::HasSubstr("secret")));
      return error.what();
    }
    return "accepted";
  }

  TemporaryDirectory directory_;
  ReservedPort port_;
  std::unique_ptr<ChildProcess> server_;
};

TEST_F(RedisStore, Conforms) {
  serve();
  expect_conformance(parse_store_url("STORE", url()));
}

TEST_F(RedisStore, KeysHaveThePrefixAndOutlastTheStartByAMinute) {
  serve();
  open(url("", "my%20job/1"), 1h)->set("key", "value");
  EXPECT_EQ(tell({"GET", "my job/1/key"}).text, "value");
  EXPECT_NEAR(static_cast<double>(tell({"TTL", "my job/1/key"}).integer), 3650, 11);
  open(url("", ""), milliseconds::max())->set("key", "value");
  EXPECT_GT(tell({"TTL", "key"}).integer, 200LL * 365 * 24 * 3600);
}

TEST_F(RedisStore, LogsInWithAPasswordOrAsAUserWithFewRights) {
  serve("--requirepass 'secret/@%' --user me:1 on '>secret 2' '~job/*' +get +set +del +exists");
  open(url(":secret%2F%40%25@"))->set("key", "value");
  const auto user = open(url("me%3A1:secret%202@"));
  EXPECT_TRUE(user->wait("key", kAmple));
  EXPECT_EQ(user->get("key"), "value");
  user->set("key", "other");
  user->remove("key");
  EXPECT_THAT(refusal(url()), testing::ContainsRegex("NOAUTH.*user:password@"));
  EXPECT_THAT(refusal(url("me%3A1:secret@")), testing::HasSubstr("WRONGPASS"));
  EXPECT_THAT(refusal(url("me%3A1:secret%202@", "other")), testing::HasSubstr("NOPERM"));
}

TEST_F(RedisStore, AServerThatQuotesThePasswordIsNotQuoted) {
  serve("--rename-command AUTH ''");
  EXPECT_THAT(refusal(url(":secret@")), testing::HasSubstr("unknown command"));
}

TEST_F(RedisStore, TheServersOwnWordsComeThroughAtOnce) {
  serve("--maxmemory 1");
  EXPECT_THAT(refusal(url()), testing::HasSubstr("refused SET: OOM command not allowed"));
  const ReservedPort primary;
  serve(concat("--replicaof 127.0.0.1 ", primary.endpoint().port()));
  EXPECT_THAT(refusal(url()), testing::HasSubstr("READONLY"));
}

TEST_F(RedisStore, AClusterIsRefusedByName) {
  const ReservedPort bus;
  serve(concat("--cluster-enabled yes --cluster-port ", bus.endpoint().port()));
  EXPECT_THAT(refusal(url()), testing::ContainsRegex("Redis Cluster.*CLUSTERDOWN"));
  ASSERT_FALSE(tell({"CLUSTER", "ADDSLOTSRANGE", "0", "16383"}).is_error);
  EXPECT_THAT(refusal(url()), testing::ContainsRegex("Redis Cluster.*CROSSSLOT"));
}

TEST_F(RedisStore, AServerThatStartsLateIsWaitedFor) {
  const auto store = open(url());
  EXPECT_FALSE(store->wait("key", 1ms));
  auto writing = in_background([&] { store->set("key", "value"); });
  EXPECT_EQ(writing.wait_for(20ms), std::future_status::timeout);
  serve();
  writing.get();
  EXPECT_EQ(tell({"GET", "job/key"}).text, "value");
}

TEST_F(RedisStore, AServerThatIsLoadingIsWaitedFor) {
  serve("--rdbcompression no");
  for (int i = 0; i < 40; ++i) tell({"SET", concat("job/", i), std::string(2000, 'x')});
  ASSERT_EQ(tell({"SAVE"}).text, "OK");
  serve("--key-load-delay 20000 --loading-process-events-interval-bytes 1024");
  ASSERT_TRUE(tell({"GET", "job/0"}).is("LOADING"));
  EXPECT_THAT_CALL([&] { open(url(), 1ms)->wait("0", 1ms); },
                   throws_saying<TimeoutError>("LOADING"));
  EXPECT_TRUE(open(url())->wait("0", kAmple));
}

TEST_F(RedisStore, ARestartedServerGetsBackTheKeysThatItLost) {
  serve("--requirepass secret");
  const auto writer = open(url("secret@")), reader = open(url("secret@"));
  writer->set("key", "value");
  writer->set("removed", "value");
  writer->remove("removed");
  EXPECT_TRUE(reader->wait("key", kAmple));
  serve("--requirepass secret");
  reader->set("go", "");
  EXPECT_FALSE(reader->wait("key", 0ms));
  EXPECT_TRUE(writer->wait("go", kAmple));
  EXPECT_EQ(reader->get("key"), "value");
  EXPECT_FALSE(reader->wait("removed", 0ms));
}

TEST_F(RedisStore, AServerThatDiesIsNamedAtTheDeadlineAndRaisesNoSignal) {
  serve();
  tell({"PING"});
  const auto store = open(url("", ""), 300ms);
  store->set("key", "value");
  server_.reset();
  const auto explains =
      throws_saying<TimeoutError>(port_.endpoint().text() + ": Connection refused");
  EXPECT_THAT_CALL([&] { store->set("key", std::string(8 << 20, 'x')); }, explains);
  EXPECT_THAT_CALL([&] { store->wait("key", 1ms); }, explains);
}

TEST_F(RedisStore, WhatIsSilentOrNotRedisIsNamedByTheDeadline) {
  const auto wait = [&] { open(url(), 10ms)->wait("key", kAmple); };
  for (const char* words : {"HTTP/1.1 400 Bad Request\r\n\r\n", "*2000000000\r\n", "$x\r\n"}) {
    const auto other = fake_server(port_.endpoint(), words);
    EXPECT_THAT_CALL(wait, throws_saying<TimeoutError>("not a Redis server")) << words;
  }
  const Descriptor silent = listen_on(port_.endpoint());
  const auto start = RealClock::now();
  EXPECT_THAT_CALL(wait, throws_saying<TimeoutError>("no answer"));
  EXPECT_LT(RealClock::now() - start, 3s);
}

TEST_F(RedisStore, AKilledJobRestartsWhicheverRankComesFirst) {
  serve();
  expect_clean_restarts(
      [&](int rank) { return Communicator(place(rank, 3, directory_, {.store = url()})); },
      [&] { return tell({"DBSIZE"}).integer == 0; });
}

}  // namespace
}  // namespace gloo_rocm
