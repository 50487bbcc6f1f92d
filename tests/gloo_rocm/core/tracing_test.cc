#include <climits>
#include <filesystem>
#include <fstream>
#include <latch>
#include <map>
#include <mutex>
#include <sstream>

#include <gmock/gmock.h>

#include "gloo_rocm/core/rank_map.h"
#include "tests/fixtures/ranks.h"
#include "tests/fixtures/scoped_environment.h"

namespace gloo_rocm {
namespace {

using testing::AllOf;
using testing::AnyOf;
using testing::ContainsRegex;
using testing::ElementsAre;
using testing::HasSubstr;
using testing::Not;
using testing::Pair;

void make_some_calls(const Options& options) {
  run_ranks(2, options, [](Communicator& comm) {
    int value = 1;
    comm.async().allreduce({&value, 1}).wait();
    comm.rank() == 0 ? comm.send({&value, 1}, 1, 7) : void(comm.recv({&value, 1}, 0, 7));
    comm.split(0).barrier();
    EXPECT_THROW(comm.allreduce({&value, 1}, ReduceOp(comm.rank())), MismatchError);
  });
}

TEST(Tracing, ATraceHasEveryCallOfEveryGroup) {
  const TemporaryDirectory directory;
  const ScopedEnvironment variables({{"GLOO_ROCM_TRACE", directory.path()}});
  make_some_calls({});
  std::stringstream text;
  for (const auto& file : std::filesystem::directory_iterator(directory.path()))
    text << std::ifstream(file.path()).rdbuf();
  for (const char* words : {"allreduce #1 (int32 x 1, sum)", "to rank 1, tag 7",
                            "from rank 0, tag 7", "world/1:0", "barrier #1", "product) failed"}) {
    EXPECT_THAT(text.str(), HasSubstr(words));
  }
}

// Each file's text, by the part of its name before the host.
std::map<std::string, std::string> traces_in(const TemporaryDirectory& directory) {
  std::map<std::string, std::string> traces;
  for (const auto& file : std::filesystem::directory_iterator(directory.path())) {
    const std::string name = file.path().filename();
    std::stringstream text;
    text << std::ifstream(file.path()).rdbuf();
    traces[name.substr(0, name.find('-'))] += text.str();
  }
  return traces;
}

TEST(Labels, ATraceIsFiledUnderTheGlobalRankAndHasTheGroupsName) {
  const TemporaryDirectory directory;
  make_some_calls({.trace = directory.path(), .name = " tp\n", .global_ranks = {7, 4}});
  EXPECT_THAT(
      traces_in(directory),
      ElementsAre(Pair("rank4", AllOf(HasSubstr(R"("rank 4")"), HasSubstr(R"("pid":5,)"),
                                      HasSubstr("from rank 0, tag 7"), HasSubstr(R"("tp")"))),
                  Pair("rank7", AllOf(HasSubstr("to rank 1, tag 7"), HasSubstr(R"("tp/1:0")"),
                                      Not(HasSubstr("world"))))));
}

TEST(Labels, TheLogHasTheGlobalRankAndTheGroupsName) {
  std::string text;
  set_log_callback([&](LogLevel /*level*/, std::string_view line) { text.append(line) += '\n'; });
  set_log_level(LogLevel::debug);
  make_some_calls({.name = "tp", .global_ranks = {7, 4}});
  set_log_level(LogLevel::off);
  set_log_callback({});
  EXPECT_THAT(text, AllOf(HasSubstr("rank 1 of tp (global rank 4): recv (int32 x 1"),
                          HasSubstr("rank 0 of tp/1:0 (global rank 7): barrier #1"),
                          ContainsRegex(R"(rank 0 of tp \(global rank 7, .*\) has joined)")));
}

// Both ranks of the group get an error that names both.
std::string disagreement_in(Communicator& pair) try {
  int value = 1;
  pair.allreduce({&value, 1}, ReduceOp(pair.rank()));
  return "no error";
} catch (const MismatchError& error) {
  return error.what();
}

TEST(Labels, ErrorsKeepTheGlobalRanksThroughASplitAndAShrink) {
  std::latch has_left_split(3);
  run_ranks(3, {.name = "tp", .global_ranks = {10, 20, 30}}, [&](Communicator& comm) {
    Communicator part = comm.split(comm.rank() == 1 ? 1 : 0, -comm.rank());
    if (comm.rank() != 1) {
      EXPECT_THAT(disagreement_in(part), AllOf(HasSubstr("rank 0 of tp/1:0 (global rank 30, "),
                                               HasSubstr("rank 1 of tp/1:0 (global rank 10, ")));
    }
    has_left_split.arrive_and_wait();
    if (comm.rank() == 0) return;
    Communicator rest = comm.shrink_to({1, 2});
    EXPECT_THAT(disagreement_in(rest),
                ContainsRegex(R"(rank 0 of tp/shrunk[^ ]* \(global rank 20, )"));
  });
}

TEST(Labels, MembersKeepTheirGlobalRanksInALargerGroupAndANewcomerBringsItsOwn) {
  const TemporaryDirectory store;
  const TemporaryDirectory traces;
  run_threads(2, [&](int index) {
    Options options = place(0, 1, store, {.trace = traces.path(), .name = "dp"});
    options.global_ranks = {index == 0 ? 5 : 9};
    Communicator larger = index == 0 ? Communicator(options).grow(1) : Communicator::join(options);
    larger.barrier();
    EXPECT_THAT(
        disagreement_in(larger),
        AnyOf(
            AllOf(HasSubstr("rank 0 of dp (global rank 5, "), Not(HasSubstr("1 of dp (global"))),
            AllOf(HasSubstr("rank 1 of dp (global rank 9, "), Not(HasSubstr("0 of dp (global")))));
  });
  EXPECT_THAT(traces_in(traces), ElementsAre(Pair("rank5", HasSubstr("sum) failed")),
                                             Pair("rank9", HasSubstr(R"("dp")"))));
}

TEST(Labels, AListOfRanksHasTheirGlobalRanksIfAllAreKnown) {
  const PeerTable table{{}, std::vector<PeerInfo>(4)};
  const RankMap ranks(table, 0, {"tp", {9, 8, 7}});
  EXPECT_EQ(ranks.short_names({0, 2}), "ranks 0 and 2 of tp (global ranks 9 and 7)");
  EXPECT_EQ(ranks.short_names({0, 3}), "ranks 0 and 3 of tp");
  EXPECT_EQ(ranks.short_names({-1}), "rank -1 of tp");
  EXPECT_EQ(RankMap(table, 0).short_names({0, 2}), "ranks 0 and 2");
}

TEST(Labels, AFailedStartNamesTheGroup) {
  const TemporaryDirectory store;
  const Options options{
      .timeout = std::chrono::milliseconds(50), .name = "tp", .global_ranks = {7, 4}};
  EXPECT_THAT([&] { Communicator(place(0, 2, store, options)); },
              testing::ThrowsMessage<TimeoutError>(
                  HasSubstr("rank 0 of 2 could not start tp (global ranks 7 and 4): rank 1 ")));
}

TEST(Labels, BadOnesAreRefused) {
  const auto expect_refusal = [](const Options& options, const char* words) {
    EXPECT_THAT([&] { Communicator{options}; },
                testing::ThrowsMessage<InvalidArgument>(HasSubstr(words)));
  };
  expect_refusal({.rank = 0, .size = 2, .global_ranks = {3}},
                 "length 1, but the group's size is 2");
  expect_refusal({.rank = 0, .size = 3, .global_ranks = {3, 4, 3}}, "has the rank 3 twice");
  expect_refusal({.rank = 0, .size = 2, .global_ranks = {3, -1}}, "global_ranks=-1 is not valid");
  expect_refusal({.rank = 0, .size = 1, .global_ranks = {INT_MAX}}, "2147483647 is not valid");
  expect_refusal({.rank = 0, .size = 1, .name = "a\nb"}, "name has a control character");
  expect_refusal({.rank = 0, .size = 1, .name = std::string(129, 'x')}, "name has 129 bytes");
  EXPECT_THAT([] { Communicator::join({.global_ranks = {1, 2}}); },
              testing::ThrowsMessage<InvalidArgument>(HasSubstr("only its own global rank")));
}

TEST(Tracing, TheLogIsSilentUntilALevelIsSet) {
  std::mutex mutex;
  std::string text;
  set_log_callback([&](LogLevel /*level*/, std::string_view line) {
    const std::lock_guard lock(mutex);
    text.append(line).push_back('\n');
  });
  const auto log_at = [&](LogLevel level) {
    set_log_level(level);
    make_some_calls({.secret = GLOO_ROCM_HAS_TLS ? "open sesame" : ""});
    EXPECT_THAT(text, testing::Not(HasSubstr("sesame")));
    return std::exchange(text, {});
  };
  EXPECT_THAT(
      log_at(LogLevel::debug),
      testing::AllOf(HasSubstr("has joined a group of 2"), HasSubstr("through shared memory"),
                     HasSubstr("rank 1 of world: recv (int32 x 1")));
  EXPECT_THAT(log_at(LogLevel::error),
              testing::AllOf(HasSubstr("ranks disagree"), testing::Not(HasSubstr("has joined"))));
  EXPECT_EQ(log_at(LogLevel::off), "");
  set_log_callback({});
}

}  // namespace
}  // namespace gloo_rocm
