#include "tests/fixtures/throws.h"
#include "tests/rendezvous/stores/redis_server.h"

namespace gloo_rocm {
namespace {

using namespace std::chrono_literals;
using std::chrono::milliseconds;

using RedisStore = WithRedisServer;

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

TEST_F(RedisStore, ThatAProgramOpensKeepsItsKeysAndDoesNotWaitForItsServer) {
  const auto is_unreachable = throws_saying<Error>("cannot reach the store", "refused");
  EXPECT_THAT_CALL([&] { open_store(url()); }, is_unreachable);
  serve();
  tell({"PING"});
  const std::unique_ptr<Store> store = open_store(url());
  store->set("key", "value");
  EXPECT_TRUE(store->wait("key", 0ms));
  EXPECT_FALSE(store->wait("other", 5ms));
  EXPECT_EQ(store->get("key"), "value");
  EXPECT_EQ(tell({"TTL", "job/key"}).integer, -1);
  server_.reset();
  EXPECT_THAT_CALL([&] { store->get("key"); }, is_unreachable);
  EXPECT_THAT_CALL([&] { store->set("key", ""); }, is_unreachable);
  EXPECT_THAT_CALL([&] { store->wait("key", 1h); }, is_unreachable);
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

TEST_F(RedisStore, AServerThatIsAtMaxclientsIsWaitedFor) {
  serve("--maxclients 1 --requirepass secret");
  auto other_client = open(url("secret@"));
  other_client->set("key", "value");
  EXPECT_THAT_CALL([&] { open(url("secret@"), 1ms)->wait("key", 1ms); },
                   throws_saying<TimeoutError>("max number of clients reached"));
  auto waiting = in_background([&] { return open(url("secret@"))->wait("key", kAmple); });
  EXPECT_EQ(waiting.wait_for(100ms), std::future_status::timeout);
  other_client.reset();
  EXPECT_TRUE(waiting.get());
}

TEST_F(RedisStore, RedissNeedsOpenssl) {
  if (GLOO_ROCM_HAS_TLS) GTEST_SKIP() << "OpenSSL is built in";
  EXPECT_THAT_CALL([] { open("rediss://localhost"); }, throws_saying("USE_TCP_OPENSSL_LINK"));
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
