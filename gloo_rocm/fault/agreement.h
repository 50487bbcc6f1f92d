// One rank's part in agreeing on the members of a new group, though ranks may die or be cut off
// meanwhile.
//
// The lowest rank that can be reached leads, whether or not its own program has entered. The others
// form a chain: each follows the nearest lower rank that answers, and asks it now and then whether
// there is a decision. A rank that is followed looks for a rank to follow in turn, and leads if it
// finds none. So no rank but the leader talks to many ranks, and the leader's successor takes over
// when the leader dies.
//
// This class only decides. It has no sockets and no clock, so that tests can simulate both.
#pragma once

#include <chrono>
#include <exception>
#include <optional>
#include <set>
#include <vector>

#include "gloo_rocm/fault/leader.h"

namespace gloo_rocm {

class Agreement final : private Queries::Owner {
 public:
  using Time = Clock::time_point;

  class Owner {
   public:
    /// Makes one attempt at a query. Its outcome comes later, through on_attempt().
    virtual void send(int rank, const AgreementRequest& request,
                      std::chrono::milliseconds timeout) = 0;
    virtual void cancel(int rank) = 0;

    /// These send notices, for on_decision(), on_failure() and on_news_of().
    virtual void announce(const std::vector<int>& ranks, const Proposal& decision,
                          bool is_relayed) = 0;
    virtual void announce(const std::vector<int>& ranks, const QuorumFailure& failure) = 0;
    virtual void announce_news(const std::vector<int>& ranks) = 0;

    /// Has this rank's acceptor consider `proposal`. Returns its state, but for the two fields
    /// about entering and leading.
    virtual AcceptorState vote(const Proposal& proposal) = 0;

   protected:
    ~Owner() = default;
  };

  struct Config {
    int rank = 0;
    Absences::Config group;
    std::size_t window = 16;  ///< As for Queries.
  };

  Agreement(Config config, AcceptorState& acceptor, Owner& owner);

  /// This rank's program wants to be a member. It waits until the acceptor has the decision, or
  /// until there is an error().
  void enter(Patience patience, Time now);
  const std::exception_ptr& error() const { return error_; }

  /// Ends this rank's part, until it enters again.
  void fail(const std::exception_ptr& error) noexcept;

  /// This rank gives up the group. Tells the ranks that are waiting for it.
  void leave() noexcept;

  AcceptorState on_request(int from, const AgreementRequest& request, Time now);
  void on_attempt(int rank, QueryOutcome outcome, const AcceptorState& state, Time now);
  void on_decision(const Proposal& decision, bool is_relayed);
  void on_failure(QuorumFailure failure, Time now);

  /// The rank may have entered, left or died.
  void on_news_of(int rank, Time now);

  /// Does what is due. It must follow each of the calls above, and be called again at next_timer().
  void advance(Time now);
  Time next_timer() const;

 private:
  enum class Role : std::uint8_t {
    idle,
    searching,  ///< For a lower rank to follow.
    following,
    leading,
    checking,  ///< Whether this rank reaches a rank that the leader has missed.
  };

  void send(int rank, std::chrono::milliseconds timeout) override;
  void cancel(int rank) override { owner_.cancel(rank); }

  AcceptorState own_state(const Proposal& proposal);
  void take_patience(Patience patience, Time now);
  void become(Role role);
  void ask(int rank, Time start);
  void search(Time now, std::optional<int> passed_over = std::nullopt);
  void widen_search(Time now);
  void follow(int rank, Time now);
  void lead(Time now);
  void on_reply(int rank, QueryOutcome outcome, const AcceptorState& state, Time now);
  void conclude(const Leader::Result& result, Time now);
  void give_up(const QuorumFailure& failure);

  const Group group_;
  AcceptorState& acceptor_;
  Owner& owner_;
  Queries queries_;
  Absences absences_;

  bool has_entered_ = false;
  bool can_lead_ = true;
  std::exception_ptr error_;
  Patience patience_;
  Time end_of_waiting_{};
  Time now_{};  // Of the current advance().
  std::set<int> followers_;
  std::optional<int> surveyor_;  // The last leader that has found that this rank had not entered.

  Role role_ = Role::idle;
  int searched_ = 0;  // The lowest rank that the search has asked.
  int batch_ = 1;     // How many ranks the search asks next.
  int followed_ = 0;
  std::chrono::milliseconds pause_{0};  // Before the followed rank is asked again.
  Time next_question_{};
  std::optional<Leader> leader_;
  std::optional<Time> own_vote_due_;  // A leader asks itself without the network.
  QuorumFailure failure_;             // What is being checked.
};

}  // namespace gloo_rocm
