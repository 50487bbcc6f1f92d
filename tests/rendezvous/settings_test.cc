// What a rank learns before it meets the others: launcher variables, settings and store URLs.
#include "gloo_rocm/settings.h"

#include <gmock/gmock.h>

#include "support/text.h"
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

// "rank/size", or the message of the error.
std::string place(Variables variables, const Options& options = {}) {
  try {
    const Settings settings = settings_with(variables, options);
    return concat(settings.rank, "/", settings.size);
  } catch (const InvalidArgument& error) {
    return error.what();
  }
}

std::string store_with(Variables variables, const Options& options = {}) {
  const ScopedEnvironment environment(variables);
  return describe(resolve_store(options));
}

StoreUrl url(std::string_view text) {
  return parse_store_url("STORE", text);
}

template <class... Phrases>
auto says(Phrases... phrases) {
  return testing::AllOf(testing::HasSubstr(phrases)...);
}

TEST(Launcher, EachOnesVariablesAreRead) {
  EXPECT_EQ(place({{"RANK", " 1\r"}, {"WORLD_SIZE", "2\r"}}), "1/2");
  EXPECT_EQ(place({{"OMPI_COMM_WORLD_RANK", "2"}, {"OMPI_COMM_WORLD_SIZE", "3"}}), "2/3");
  EXPECT_EQ(place({{"PMI_RANK", "3"}, {"PMI_SIZE", "4"}}), "3/4");
  EXPECT_EQ(place({{"SLURM_PROCID", "4"}, {"SLURM_NTASKS", "5"}}), "4/5");
}

TEST(Launcher, TheInnermostWins) {
  EXPECT_EQ(place({{"RANK", "1"},
                   {"WORLD_SIZE", "2"},
                   {"OMPI_COMM_WORLD_RANK", "0"},
                   {"OMPI_COMM_WORLD_SIZE", "9"}}),
            "1/2");
  for (const auto& [rank, size] : {std::pair{"RANK", "WORLD_SIZE"},
                                   {"OMPI_COMM_WORLD_RANK", "OMPI_COMM_WORLD_SIZE"},
                                   {"PMI_RANK", "PMI_SIZE"}}) {
    EXPECT_EQ(place({{rank, "1"}, {size, "2"}, {"SLURM_PROCID", "0"}, {"SLURM_NTASKS", "9"}}),
              "1/2");
  }
}

TEST(Launcher, ASlurmStepHasItsOwnSize) {
  EXPECT_EQ(place({{"SLURM_JOB_ID", "7"},
                   {"SLURM_PROCID", "1"},
                   {"SLURM_NTASKS", "9"},
                   {"SLURM_STEP_NUM_TASKS", "2"}}),
            "1/2");
}

TEST(Launcher, ABatchScriptIsNotRankZeroOfItsJob) {
  EXPECT_THAT(place({{"SLURM_JOB_ID", "7"}, {"SLURM_PROCID", "0"}, {"SLURM_NTASKS", "9"}}),
              says("srun did not start it"));
}

TEST(Launcher, HalfAPairIsNotCompletedFromAnotherLauncher) {
  EXPECT_THAT(place({{"RANK", "1"}, {"PMI_RANK", "0"}, {"PMI_SIZE", "9"}}),
              says("RANK=1", "Set WORLD_SIZE"));
  EXPECT_THAT(place({{"PMI_SIZE", "2"}, {"SLURM_PROCID", "0"}, {"SLURM_NTASKS", "9"}}),
              says("PMI_SIZE=2", "Set PMI_RANK"));
  EXPECT_THAT(place({}, {.rank = 1}), says("Options::rank=1", "WORLD_SIZE or Options::size"));
}

TEST(Launcher, AnOptionCompletesOrReplacesAVariable) {
  EXPECT_EQ(place({{"RANK", "1"}}, {.size = 2}), "1/2");
  EXPECT_EQ(place({{"RANK", "junk"}, {"WORLD_SIZE", "4"}}, {.rank = 3}), "3/4");
}

TEST(Launcher, WithoutOneTheErrorSaysWhatToSet) {
  EXPECT_THAT(place({{"RANK", ""}}), says("RANK and WORLD_SIZE", "Options::rank", "mpirun"));
}

TEST(Launcher, RankAndSizeMustBeInRange) {
  EXPECT_EQ(place({}, {.rank = 16383, .size = 16384}), "16383/16384");
  EXPECT_THAT(place({}, {.rank = 0, .size = 16385}), says("Options::size=16385", "1 to 16384"));
  EXPECT_THAT(place({}, {.rank = -1, .size = 2}), says("Options::rank=-1"));
  EXPECT_THAT(place({{"RANK", "0"}, {"WORLD_SIZE", "0"}}), says("WORLD_SIZE=0", "1 to 16384"));
  EXPECT_THAT(place({{"RANK", "2"}, {"WORLD_SIZE", "2"}}),
              says("RANK=2", "0 to 1,", "WORLD_SIZE=2"));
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
    EXPECT_THAT(place({{name, "junk"}}, kAlone), says(name + "=junk"));
  }
}

TEST(Settings, ABadOptionIsNamed) {
  EXPECT_THAT(place({}, {.rank = 0, .size = 1, .transport = Transport{99}}),
              says("Options::transport=99", "auto, tcp, shm"));
  EXPECT_THAT(place({}, {.rank = 0, .size = 1, .timeout = 0s}), says("Options::timeout=0 ms"));
  EXPECT_THAT(place({}, {.rank = 0, .size = 1, .timeout = -2s}), says("Options::timeout=-2 s"));
  EXPECT_THAT(place({}, {.rank = 0, .size = 1, .interfaces = "junk"}),
              says("Options::interfaces=junk"));
}

TEST(Settings, TheStoreIsTheOptionElseTheVariableElseTheMaster) {
  EXPECT_EQ(store_with({{"GLOO_ROCM_STORE", "?"}}, {.store = "file:///a"}), "file:///a");
  EXPECT_EQ(
      store_with({{"GLOO_ROCM_STORE", "file:///b"}, {"MASTER_ADDR", "node"}, {"MASTER_PORT", "1"}}),
      "file:///b");
  EXPECT_EQ(store_with({{"MASTER_ADDR", "node\r"}, {"MASTER_PORT", "29500\r"}}),
            "tcp://node:29500");
}

TEST(Settings, TheMasterMayBeIpv6WithOrWithoutBrackets) {
  for (const char* address : {"fd00::1", "[fd00::1]"}) {
    EXPECT_EQ(store_with({{"MASTER_ADDR", address}, {"MASTER_PORT", "80"}}), "tcp://[fd00::1]:80");
  }
}

TEST(Settings, AMissingOrBadMasterIsNamed) {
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
    EXPECT_TRUE(is_on_loopback(url(text))) << text;
  }
  // The resolver takes "127.1" to loopback, as Debian's takes the host's own name.
  for (const char* text : {"tcp://127.1:1", "tcp://node:1", "tcp://10.0.3.7:1", "file:///job"}) {
    EXPECT_FALSE(is_on_loopback(url(text))) << text;
  }
}

}  // namespace
}  // namespace gloo_rocm
