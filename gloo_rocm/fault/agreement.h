// Runs the agreements of a job over the network. paxos.h has the rules.
#pragma once

#include <chrono>
#include <functional>
#include <map>
#include <string>
#include <vector>

#include "gloo_rocm/core/rank_map.h"
#include "gloo_rocm/fault/monitor.h"
#include "gloo_rocm/fault/paxos.h"

namespace gloo_rocm {

/// Everything here needs the event loop's lock.
class Agreements final : public Handler {
 public:
  class Owner {
   public:
    virtual bool has_group(const std::string& path) const = 0;

    /// Null in a job of one.
    virtual Monitor* monitor() = 0;

    /// Sends a notice to the other ranks of a group.
    virtual void notify_all(const RankMap& ranks, const WireWriter& notice) = 0;

   protected:
    ~Owner() = default;
  };

  Agreements(EventLoop& loop, Owner& owner) : Handler(loop), owner_(owner) {}

  /// The acceptor's side, for the group at `path`. It runs on the event loop, so a rank votes
  /// whatever its other threads are doing.
  AcceptorState on_proposal(const std::string& path, const Proposal& proposal);
  void on_decision(const std::string& path, const Proposal& decision);

  /// Blocks, and returns the survivors in ascending order. See Proposer.
  std::vector<int> agree(EventLoop::Lock& lock, const RankMap& ranks,
                         std::chrono::milliseconds timeout, const std::vector<int>& late);

  /// Blocks until all `members` have called it with the same `name`. Returns a name for their group
  /// that no earlier attempt had, so that no stale notice can reach the group. Throws RemoteError.
  std::string await_members(EventLoop::Lock& lock, const RankMap& ranks, const std::string& name,
                            const std::vector<int>& members, std::chrono::milliseconds timeout);

  /// The group that await_members() was for could not be started.
  void end_attempt(const RankMap& ranks, const std::string& name);

 private:
  std::vector<Proposer::Reply> send(EventLoop::Lock& lock, const RankMap& ranks,
                                    const std::string& path, const Proposer::Round& round);

  Owner& owner_;

  // By path. They outlast their groups, so that a rank which was stopped still learns that it is
  // out. For await_members(), `promised` is the number of the attempt.
  std::map<std::string, AcceptorState> states_;
};

}  // namespace gloo_rocm
