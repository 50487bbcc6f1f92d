// The messages and the acceptor of an agreement on the survivors of a group. It is one instance of
// Paxos, as MPI's ULFM has in MPI_Comm_agree. Every rank of the group is an acceptor, whether or
// not it wants to go on.
#pragma once

#include <algorithm>
#include <chrono>
#include <cstdint>
#include <string>
#include <vector>

#include "support/wire.h"

namespace gloo_rocm {

/// With ballot 0 it only reads an acceptor's state. Otherwise it asks for a promise if it has no
/// members, and for acceptance if it has.
struct Proposal {
  std::uint64_t ballot = 0;
  std::vector<int> members{};  ///< In ascending order.

  void write(WireWriter& writer) const;
  static Proposal read(WireReader& reader);
};

/// How long to wait for ranks to enter an agreement.
struct Patience {
  std::chrono::milliseconds timeout{0};  ///< For a rank that answers.
  std::chrono::milliseconds silence{0};  ///< For a rank that does not.
  std::vector<int> late{};               ///< Ranks that get little of either, in ascending order.

  bool is_late(int rank) const { return std::ranges::binary_search(late, rank); }
};

/// What one rank asks of another. The reply is an AcceptorState.
struct AgreementRequest {
  enum class Kind : std::uint8_t {
    vote,    ///< From a leader, with a proposal.
    follow,  ///< From a rank that waits for the decision, with its patience.
  };

  Kind kind = Kind::vote;
  Proposal proposal{};
  Patience patience{};

  void write(WireWriter& writer) const;
  static AgreementRequest read(WireReader& reader);
};

/// Where a rank stands on one agreement.
struct AcceptorState {
  enum class Standing : std::uint8_t {
    present,     ///< The rank has the group, or is about to make it.
    withdrawn,   ///< It has destroyed its communicator, but votes.
    abstains,    ///< It is exiting, has not voted, and never will.
    forgotten,   ///< It may have voted, but remembers nothing and votes no more.
    superseded,  ///< The same, and it is in a group that has come of this one.
  };

  Standing standing = Standing::present;
  bool has_entered = false;  ///< The rank's program is waiting to be a member.
  bool can_lead = false;
  bool is_decided = false;  ///< `accepted` is final.
  std::uint64_t promised = 0;
  Proposal accepted{};

  /// What the rank's FailureDetector knows, as ranks of the job.
  std::vector<int> lost{};
  std::vector<int> lost_without_vote{};

  bool votes() const { return standing <= Standing::withdrawn; }

  void consider(const Proposal& proposal);

  /// Takes a decision, unless it may have been overruled.
  void learn(const Proposal& decision);

  void write(WireWriter& writer) const;
  static AcceptorState read(WireReader& reader);
};

/// A leader's notice that it has no quorum.
struct QuorumFailure {
  std::vector<int> missing;  ///< The ranks that may be alive, and that it has not reached.
  std::string cause;

  void write(WireWriter& writer) const;
  static QuorumFailure read(WireReader& reader);
};

}  // namespace gloo_rocm
