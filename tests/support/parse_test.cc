#include "support/parse.h"

#include <gmock/gmock.h>

#include "tests/fixtures/scoped_environment.h"
#include "tests/fixtures/throws.h"

namespace gloo_rocm {
namespace {

using namespace std::chrono_literals;
using std::chrono::milliseconds;

TEST(Parse, TrimRemovesOnlyOuterBlanks) {
  EXPECT_EQ(trim(" \ta b\r\n"), "a b");
  EXPECT_EQ(trim(" \r"), "");
  EXPECT_EQ(trim(""), "");
}

TEST(Parse, SplitLeavesOutEmptyPieces) {
  EXPECT_THAT(split(",a , b;; ,c,", ",;"), testing::ElementsAre("a", "b", "c"));
}

TEST(Parse, IntegersAreDecimalHoweverTyped) {
  for (const char* text : {"10", " 10\r", "+10", "010", "10,", "10 ;"}) {
    EXPECT_EQ(parse_integer("N", text, 0, 10), 10) << text;
  }
  EXPECT_EQ(parse_integer("N", "-3", -3, 0), -3);
}

TEST(Parse, ABadIntegerNamesTheSettingTheValueAndTheRange) {
  for (const std::string text : {"", "x", "11", "-1", "+-0", "1.0", "1 0", "0x1", "1,0",
                                 "4294967297", "99999999999999999999"}) {
    EXPECT_THAT_CALL([&] { parse_integer("N", text, 0, 10); },
                     throws_saying("N=" + text, "0 to 10"));
  }
}

TEST(Parse, APortIsFrom1To65535) {
  EXPECT_EQ(to_port("1"), 1);
  EXPECT_EQ(to_port("65535"), 65535);
  for (const char* text : {"", "http", "0", "-1", "65536", "65537"}) EXPECT_EQ(to_port(text), 0);
}

TEST(Parse, BooleansTakeTheUsualWords) {
  for (const char* text : {"1", "TRUE", " Yes\r", "on,"}) EXPECT_TRUE(parse_boolean("B", text));
  for (const char* text : {"0", "False", "NO ", "off"}) EXPECT_FALSE(parse_boolean("B", text));
  for (const std::string text : {"", "2", "tru", "true yes"}) {
    EXPECT_THAT_CALL([&] { parse_boolean("B", text); },
                     throws_saying("B=" + text, "true", "false"));
  }
}

TEST(Parse, DurationsTakeUnitsAndFractions) {
  const std::pair<const char*, milliseconds> cases[] = {
      {"30s", 30s},       {"500ms", 500ms}, {"10m", 10min},    {"1h", 1h},       {"1.5s", 1500ms},
      {"30 s", 30s},      {"45", 45s},      {"0.25", 250ms},   {".5H", 30min},   {"1.1", 1100ms},
      {" 5 MIN\r", 5min}, {"7MS,", 7ms},    {"2 seconds", 2s}, {"0.00001s", 1ms}};
  for (const auto& [text, expected] : cases) EXPECT_EQ(parse_duration("T", text), expected) << text;
}

TEST(Parse, AHugeDurationSaturates) {
  EXPECT_EQ(parse_duration("T", "9223372036854775807ms"), milliseconds::max());
  EXPECT_EQ(parse_duration("T", std::string(400, '9') + "h"), milliseconds::max());
}

TEST(Parse, ADurationMustBeATimeAboveZero) {
  for (const std::string text :
       {"", "0", "0.0ms", "-1s", "s", ".", "1,5s", "1.2.3", "1e3", "nan", "5 parsecs", "1h30m"}) {
    EXPECT_THAT_CALL([&] { parse_duration("T", text); },
                     throws_saying("T=" + text, "above zero", "30s"));
  }
}

TEST(Parse, EnumeratorsAreFoundByName) {
  EXPECT_EQ(parse_enum<Algorithm>("A", " Recursive-Doubling\r"), Algorithm::recursive_doubling);
  EXPECT_EQ(parse_enum<Transport>("A", "AUTO,"), Transport::automatic);
  EXPECT_THAT_CALL([] { parse_enum<ReduceOp>("A", "su"); },
                   throws_saying("A=su", "sum, product, min"));
}

TEST(Parse, HostsAreNamesOrAddressesWithoutAPort) {
  EXPECT_EQ(to_host(" Node-7.example\r"), "node-7.example");
  EXPECT_EQ(to_host("[fd00::1]"), "fd00::1");
  EXPECT_EQ(to_host("::1"), "::1");
  for (const char* text : {"", "[]", "node:80", "a b", "node[1-4]", "a,b", "tcp://node"}) {
    EXPECT_EQ(to_host(text), std::nullopt) << text;
  }
}

TEST(Parse, ABlankVariableCountsAsUnset) {
  const ScopedEnvironment environment({{"GLOO_A", ""}, {"GLOO_B", " \r"}, {"GLOO_C", " x\r"}});
  EXPECT_EQ(read_variable("GLOO_A"), std::nullopt);
  EXPECT_EQ(read_variable("GLOO_B"), std::nullopt);
  EXPECT_EQ(read_variable("GLOO_C"), "x");
  EXPECT_EQ(read_variable("GLOO_D"), std::nullopt);
}

TEST(ScopedEnvironment, HidesSettingsAndPutsThemBack) {
  const ScopedEnvironment outer({{"RANK", "3"}, {"GLOO_SOCKET_IFNAME", "eth"}});
  {
    const ScopedEnvironment inner({{"WORLD_SIZE", "4"}});
    EXPECT_EQ(read_variable("RANK"), std::nullopt);
    EXPECT_EQ(read_variable("GLOO_SOCKET_IFNAME"), "lo");
  }
  EXPECT_EQ(read_variable("RANK"), "3");
  EXPECT_EQ(read_variable("GLOO_SOCKET_IFNAME"), "eth");
  EXPECT_EQ(read_variable("WORLD_SIZE"), std::nullopt);
}

}  // namespace
}  // namespace gloo_rocm
