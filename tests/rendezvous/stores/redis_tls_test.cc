// rediss://, against a real redis-server.
#include "tests/fixtures/scoped_environment.h"
#include "tests/rendezvous/stores/redis_server.h"
#include "tests/transport/identity.h"

namespace gloo_rocm {
namespace {

using namespace std::chrono_literals;
using testing::HasSubstr;

class RedisOverTls : public WithRedisServer {
 protected:
  void SetUp() override {
    WithRedisServer::SetUp();
    if (IsSkipped()) return;
    if (shell("redis-server --port 0 --tls-port x 2>&1 | grep -q 'Bad directive'"))
      GTEST_SKIP() << "redis-server was built without TLS";
  }

  std::string save(const std::string& text) {
    std::string path = concat(directory_.path(), "/", ++saved_, ".pem");
    std::ofstream(path) << text;
    return path;
  }

  void serve_as(const Identity& server, const std::string& options = "--tls-auth-clients no") {
    serve(concat("--tls-port ", tls_port_.endpoint().port(), " --tls-cert-file '",
                 save(server.certificate()), "' --tls-key-file '", save(server.key()),
                 "' --tls-ca-cert-file '", ca_file_, "' ", options));
  }

  std::string bare_url(const std::string& host = "127.0.0.1") const {
    return concat("rediss://", host, ":", tls_port_.endpoint().port(), "/job");
  }

  std::string tls_url(const std::string& host = "127.0.0.1") const {
    return concat(bare_url(host), "?cacert=", ca_file_);
  }

  int saved_ = 0;
  ReservedPort tls_port_;
  const Identity ca_{"our CA", {.is_ca = true}};
  const Identity redis_{"redis", {.issuer = &ca_, .hosts = "DNS:localhost,IP:127.0.0.1"}};
  const std::string ca_file_ = save(ca_.certificate());
};

TEST_F(RedisOverTls, Conforms) {
  serve_as(redis_);
  expect_conformance(parse_store_url("STORE", tls_url()));
}

TEST_F(RedisOverTls, StartsAGroupWithALoginAndTls12) {
  serve_as(redis_, "--tls-auth-clients no --tls-protocols TLSv1.2 --requirepass secret");
  run_threads(3, [&](int rank) {
    expect_ranks_to_add_up(
        Communicator(place(rank, 3, directory_, {.store = tls_url(":secret@localhost")})));
  });
}

TEST_F(RedisOverTls, TrustsTheSystemsCasUnlessTheUrlNamesOthers) {
  serve_as(redis_);
  EXPECT_THAT(refusal(bare_url()), testing::ContainsRegex("not valid for 127.0.0.1.*cacert="));
  const ScopedEnvironment system({{"SSL_CERT_FILE", ca_file_}});
  EXPECT_EQ(refusal(bare_url()), "accepted");
  const Identity other("other CA", {.is_ca = true});
  EXPECT_THAT(refusal(bare_url() + "?cacert=" + save(other.certificate())), HasSubstr("not valid"));
}

TEST_F(RedisOverTls, RefusesACertificateThatIsForAnotherHostOrHasExpired) {
  serve_as(Identity("redis", {.issuer = &ca_, .hosts = "DNS:cache,IP:192.0.2.1"}));
  EXPECT_THAT(refusal(tls_url(":secret@127.0.0.1")), HasSubstr("IP address mismatch"));
  EXPECT_THAT(refusal(tls_url("localhost")), HasSubstr("hostname mismatch"));
  serve_as(Identity("redis",
                    {.issuer = &ca_, .first_day = -2, .last_day = -1, .hosts = "IP:127.0.0.1"}));
  EXPECT_THAT(refusal(tls_url()), HasSubstr("has expired"));
}

TEST_F(RedisOverTls, ShowsItsOwnCertificateToAServerThatAsksForOne) {
  const Identity client("client", {.issuer = &ca_});
  const Identity stranger("stranger", {});
  for (const char* protocol : {"TLSv1.2", "TLSv1.3"}) {
    serve_as(redis_, concat("--tls-protocols ", protocol));
    EXPECT_THAT(refusal(tls_url()), testing::ContainsRegex("refuses this client.*&cert="));
    EXPECT_THAT(refusal(tls_url() + "&cert=" + save(stranger.certificate() + stranger.key())),
                HasSubstr("refuses this client"));
    EXPECT_EQ(refusal(concat(tls_url(), "&cert=", save(client.certificate()),
                             "&key=", save(client.key()))),
              "accepted");
  }
}

TEST_F(RedisOverTls, AFileThatCannotBeUsedIsNamed) {
  EXPECT_THAT_CALL([&] { open(bare_url() + "?cacert=/missing"); },
                   throws_saying("the store's cacert=/missing cannot be read"));
}

TEST_F(RedisOverTls, TheWrongKindOfPortIsPointedOut) {
  serve_as(redis_);
  tell({"PING"});
  EXPECT_THAT_CALL([&] { open("rediss://" + port_.endpoint().text(), 1ms)->wait("key", 1ms); },
                   throws_saying<TimeoutError>("with TLS"));
  EXPECT_THAT_CALL([&] { open("redis://" + tls_port_.endpoint().text(), 1ms)->wait("key", 1ms); },
                   throws_saying<TimeoutError>("use rediss://"));
}

TEST_F(RedisOverTls, AServerThatIsFullOrRestartsIsWaitedForAndRaisesNoSignal) {
  serve_as(redis_, "--tls-auth-clients no --maxclients 1");
  auto other_client = open(tls_url());
  other_client->set("key", "value");
  const auto store = open(tls_url());
  auto waiting = in_background([&] { return store->wait("key", kAmple); });
  EXPECT_EQ(waiting.wait_for(100ms), std::future_status::timeout);
  other_client.reset();
  EXPECT_TRUE(waiting.get());
  serve_as(redis_);
  const std::string large(8 << 20, 'x');
  store->set("key", large);
  EXPECT_TRUE(store->get("key") == large);
}

}  // namespace
}  // namespace gloo_rocm
