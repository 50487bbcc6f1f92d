// The rank that runs an agreement's ballots. It surveys all ranks, waits for those that have yet to
// enter, and then asks for promises and for acceptance. So it asks most ranks three times.
//
// As in Raft, nobody votes unless the survey has found a quorum. A vote is announced to the voter's
// neighbours. If one of them is killed before it has read that, its kernel resets the connection
// instead of closing it, and so its death can no longer be proved.
#pragma once

#include <chrono>
#include <cstdint>
#include <functional>
#include <map>
#include <optional>
#include <set>
#include <variant>

#include "gloo_rocm/fault/absences.h"
#include "gloo_rocm/fault/timers.h"
#include "gloo_rocm/plan/plan.h"

namespace gloo_rocm {

class Leader {
 public:
  using Time = Clock::time_point;

  /// No rank that the leader reaches has entered.
  struct NoMembers {};
  using Result = std::variant<Proposal, QuorumFailure, NoMembers>;

  /// What the leader shares with its Agreement, which notes each outcome in `absences` first.
  struct Context {
    Group group;
    Absences& absences;
    const Patience& patience;
    const Time& end_of_waiting;

    /// Has proposal() sent to a rank, which may be this rank, from that time on.
    std::function<void(int rank, Time start)> ask;

    /// Ends all queries.
    std::function<void()> cancel;
  };

  Leader(Context context, Time now);

  const Proposal& proposal() const { return proposal_; }

  /// `state` is null if the rank is absent.
  void on_reply(int rank, const AcceptorState* state, Time now);

  /// The rank may have entered, left or died.
  void on_news_of(int rank, Time now);

  /// Goes on if a phase is over. It must be called again at next_timer().
  std::optional<Result> advance(Time now);
  Time next_timer() const;

 private:
  enum class Phase : std::uint8_t { survey, prepare, accept };

  void begin(Phase phase, Time start);
  void ask_again_if_silent(int rank, Time now) const;
  void retry(Time now);
  Time end_of_waiting() const;

  Context context_;
  std::set<int> ever_awaited_;
  Time last_chance_{};  // Counts from the first answer of the latest of those ranks.
  std::chrono::milliseconds pause_ = timers::kFirstPause;  // Before the next try.
  std::uint64_t highest_ballot_ = 0;
  bool has_asked_twice_ = false;

  // Of the current phase.
  Phase phase_ = Phase::survey;
  Proposal proposal_;
  std::set<int> unanswered_;
  std::set<int> entered_;
  std::map<int, std::chrono::milliseconds> awaited_;  // With the pause before the next query.
  Proposal last_accepted_;
  bool is_outbid_ = false;
  bool is_waiting_ = false;  // Only for ranks to enter.
};

}  // namespace gloo_rocm
