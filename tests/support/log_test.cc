// The log belongs to the whole process, so each test has a process of its own.
#include "support/log.h"

#include <gmock/gmock.h>

#include <latch>
#include <thread>

#include "tests/fixtures/child_process.h"
#include "tests/fixtures/scoped_environment.h"
#include "tests/fixtures/throws.h"

namespace gloo_rocm {
namespace {

using testing::ElementsAre;

void in_own_process(const std::function<void()>& body) {
  EXPECT_TRUE(ChildProcess(body).succeeds());
}

void set_variable_and_read_it(const std::string& value) {
  const ScopedEnvironment environment({{"GLOO_ROCM_LOG", value}});
  read_log_level();
}

TEST(Log, IsSilentByDefaultAndThenPrintsOneLineEach) {
  in_own_process([] {
    testing::internal::CaptureStderr();
    set_variable_and_read_it("");
    log(LogLevel::error, "unwanted");
    set_log_level(LogLevel::warning);
    log(LogLevel::warning, "rank ", 3, "\nis late");
    log(LogLevel::info, "unwanted");
    EXPECT_THAT(testing::internal::GetCapturedStderr(),
                testing::MatchesRegex(concat("20[0-9-]{8}T[0-9:]{8}\\.[0-9]{6}Z gloo_rocm\\[",
                                             ::getpid(), "] warning: rank 3 is late\n")));
  });
}

TEST(Log, TheVariableHoldsUntilTheProgramSetsALevel) {
  in_own_process([] {
    set_variable_and_read_it(" Info");
    EXPECT_TRUE(is_logged(LogLevel::info));
    EXPECT_FALSE(is_logged(LogLevel::debug));
    EXPECT_THAT_CALL([] { set_variable_and_read_it("loud"); },
                     throws_saying("GLOO_ROCM_LOG=loud", "off, error, warning, info, debug"));
    EXPECT_THAT_CALL([] { set_log_level(LogLevel{5}); }, throws_saying("level=5"));

    set_log_level(LogLevel::off);
    set_variable_and_read_it("debug");
    EXPECT_FALSE(is_logged(LogLevel::error));
  });
}

TEST(Log, ACallbackMayThrowAndMayRemoveItself) {
  in_own_process([] {
    std::vector<std::string> seen;
    set_log_level(LogLevel::debug);
    set_log_callback([&, mark = std::string(40, '!')](LogLevel level, std::string_view message) {
      if (level == LogLevel::error) set_log_callback({});
      seen.push_back(concat(message, mark.back()));
      throw 1;
    });
    testing::internal::CaptureStderr();
    log(LogLevel::debug, "first");
    log(LogLevel::error, "second");
    log(LogLevel::error, "third");
    EXPECT_THAT(testing::internal::GetCapturedStderr(), testing::EndsWith("error: third\n"));
    EXPECT_THAT(seen, ElementsAre("first!", "second!"));
  });
}

TEST(Log, AChildCanLogThoughAnotherThreadWasInTheCallback) {
  in_own_process([] {
    std::latch entered(1);
    std::latch forked(1);
    std::string seen;
    set_log_level(LogLevel::info);
    set_log_callback([&](LogLevel level, std::string_view message) {
      seen = message;
      if (level != LogLevel::error) return;
      entered.count_down();
      forked.wait();
    });
    const std::jthread logger([] { log(LogLevel::error, "parent"); });
    entered.wait();
    in_own_process([&] {
      log(LogLevel::info, "child");
      EXPECT_EQ(seen, "child");
    });
    forked.count_down();
  });
}

}  // namespace
}  // namespace gloo_rocm
