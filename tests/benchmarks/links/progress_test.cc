#include "benchmarks/links/progress.h"

#include <algorithm>
#include <sstream>

#include <gtest/gtest.h>

namespace gloo_rocm::bench {
namespace {

std::string progress_of(int rounds, bool is_terminal) {
  std::ostringstream out;
  {
    Progress progress(out, is_terminal);
    Progress::Clock::time_point now;
    progress.start_pass("measuring", rounds, now);
    for (int round = 0; round < rounds; ++round) progress.end_round(now += std::chrono::seconds(2));
  }
  return out.str();
}

TEST(LinkProgress, ALogGetsTheTimeThatIsLeftInAFewLines) {
  EXPECT_EQ(progress_of(3, false),
            "# measuring: 3 rounds\n"
            "# measuring: 1 of 3 rounds done, about 4 s left\n"
            "# measuring: 2 of 3 rounds done, about 2 s left\n");
  EXPECT_EQ(std::ranges::count(progress_of(1000, false), '\n'), 10);
}

TEST(LinkProgress, ATerminalGetsOneLineThatIsErasedAtTheEnd) {
  const std::string text = progress_of(1000, true);
  EXPECT_EQ(std::ranges::count(text, '\n'), 0);
  EXPECT_TRUE(text.ends_with("999 of 1000 rounds done, about 2 s left\r\033[K"));
}

}  // namespace
}  // namespace gloo_rocm::bench
