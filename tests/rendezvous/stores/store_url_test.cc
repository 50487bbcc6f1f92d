#include "rendezvous/stores/store_url.h"

#include <gmock/gmock.h>

#include "tests/scoped_environment.h"
#include "tests/support/throws.h"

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
  EXPECT_THAT(with("", ""), throws_saying("GLOO_ROCM_STORE", "MASTER_ADDR and MASTER_PORT"));
  EXPECT_THAT(with("node", ""), throws_saying("Only MASTER_ADDR"));
  EXPECT_THAT(with("node:80", "80"), throws_saying("MASTER_ADDR=node:80", "no port"));
  EXPECT_THAT(with("node", "65536"), throws_saying("MASTER_PORT=65536", "1 to 65535"));
}

TEST(StoreUrl, IsReadHoweverItIsTyped) {
  const std::pair<const char*, const char*> cases[] = {
      {" TCP://Node7:29500/\r", "tcp://node7:29500"},
      {"tcp://10.0.3.7:65535,", "tcp://10.0.3.7:65535"},
      {"tcp://[fd00::1]:1", "tcp://[fd00::1]:1"},
      {"File:///Job/a b/", "file:///Job/a b"},
      {"file://localhost/job", "file:///job"},
      {"file:///a%20b%25%c3%A9", "file:///a b%\xc3\xa9"},
      {"file:///", "file:///"}};
  for (const auto& [text, plain] : cases) EXPECT_EQ(describe(url(text)), plain);
}

TEST(StoreUrl, AMalformedOneIsNamedWithWhatIsAccepted) {
  for (const std::string text : {"", "/job", "node:80", "http://node:80", "file://", "file://job/a",
                                 "file:///a%2", "file:///a%", "file:///a%zz", "file:///a%00"}) {
    EXPECT_THAT([&] { url(text); }, throws_saying("STORE=" + text, "file:///directory"));
  }
  for (const std::string text :
       {"tcp://", "tcp://node", "tcp://node:", "tcp://:80", "tcp://node:0", "tcp://node:65536",
        "tcp://node:80/a", "tcp://fd00::1:80", "tcp://[::1]", "tcp://[::1:80"}) {
    EXPECT_THAT([&] { url(text); }, throws_saying("STORE=" + text, "tcp://host:port"));
  }
}

TEST(StoreUrl, AnErrorDoesNotShowAPassword) {
  EXPECT_THAT([] { url("other://me:p@ss@node"); }, throws_saying("STORE=other://***@node "));
}

TEST(StoreUrl, OnlyLocalhostAndLoopbackAddressesAreOnLoopback) {
  for (const char* text : {"tcp://LocalHost:1", "tcp://127.0.1.1:1", "tcp://[::1]:1"}) {
    EXPECT_TRUE(loopback_address(url(text))) << text;
  }
  // The resolver takes "127.1" to loopback, as Debian's takes the host's own name.
  for (const char* text : {"tcp://127.1:1", "tcp://node:1", "tcp://10.0.3.7:1", "file:///job"}) {
    EXPECT_FALSE(loopback_address(url(text))) << text;
  }
}

}  // namespace
}  // namespace gloo_rocm
