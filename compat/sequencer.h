// Runs collectives that threads start in any order, in one order on all ranks.
// Ranks with waiting calls vote on what to run next. The vote is one small allreduce if all ranks
// have the same least key. Otherwise they also compare their lists of keys, and run the calls that
// all have. One waiting thread at a time, the leader, votes for the whole rank, and holds no lock
// while it is blocked. An allreduce that has a dedicated communicator needs no vote.
#pragma once

#include <condition_variable>
#include <cstdint>
#include <exception>
#include <map>
#include <mutex>
#include <optional>
#include <string>
#include <vector>

#include "compat/communicators.h"
#include "compat/dedicated_communicators.h"
#include "gloo/compat/deadline.h"
#include "gloo/compat/request.h"
#include "support/deadline.h"

namespace gloo::compat {

/// Thread-safe.
class Sequencer {
 public:
  void open(Communicators& communicators) { communicators_ = &communicators; }

  /// Throws IoException, or EnforceNotMet for arguments that the communicator refuses.
  void run(const Request& request);

  /// For a request that is not run. Unless all ranks refuse it, the next call with its key fails.
  void count_refusal(const Request& request);

  /// Fails the calls that are waiting, and all later calls. The communicators are not used again.
  void close();

 private:
  using Lock = std::unique_lock<std::mutex>;

  struct Call {
    enum class Stage : std::uint8_t { waiting, chosen, done };

    const Request& request;
    Key key;
    gloo_rocm::Deadline deadline;
    gloo_rocm::RealClock::time_point start = gloo_rocm::RealClock::now();
    Stage stage = Stage::waiting;
    std::exception_ptr error{};
  };

  struct VoteResult {
    /// In ascending order. A key is there as often as every rank has it.
    std::vector<Key> agreed;

    /// Ranks that lack the key of the thread that took the vote.
    std::vector<int> absent;
  };

  void lead(Lock& lock, const Call& own);
  void vote(const Call& own);
  void compare_lists(const Call& own, const gloo_rocm::CallOptions& options);
  void perform_next(Lock& lock, Key key);
  void perform_on(gloo_rocm::Communicator& comm, Lock& lock, Call& call);

  void fail(const std::string& cause);
  void fail_in(const Call& call, const std::exception& error);
  void time_out(const Call& call, const std::string& detail);

  Communicators* communicators_ = nullptr;
  std::mutex mutex_;
  std::condition_variable has_changed_;
  std::vector<Call*> calls_;  // In order of arrival, until their threads return.
  std::optional<std::string> failure_;
  bool has_leader_ = false;
  DedicatedCommunicators dedicated_;
  std::map<Key, int> refusals_;

  // Only the leader uses these.
  std::vector<Key> keys_;
  VoteResult vote_;
  int empty_votes_ = 0;
};

}  // namespace gloo::compat
