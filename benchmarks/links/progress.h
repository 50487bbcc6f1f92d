// Tells how far a run has come.
#pragma once

#include <chrono>
#include <ostream>
#include <string>

namespace gloo_rocm::bench {

/// A terminal gets one line that is rewritten after every round and erased at the end. A log gets
/// a line at the start of a pass and after each tenth of it, but at most one a second.
class Progress {
 public:
  using Clock = std::chrono::steady_clock;

  Progress(std::ostream& out, bool is_terminal) : out_(out), is_terminal_(is_terminal) {}
  Progress(const Progress&) = delete;
  Progress& operator=(const Progress&) = delete;
  ~Progress();

  void start_pass(std::string title, int rounds, Clock::time_point now = Clock::now());
  void end_round(Clock::time_point now = Clock::now());

 private:
  void show(const std::string& state, Clock::time_point now);

  std::ostream& out_;
  bool is_terminal_;
  std::string title_;
  int rounds_ = 0;
  int done_ = 0;
  int done_when_shown_ = 0;
  Clock::time_point start_;
  Clock::time_point shown_;
};

}  // namespace gloo_rocm::bench
