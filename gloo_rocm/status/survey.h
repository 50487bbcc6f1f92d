// Asks every rank of a group for its report. Only event loops take part, so it works on a group
// that hangs or has failed, and it disturbs no call.
#pragma once

#include <chrono>
#include <cstdint>
#include <functional>
#include <map>
#include <set>
#include <string>
#include <vector>

#include "control/rpc.h"
#include "gloo_rocm/core/rank_map.h"
#include "gloo_rocm/status/counters.h"

namespace gloo_rocm {

/// Throws InvalidArgument unless `timeout` is positive. Limits it, so that sums cannot overflow.
std::chrono::milliseconds checked_status_timeout(std::chrono::milliseconds timeout);

/// As in GroupStatus. The token's own id would let a reader join a job that has no key.
std::string job_id_of(const RankMap& ranks);

/// Everything here needs the event loop's lock.
class Survey {
 public:
  struct Config {
    RankMap ranks;
    std::string job_name;
    RankReport own;
    std::chrono::milliseconds timeout;

    /// The markers of processes that have just been found silent, and are not waited for again.
    std::set<std::uint64_t> silent_processes{};

    /// Must not destroy the survey.
    std::function<void()> on_done{};
  };

  Survey(EventLoop& loop, Config config);

  bool is_done() const { return rpc_.is_done(); }
  void finish(EventLoop::Lock& lock) { rpc_.finish(lock); }

  // These two are for a survey that is done.
  GroupStatus take_status();
  std::set<std::uint64_t> silent_processes() const;

 private:
  std::vector<int> ranks_to_ask();
  Connector::Target next_attempt(int rank);
  void on_reply(Rpc::Reply& reply);
  void take_report(int rank, RankReport report);

  Config config_;
  std::vector<RankStatus> statuses_;
  std::map<int, RecentWaits> waits_;
  std::vector<int> attempts_;
  Rpc rpc_;
};

}  // namespace gloo_rocm
