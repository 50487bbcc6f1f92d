#include "gloo_rocm/settings.h"

#include <gmock/gmock.h>

#include "tests/scoped_environment.h"
#include "tests/support/throws.h"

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
  EXPECT_TRUE(settings.addresses.empty());
}

TEST(Settings, ComeFromVariables) {
  const Settings settings = settings_with({{"GLOO_ROCM_TRANSPORT", "SHM\r"},
                                           {"GLOO_ROCM_TIMEOUT", "30 s"},
                                           {"GLOO_ROCM_ORDERED", "On"}});
  EXPECT_EQ(settings.transport, Transport::shm);
  EXPECT_EQ(settings.timeout, 30s);
  EXPECT_TRUE(settings.ordered);
  EXPECT_EQ(settings.addresses.at(0).ip(), "127.0.0.1");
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
  EXPECT_TRUE(settings.addresses.empty());
}

TEST(Settings, ABadVariableIsNamed) {
  for (const std::string name :
       {"GLOO_ROCM_TRANSPORT", "GLOO_ROCM_TIMEOUT", "GLOO_ROCM_ORDERED", "GLOO_SOCKET_IFNAME"}) {
    EXPECT_THAT([&] { settings_with({{name, "junk"}}, kAlone); }, throws_saying(name + "=junk"));
  }
}

TEST(Settings, ABadOptionIsNamed) {
  EXPECT_THAT([&] { settings_with({}, {.rank = 0, .size = 1, .transport = Transport{99}}); },
              throws_saying("Options::transport=99", "auto, tcp, shm"));
  EXPECT_THAT([&] { settings_with({}, {.rank = 0, .size = 1, .timeout = 0s}); },
              throws_saying("Options::timeout=0 ms"));
  EXPECT_THAT([&] { settings_with({}, {.rank = 0, .size = 1, .timeout = -2s}); },
              throws_saying("Options::timeout=-2 s"));
  EXPECT_THAT([&] { settings_with({}, {.rank = 0, .size = 1, .interfaces = "junk"}); },
              throws_saying("Options::interfaces=junk"));
}

}  // namespace
}  // namespace gloo_rocm
