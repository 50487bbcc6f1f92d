#include "support/clock.h"

#include <gmock/gmock.h>

#include <thread>

#include "support/clock_ticker.h"
#include "support/deadline.h"

namespace gloo_rocm {
namespace {

using namespace std::chrono_literals;

// Each test tells 1 s from the 150 ms that a gap counts.
template <class Action>
Clock::duration counted_time_of(Action action) {
  const Clock::time_point start = Clock::now();
  action();
  return Clock::now() - start;
}

void block_for_a_second() {
  std::this_thread::sleep_for(1s);
}

TEST(Clock, CutsAGapBetweenTwoReadingsShort) {
  const Clock::duration counted = counted_time_of(block_for_a_second);
  EXPECT_GT(counted, 100ms);
  EXPECT_LT(counted, 400ms);
}

TEST(Clock, CountsABlockingCallWhileThereIsATicker) {
  const auto ticker = per_process<ClockTicker>();
  EXPECT_GT(counted_time_of(block_for_a_second), 600ms);
}

TEST(Clock, KeepsUpDuringAWait) {
  const RealClock::time_point start = RealClock::now();
  EXPECT_FALSE(wait_for({}, Deadline::after(1s)));
  EXPECT_GE(RealClock::now() - start, 1s);
  EXPECT_LT(RealClock::now() - start, 3s);
}

TEST(Clock, SkipsAGapOnlyOnceIfManyThreadsSeeIt) {
  const Clock::time_point start = Clock::now();
  const RealClock::time_point end_of_gap = RealClock::now() + 500ms;
  std::vector<std::jthread> threads;
  for (int index = 0; index < 8; ++index) {
    threads.emplace_back([&] {
      std::this_thread::sleep_until(end_of_gap);
      EXPECT_GT(Clock::now() - start, 100ms);
    });
  }
}

TEST(Deadline, ThatNeverComesDoesNotWakeItsThread) {
  EXPECT_EQ(Deadline::after(std::chrono::milliseconds::max()), Deadline::never());
  EXPECT_GT(Deadline::never().longest_sleep(), 24h);
}

}  // namespace
}  // namespace gloo_rocm
