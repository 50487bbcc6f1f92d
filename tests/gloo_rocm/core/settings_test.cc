#include "gloo_rocm/core/settings.h"

#include <gmock/gmock.h>

#include "rendezvous/stores/store_url.h"
#include "support/text.h"
#include "tests/fixtures/scoped_environment.h"
#include "tests/fixtures/temporary_directory.h"
#include "tests/fixtures/throws.h"

namespace gloo_rocm {
namespace {

using namespace std::chrono_literals;
using Variables = ScopedEnvironment::Variables;

const Options kAlone{.rank = 0, .size = 1};

Settings settings_with(Variables variables, const Options& options = kAlone) {
  const ScopedEnvironment environment(variables);
  return resolve_settings(options);
}

TEST(Settings, HaveDefaults) {
  const Settings settings = settings_with({{"GLOO_SOCKET_IFNAME", ""}, {"GLOO_ROCM_TIMEOUT", " "}});
  EXPECT_EQ(settings.transport, Transport::automatic);
  EXPECT_EQ(settings.timeout, 5min);
  EXPECT_FALSE(settings.ordered);
  EXPECT_FALSE(settings.trusts_network);
  EXPECT_TRUE(settings.gpu_ipc);
  EXPECT_EQ(settings.rails, 0);
  EXPECT_TRUE(settings.listen.addresses.empty());
}

TEST(Settings, ComeFromVariables) {
  const Settings settings = settings_with({{"GLOO_ROCM_TRANSPORT", "SHM\r"},
                                           {"GLOO_ROCM_TIMEOUT", "30 s"},
                                           {"GLOO_ROCM_ORDERED", "On"},
                                           {"GLOO_ROCM_GPU_IPC", "no"},
                                           {"GLOO_ROCM_TRUST_NETWORK", "Yes\r"},
                                           {"GLOO_ROCM_RAILS", " 3;"}});
  EXPECT_FALSE(settings.gpu_ipc);
  EXPECT_TRUE(settings.trusts_network);
  EXPECT_EQ(settings.rails, 3);
  EXPECT_EQ(settings_with({{"GLOO_ROCM_RAILS", "Auto,"}}).rails, 0);
  EXPECT_EQ(settings.transport, Transport::shm);
  EXPECT_EQ(settings.timeout, 30s);
  EXPECT_TRUE(settings.ordered);
  EXPECT_EQ(settings.listen.addresses.at(0).ip(), "127.0.0.1");
}

TEST(Settings, AnOptionWinsEvenOverABadVariable) {
  const Settings settings = settings_with({{"GLOO_ROCM_TRANSPORT", "?"},
                                           {"GLOO_ROCM_TIMEOUT", "?"},
                                           {"GLOO_ROCM_ORDERED", "1"},
                                           {"GLOO_SOCKET_IFNAME", "?"}},
                                          {.rank = 0,
                                           .size = 1,
                                           .transport = Transport::tcp,
                                           .timeout = 1ms,
                                           .interfaces = "",
                                           .ordered = false});
  EXPECT_EQ(settings.transport, Transport::tcp);
  EXPECT_EQ(settings.timeout, 1ms);
  EXPECT_FALSE(settings.ordered);
  EXPECT_TRUE(settings.listen.addresses.empty());
}

TEST(Settings, TheJobsNameWinsOverTheLaunchers) {
  const auto job = [](const char* name, const Options& options = {}) {
    return settings_with({{"GLOO_ROCM_JOB", name},
                          {"FLUX_TASK_RANK", "0"},
                          {"FLUX_JOB_SIZE", "2"},
                          {"FLUX_JOB_ID", "f1"}},
                         options)
        .job.name();
  };
  EXPECT_EQ(job(" "), "Flux f1");
  EXPECT_EQ(job(" Run 7\r"), "Run 7");
  EXPECT_EQ(job("Run 7", {.job = "other"}), "other");
  EXPECT_EQ(job("Run 7", {.job = ""}), "");
}

TEST(Settings, ATraceIsOpenedOnlyIfAskedFor) {
  const TemporaryDirectory directory;
  EXPECT_EQ(settings_with({}).trace, nullptr);
  EXPECT_NE(settings_with({{"GLOO_ROCM_TRACE", directory.path()}}).trace, nullptr);
  EXPECT_EQ(
      settings_with({{"GLOO_ROCM_TRACE", "/dev/null"}}, {.rank = 0, .size = 1, .trace = ""}).trace,
      nullptr);
  EXPECT_THAT_CALL([] { settings_with({{"GLOO_ROCM_TRACE", "/dev/null"}}); },
                   throws_saying("GLOO_ROCM_TRACE=/dev/null"));
  EXPECT_THAT_CALL([] { settings_with({}, {.rank = 0, .size = 1, .trace = "/dev/null"}); },
                   throws_saying("Options::trace=/dev/null"));
}

TEST(Settings, ABadVariableIsNamed) {
  for (const std::string name :
       {"GLOO_ROCM_TRANSPORT", "GLOO_ROCM_TIMEOUT", "GLOO_ROCM_ORDERED", "GLOO_SOCKET_IFNAME",
        "GLOO_ROCM_PORTS", "GLOO_ROCM_LOG", "GLOO_ROCM_GPU_IPC", "GLOO_ROCM_RAILS",
        "GLOO_ROCM_TUNING", "GLOO_ROCM_TRUST_NETWORK"}) {
    EXPECT_THAT_CALL([&] { settings_with({{name, "junk"}}, kAlone); },
                     throws_saying(name + "=junk"));
  }
}

TEST(Settings, ABadOptionIsNamed) {
  EXPECT_THAT_CALL([&] { settings_with({}, {.rank = 0, .size = 1, .transport = Transport{99}}); },
                   throws_saying("Options::transport=99", "auto, tcp, shm"));
  EXPECT_THAT_CALL([&] { settings_with({}, {.rank = 0, .size = 1, .timeout = 0s}); },
                   throws_saying("Options::timeout=0 ms"));
  EXPECT_THAT_CALL([&] { settings_with({}, {.rank = 0, .size = 1, .timeout = -2s}); },
                   throws_saying("Options::timeout=-2 s"));
  EXPECT_THAT_CALL([&] { settings_with({}, {.rank = 0, .size = 1, .interfaces = "junk"}); },
                   throws_saying("Options::interfaces=junk"));
  EXPECT_THAT_CALL([&] { settings_with({}, {.rank = 0, .size = 1, .rails = 7}); },
                   throws_saying("Options::rails=7", "0 to 6"));
}

TEST(Settings, PortsAreARangeOrOnePortHoweverTyped) {
  const auto ports = [](const char* text) {
    const PortRange range = settings_with({{"GLOO_ROCM_PORTS", text}}).listen.ports;
    return std::pair<int, int>(range.first, range.last);
  };
  EXPECT_EQ(ports(" 40000 - 40099,\r"), std::pair(40000, 40099));
  EXPECT_EQ(ports("1:65535"), std::pair(1, 65535));
  EXPECT_EQ(ports("8080"), std::pair(8080, 8080));
  for (const char* bad : {"0", "0-9", "9-8", "1-65536", "1-", "-1", "1-2-3", "1,2", "http"}) {
    EXPECT_THAT_CALL([&] { ports(bad); },
                     throws_saying(concat("GLOO_ROCM_PORTS=", bad), "40000-40099"));
  }
}

TEST(Settings, AdvertisedAddressesMayHavePorts) {
  const auto advertised = [](const char* text) {
    return join(settings_with({{"GLOO_ROCM_ADVERTISE", text}}).listen.advertised, " ",
                [](const Endpoint& endpoint) { return endpoint.text(); });
  };
  EXPECT_EQ(advertised("192.0.2.1, 192.0.2.2:80;2001:DB8::1,[2001:db8::2]:81,\r"),
            "192.0.2.1:0 192.0.2.2:80 [2001:db8::1]:0 [2001:db8::2]:81");
  for (const char* bad : {"0.0.0.0", "[::]:80", "192.0.2.1:0", "192.0.2.1:", "tcp://192.0.2.1"}) {
    EXPECT_THAT_CALL([&] { advertised(bad); },
                     throws_saying(concat("_ADVERTISE=", bad), "host:port"));
  }
}

TEST(Settings, HalfATlsConfigurationIsNotTakenForNone) {
  const auto with = [](const char* name) { return [=] { settings_with({{name, "a.pem"}}); }; };
  EXPECT_THAT_CALL(with("GLOO_ROCM_TLS_CERT"),
                   throws_saying("_CERT=a.pem", "Set GLOO_ROCM_TLS_CA"));
  for (const char* name :
       {"GLOO_ROCM_TLS_KEY", "GLOO_ROCM_TLS_CA", "GLOO_DEVICE_TRANSPORT_TCP_TLS_PKEY",
        "GLOO_DEVICE_TRANSPORT_TCP_TLS_CA_PATH"}) {
    EXPECT_THAT_CALL(with(name), throws_saying(concat(name, "=a.pem"), "Set GLOO_ROCM_TLS_CERT"));
  }
}

TEST(Settings, ABlankSecretIsNotTakenForNone) {
  EXPECT_THAT_CALL([] { settings_with({{"GLOO_ROCM_SECRET", ""}}); },
                   throws_saying("set, but blank"));
}

TEST(Settings, AKeyInPlaceOfItsPathIsNotShown) {
  EXPECT_THAT_CALL(
      [] { settings_with({{"GLOO_ROCM_TLS_KEY", "-----BEGIN PRIVATE KEY----- MIGH"}}); },
      testing::ThrowsMessage<InvalidArgument>(
          testing::StrEq("GLOO_ROCM_TLS_KEY must be the path of a file, not its contents.")));
}

TEST(Settings, TlsNeedsOpensslAndSomethingToAuthenticateWith) {
  const char* remedy = GLOO_ROCM_HAS_TLS ? "Set GLOO_ROCM_SECRET" : "-DUSE_TCP_OPENSSL_LINK=ON";
  EXPECT_THAT_CALL([] { settings_with({{"GLOO_ROCM_TRANSPORT", "TLS"}}); }, throws_saying(remedy));
  EXPECT_THAT_CALL([] { settings_with({{"GLOO_DEVICE_TRANSPORT", "TCP_TLS;"}}); },
                   throws_saying(remedy));
}

TEST(Settings, AFeatureThatIsNotBuiltInNamesItsOption) {
  if (GLOO_ROCM_HAS_TLS || GLOO_ROCM_HAS_UV || GLOO_ROCM_HAS_REDIS || GLOO_ROCM_HAS_FABRIC) {
    GTEST_SKIP() << "needs a build without OpenSSL, libuv, libfabric and hiredis";
  }
  EXPECT_THAT_CALL([] { open_store(resolve_store({.store = "redis://localhost"}), 0, 1s); },
                   throws_saying("-DUSE_REDIS=ON"));
  EXPECT_THAT_CALL([] { settings_with({{"GLOO_ROCM_TRANSPORT", "uv"}}); },
                   throws_saying("-DUSE_LIBUV=ON"));
  EXPECT_THAT_CALL([] { settings_with({{"GLOO_ROCM_TRANSPORT", "fabric"}}); },
                   throws_saying("-DUSE_LIBFABRIC=ON"));
  EXPECT_THAT_CALL([] { settings_with({{"GLOO_ROCM_CARDS", "mlx5"}}); },
                   throws_saying("GLOO_ROCM_CARDS is set", "-DUSE_LIBFABRIC=ON"));
  EXPECT_THAT_CALL([] { settings_with({{"GLOO_ROCM_SECRET", "x"}}); },
                   throws_saying("-DUSE_TCP_OPENSSL_LINK=ON"));
}

}  // namespace
}  // namespace gloo_rocm
