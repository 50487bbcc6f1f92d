#include <filesystem>
#include <fstream>
#include <mutex>
#include <sstream>

#include <gmock/gmock.h>

#include "tests/fixtures/ranks.h"
#include "tests/fixtures/scoped_environment.h"

namespace gloo_rocm {
namespace {

using testing::HasSubstr;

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
