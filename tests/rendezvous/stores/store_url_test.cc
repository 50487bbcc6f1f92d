#include "rendezvous/stores/store_url.h"

#include <gmock/gmock.h>

#include "tests/fixtures/scoped_environment.h"
#include "tests/fixtures/throws.h"

namespace gloo_rocm {
namespace {

using Variables = ScopedEnvironment::Variables;

std::string store_with(Variables variables, const Options& options = {}) {
  const ScopedEnvironment environment(variables);
  return describe(resolve_store(options));
}

StoreUrl url(std::string_view text) {
  return parse_store_url("STORE", text);
}

TEST(StoreUrl, TheStoreIsTheOptionElseTheVariableElseTheMaster) {
  EXPECT_EQ(store_with({{"GLOO_ROCM_STORE", "?"}}, {.store = "file:///a"}), "file:///a");
  EXPECT_EQ(
      store_with({{"GLOO_ROCM_STORE", "file:///b"}, {"MASTER_ADDR", "node"}, {"MASTER_PORT", "1"}}),
      "file:///b");
  EXPECT_EQ(store_with({{"MASTER_ADDR", "node\r"}, {"MASTER_PORT", "29500\r"}}),
            "tcp://node:29500");
}

TEST(StoreUrl, TheMasterMayBeIpv6WithOrWithoutBrackets) {
  for (const char* address : {"fd00::1", "[fd00::1]"}) {
    EXPECT_EQ(store_with({{"MASTER_ADDR", address}, {"MASTER_PORT", "80"}}), "tcp://[fd00::1]:80");
  }
}

TEST(StoreUrl, AMissingOrBadMasterIsNamed) {
  const auto with = [](const char* address, const char* port) {
    return [=] { store_with({{"MASTER_ADDR", address}, {"MASTER_PORT", port}}); };
  };
  EXPECT_THAT_CALL(with("", ""), throws_saying("GLOO_ROCM_STORE", "MASTER_ADDR and MASTER_PORT"));
  EXPECT_THAT_CALL(with("node", ""), throws_saying("Only MASTER_ADDR"));
  EXPECT_THAT_CALL(with("node:80", "80"), throws_saying("MASTER_ADDR=node:80", "no port"));
  EXPECT_THAT_CALL(with("node", "65536"), throws_saying("MASTER_PORT=65536", "1 to 65535"));
}

TEST(StoreUrl, IsReadHoweverItIsTyped) {
  const std::pair<const char*, const char*> cases[] = {
      {" TCP://Node7:29500/\r", "tcp://node7:29500"},
      {"tcp://10.0.3.7:65535,", "tcp://10.0.3.7:65535"},
      {"tcp://[fd00::1]:1", "tcp://[fd00::1]:1"},
      {"File:///Job/a b/", "file:///Job/a b"},
      {"file://localhost/job", "file:///job"},
      {"file:///a%20b%25%c3%A9", "file:///a b%\xc3\xa9"},
      {"file:///job ;", "file:///job"},
      {"file:///", "file:///"}};
  for (const auto& [text, plain] : cases) EXPECT_EQ(describe(url(text)), plain);
}

TEST(StoreUrl, AMalformedOneIsNamedWithWhatIsAccepted) {
  for (const std::string text : {"", "/job", "node:80", "http://node:80", "file://", "file://job/a",
                                 "file:///a%2", "file:///a%", "file:///a%zz", "file:///a%00"}) {
    EXPECT_THAT_CALL([&] { url(text); }, throws_saying("STORE=" + text, "file:///directory"));
  }
  for (const std::string text :
       {"tcp://", "tcp://node", "tcp://node:", "tcp://:80", "tcp://node:0", "tcp://node:65536",
        "tcp://node:80/a", "tcp://fd00::1:80", "tcp://[::1]", "tcp://[::1:80"}) {
    EXPECT_THAT_CALL([&] { url(text); }, throws_saying("STORE=" + text, "tcp://host:port"));
  }
}

TEST(StoreUrl, AnErrorDoesNotShowAPassword) {
  EXPECT_THAT_CALL([] { url("other://me:p@ss@node"); }, throws_saying("STORE=other://***@node "));
}

TEST(StoreUrl, NoRedisErrorShowsAPassword) {
  for (const char* text :
       {"redis://me:secret@node:0", "redis://me:secret/more@node", "redis://:secret%zz@node",
        "redis://secret@", "rediss://me:secret@node?password=secret", "redis:/me:secret@node",
        "me:secret://a@node", "redis://node?password=secret",
        "redis://node/job?password=a@secret/@secret", "redis://:secret?more@node:0",
        "redis://me:secret%40node", "redis://:secret", "redis://me@node:1,password=secret"}) {
    EXPECT_THAT_CALL([&] { url(text); }, testing::ThrowsMessage<InvalidArgument>(
                                             testing::Not(testing::HasSubstr("secret"))))
        << text;
  }
}

TEST(StoreUrl, ARedisUrlIsReadHoweverItIsTyped) {
  struct Case {
    const char *text, *plain, *user;
    std::optional<std::string> password;
  };
  const Case cases[] = {
      {"redis://node", "redis://node:6379", "", std::nullopt},
      {" REDIS://Node:7000/Job/a%20b/;\r", "redis://node:7000/Job/a b", "", std::nullopt},
      {"redis://[fd00::1]/job:1", "redis://[fd00::1]:6379/job:1", "", std::nullopt},
      {"redis://:@[::1]:1", "redis://[::1]:1", "", std::nullopt},
      {"redis://:Pass@node", "redis://node:6379", "", "Pass"},
      {"redis://Pass@node", "redis://node:6379", "", "Pass"},
      {"redis://me:@node", "redis://node:6379", "me", ""},
      {"redis://M%3Ae:p@s:s%2F%25?@node/a%40b", "redis://node:6379/a@b", "M:e", "p@s:s/%?"}};
  for (const Case& one : cases) {
    const auto redis = std::get<RedisStoreUrl>(url(one.text));
    EXPECT_EQ(describe(redis), one.plain);
    EXPECT_EQ(redis.user, one.user) << one.text;
    EXPECT_EQ(redis.password, one.password) << one.text;
  }
  for (const char* text : {"redis://", "redis:///job", "redis://node:", "redis://node:65536",
                           "redis://fd00::1", "redis://node/a%", "redis://node/job@1"}) {
    EXPECT_THAT_CALL([&] { url(text); },
                     throws_saying("redis://[user:password@]host[:port][/prefix]"))
        << text;
  }
}

TEST(StoreUrl, ARedissUrlMayNameItsFiles) {
  const auto bare = std::get<RedisStoreUrl>(url("rediss://me:p?ss@node"));
  EXPECT_EQ(describe(bare), "rediss://node:6379");
  EXPECT_EQ(bare.password, "p?ss");
  EXPECT_TRUE(bare.tls.value().authorities.empty());

  const auto full =
      std::get<RedisStoreUrl>(url(" REDISS://Node:1/job/ ? CAcert = /My%40 CA & cert=own.pem&\r"));
  EXPECT_EQ(describe(full), "rediss://node:1/job");
  EXPECT_EQ(full.tls.value().authorities.at(0).path, "/My@ CA");
  EXPECT_EQ(full.tls.value().key.path, "own.pem");

  for (const char* query :
       {"cacert", "cacert=", "key=a", "cert=a&cert=b", "insecure=1", "cert=%"}) {
    EXPECT_THAT_CALL([&] { url(concat("rediss://node?", query)); },
                     throws_saying("[?cacert=FILE&cert=FILE&key=FILE]"))
        << query;
  }
  EXPECT_THAT_CALL([] { url("redis://node?cacert=a"); }, throws_saying("redis://[user"));
}

TEST(StoreUrl, WhatCannotBeUsedSaysWhatCan) {
  for (const char* text : {"mpi", " MPI;", "mpi://"}) {
    EXPECT_THAT_CALL(
        [&] { store_with({{"GLOO_ROCM_STORE", text}}); },
        throws_saying("gloo-rocm-bench", "-DUSE_MPI=ON", "from_mpi()", "<gloo_rocm/mpi.h>"));
  }
#if !GLOO_ROCM_HAS_REDIS
  EXPECT_THAT_CALL([] { open_store(url("redis://localhost"), 0, {}); },
                   throws_saying("-DUSE_REDIS=ON"));
#endif
}

TEST(StoreUrl, TheMasterIsTorchrunsAgentIfThatSaysSo) {
  const auto with = [](const char* is_agent, const char* nodes, const char* store = "") {
    const ScopedEnvironment environment({{"MASTER_ADDR", "localhost"},
                                         {"MASTER_PORT", "1"},
                                         {"TORCHELASTIC_USE_AGENT_STORE", is_agent},
                                         {"GROUP_WORLD_SIZE", nodes},
                                         {"GLOO_ROCM_STORE", store}});
    return resolve_store({});
  };
  EXPECT_EQ(describe(with("True", "1")), "localhost:1 (torchrun's agent)");
  EXPECT_EQ(describe(with("False", "1")), "tcp://localhost:1");
  EXPECT_EQ(describe(with("True", "1", "tcp://node:2")), "tcp://node:2");
  EXPECT_TRUE(loopback_address(with("True", "1")));
  EXPECT_FALSE(loopback_address(with("True", "2")));
}

TEST(StoreUrl, OnlyLocalhostAndLoopbackAddressesAreOnLoopback) {
  for (const char* text :
       {"tcp://LocalHost:1", "tcp://127.0.1.1:1", "tcp://[::1]:1", "redis://localhost"}) {
    EXPECT_TRUE(loopback_address(url(text))) << text;
  }
  // The resolver takes "127.1" to loopback, as Debian's takes the host's own name.
  for (const char* text :
       {"tcp://127.1:1", "tcp://node:1", "tcp://10.0.3.7:1", "file:///job", "redis://node"}) {
    EXPECT_FALSE(loopback_address(url(text))) << text;
  }
}

}  // namespace
}  // namespace gloo_rocm
