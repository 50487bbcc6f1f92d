// A group in which some ranks are processes, so that they can be killed or stopped, and the others
// threads.
#pragma once

#include <unistd.h>

#include <chrono>
#include <functional>
#include <map>
#include <string>
#include <vector>

#include <gmock/gmock.h>

#include "support/host.h"
#include "support/text.h"
#include "tests/communicator/child_process.h"
#include "tests/ranks.h"

namespace gloo_rocm {

class Casualties {
 public:
  using Body = std::function<void(Communicator&)>;

  /// Starts the `victims`, which run `body` and then wait for their fate.
  Casualties(
      int size, const std::vector<int>& victims, const Options& options,
      const Body& body = [](Communicator& /*comm*/) {})
      : size_(size), options_(options) {
    for (const int rank : victims) {
      victims_.try_emplace(rank, [&] {
        Communicator comm(place(rank, size, directory_, options));
        body(comm);
        while (true) ::pause();
      });
      pids_[rank] = victims_.at(rank).pid();
    }
  }

  /// Runs all other ranks.
  void run(const Body& body) {
    run_threads(size_, [&](int rank) {
      if (victims_.contains(rank)) return;
      Communicator comm(place(rank, size_, directory_, options_));
      body(comm);
    });
  }

  void kill(int rank) { victims_.at(rank).kill(); }
  void resume(int rank) { ::kill(pids_.at(rank), SIGCONT); }
  bool succeeds(int rank) { return victims_.at(rank).succeeds(); }

  void stop(int rank) {
    ::kill(pids_.at(rank), SIGSTOP);
    ::waitpid(pids_.at(rank), nullptr, WUNTRACED);
  }

  /// How errors name a victim.
  std::string name(int rank) const {
    return concat("rank ", rank, " (", host_name(), ", pid ", pids_.at(rank), ")");
  }

 private:
  int size_;
  Options options_;
  TemporaryDirectory directory_;
  std::map<int, ChildProcess> victims_;
  std::map<int, pid_t> pids_;
};

inline auto blames_rank(int rank, const std::string& words) {
  return testing::Throws<PeerError>(
      testing::AllOf(testing::Property(&PeerError::rank, rank),
                     testing::Property(&PeerError::what, testing::HasSubstr(words))));
}

inline auto finds_late(const std::vector<int>& ranks, const std::string& words) {
  return testing::Throws<TimeoutError>(
      testing::AllOf(testing::Property(&TimeoutError::ranks, ranks),
                     testing::Property(&TimeoutError::what, testing::HasSubstr(words))));
}

}  // namespace gloo_rocm
