// A rank in a process of its own, for tests that kill it or measure it.
#pragma once

#include <sys/prctl.h>
#include <sys/wait.h>
#include <unistd.h>

#include <csignal>
#include <functional>
#include <system_error>
#include <utility>

#include <gtest/gtest.h>

namespace gloo_rocm {

/// Must be made while the test has a single thread.
class ChildProcess {
 public:
  explicit ChildProcess(const std::function<void()>& body) : pid_(::fork()) {
    if (pid_ < 0) throw std::system_error(errno, std::generic_category(), "fork");
    if (pid_ > 0) return;
    ::prctl(PR_SET_PDEATHSIG, SIGKILL);
    try {
      body();
    } catch (const std::exception& error) {
      ADD_FAILURE() << error.what();
    }
    ::_exit(testing::Test::HasFailure() ? 1 : 0);
  }
  ChildProcess(const ChildProcess&) = delete;
  ChildProcess& operator=(const ChildProcess&) = delete;
  ~ChildProcess() { kill(); }

  pid_t pid() const { return pid_; }

  void kill() {
    if (pid_ <= 0) return;
    ::kill(pid_, SIGKILL);
    succeeds();
  }

  /// Waits for its end, and says whether its expectations held.
  bool succeeds() {
    int status = 1;
    ::waitpid(std::exchange(pid_, 0), &status, 0);
    return status == 0;
  }

 private:
  pid_t pid_;
};

}  // namespace gloo_rocm
