#include "benchmarks/links/progress.h"

#include <utility>

#include "benchmarks/report/wording.h"
#include "support/text.h"

namespace gloo_rocm::bench {

namespace {

constexpr const char* kEraseLine = "\r\033[K";

}  // namespace

Progress::~Progress() {
  if (is_terminal_) out_ << kEraseLine << std::flush;
}

void Progress::start_pass(std::string title, int rounds, Clock::time_point now) {
  title_ = std::move(title);
  rounds_ = rounds;
  done_ = 0;
  start_ = now;
  show(counted(rounds, "round"), now);
}

void Progress::end_round(Clock::time_point now) {
  if (++done_ == rounds_) return;
  const bool is_due =
      10 * (done_ - done_when_shown_) >= rounds_ && now - shown_ >= std::chrono::seconds(1);
  if (!is_terminal_ && !is_due) return;
  const auto left =
      std::chrono::ceil<std::chrono::seconds>((now - start_) * (rounds_ - done_) / done_);
  show(concat(done_, " of ", rounds_, " rounds done, about ", left.count(), " s left"), now);
}

void Progress::show(const std::string& state, Clock::time_point now) {
  const std::string line = concat("# ", title_, ": ", state);
  out_ << (is_terminal_ ? kEraseLine + line : line + '\n') << std::flush;
  done_when_shown_ = done_;
  shown_ = now;
}

}  // namespace gloo_rocm::bench
