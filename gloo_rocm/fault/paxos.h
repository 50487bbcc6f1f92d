// Agreeing on the survivors of a group, though ranks may die or be cut off meanwhile. It is one
// instance of Paxos, as MPI's ULFM has in MPI_Comm_agree.
//
// Every rank of the group is an acceptor, whether or not it wants to go on. The lowest rank that is
// shrinking runs the ballots, and the others wait for its decision. If that leader dies, the next
// rank takes over, and keeps what may have been decided already.
//
// These classes only decide. They have no sockets and no clock, so that tests can simulate both.
#pragma once

#include <chrono>
#include <cstdint>
#include <functional>
#include <map>
#include <optional>
#include <set>
#include <vector>

#include "control/rpc.h"
#include "gloo_rocm/fault/timers.h"
#include "gloo_rocm/plan/plan.h"

namespace gloo_rocm {

/// With ballot 0 it only reads an acceptor's state. Otherwise it asks for a promise if it has no
/// members, and for acceptance if it has.
struct Proposal {
  std::uint64_t ballot = 0;
  std::vector<int> members{};

  void write(WireWriter& writer) const;
  static Proposal read(WireReader& reader);
};

/// Where a rank stands on one group.
struct AcceptorState {
  bool has_group = false;     ///< The rank has not destroyed its communicator.
  bool is_shrinking = false;  ///< The rank is in shrink().
  bool is_decided = false;    ///< `accepted` is final.
  bool abstains = false;      ///< The rank is exiting, has not voted, and never will.
  std::uint64_t promised = 0;
  Proposal accepted{};

  /// What the rank's FailureDetector knows, as ranks of the job.
  std::vector<int> lost{};
  std::vector<int> lost_without_vote{};

  void consider(const Proposal& proposal);

  /// Takes a leader's notice of its decision.
  void learn(const Proposal& decision);

  /// Takes the decision that this rank's own Proposer has ended with.
  void decide(const Proposal& decision);

  void write(WireWriter& writer) const;
  static AcceptorState read(WireReader& reader);
};

/// One rank's call of shrink().
class Proposer {
 public:
  using Time = Clock::time_point;

  struct Config {
    Group group;
    std::chrono::milliseconds timeout;  ///< How long to wait for ranks to call shrink().
    std::vector<int> late;              ///< Ranks to wait for only briefly.
    std::function<int(int rank)> job_rank;

    /// Whether the rank was a process on this host, and has ended.
    std::function<bool(int rank)> has_ended;
  };

  /// After `pause`, or as soon as this rank learns the decision, the caller sends `proposal` to
  /// `ranks`. They may include this rank.
  struct Round {
    std::vector<int> ranks;
    Proposal proposal{};
    std::chrono::milliseconds pause{0};
  };

  struct Reply {
    int rank = 0;
    RpcOutcome outcome = RpcOutcome::answered;
    AcceptorState state{};
  };

  Proposer(Config config, Time now);

  /// Takes the replies to the last round, or at first this rank's own state. There is no next round
  /// once there is a decision. Throws RemoteError if this rank cannot reach a quorum.
  std::optional<Round> next(const std::vector<Reply>& replies, Time now);

  /// Its members are in ascending order, and need not include this rank.
  const Proposal& decision() const { return *decision_; }

  /// Whether this rank has led the deciding ballot, and so must tell the others.
  bool has_led() const { return has_led_; }

 private:
  enum class Phase : std::uint8_t { wait, find_leader, pre_vote, prepare, accept };

  struct Absence {
    RpcOutcome outcome;
    Time retry;
  };

  void note(const Reply& reply, Time now);
  Round wait();
  Round ask(Phase phase, int first, int end);
  Round find_leader();
  Round prepare();
  Round propose(const std::vector<Reply>& promises, Time now);
  bool has_quorum(const std::vector<Reply>& replies);

  Config config_;
  Time end_of_waiting_;
  Time last_chance_;
  Phase phase_ = Phase::wait;
  std::chrono::milliseconds pause_ = timers::kFirstPause;
  int searched_ = 0;  // How many of the lowest ranks are known not to lead.
  Proposal proposal_;

  std::map<int, Absence> absent_;
  std::set<int> lost_;
  std::set<int> lost_without_vote_;
  bool has_asked_twice_ = false;
  bool has_won_pre_vote_ = false;
  std::uint64_t highest_ballot_ = 0;
  std::optional<Proposal> decision_;
  bool has_led_ = false;
};

}  // namespace gloo_rocm
