// The failure detector, which shows a death even to ranks that have no link to the dead rank.
//
// The ranks of a job form a ring: each keeps an idle monitoring connection to the next rank that is
// still there. A rank that leaves says goodbye on all of its monitoring connections. A rank whose
// connection closes without a goodbye has died, unless it reconnects. There are no heartbeats, so
// silence is never taken for death.
//
// This class only decides. It has no sockets and no clock, so that tests can simulate both.
#pragma once

#include <algorithm>
#include <chrono>
#include <cstdint>
#include <deque>
#include <map>
#include <optional>
#include <set>
#include <vector>

#include "gloo_rocm/plan/plan.h"
#include "support/deadline.h"

namespace gloo_rocm {

class FailureDetector {
 public:
  using Time = Clock::time_point;

  class Owner {
   public:
    /// Opens a monitoring connection, in place of any that is still being opened. The outcome comes
    /// later, through on_connected() or on_connect_failed().
    virtual void connect(int rank, std::chrono::milliseconds timeout) = 0;

    virtual void on_death(int rank) = 0;
    virtual void on_all_peers_gone() = 0;

   protected:
    ~Owner() = default;
  };

  enum class Direction : std::uint8_t { incoming, outgoing };
  enum class ConnectFailure : std::uint8_t { refused, dropped, silent };

  /// A reset proves nothing, because a firewall may have sent it. No firewall closes in order.
  enum class Closure : std::uint8_t { reset, closed, goodbye };

  /// The agreements in which a peer has voted, as far as it has said so before its connection
  /// closed. None if it has not said anything.
  using Votes = std::optional<std::deque<std::uint64_t>>;

  FailureDetector(Group job, Owner& owner) : job_(job), owner_(owner) {}

  void on_connected(int rank, Direction direction);
  void on_connect_failed(ConnectFailure failure, Time now);
  void on_closed(int rank, Direction direction, Closure closure, Votes votes, Time now);

  /// This process lacks a descriptor or memory. Meanwhile its links still show a death.
  void on_own_error(Time now);

  /// Monitors none of these ranks from now on. True if the outgoing connection is thereby given up.
  /// That connection must stay open as an incoming one, or the peer would suspect this rank.
  bool skip(const std::vector<int>& ranks, Time now);

  /// Does what is due. It must follow each of the calls above, and be called again at next_timer().
  void advance(Time now);
  Time next_timer() const;

  /// Whether this rank monitors another, or has found that there is none to monitor.
  bool is_settled() const { return !is_connecting_ && next_connect_ == Time::max(); }

  bool is_connecting() const { return is_connecting_; }

  /// The ranks that are gone for good and cannot have gone on after `agreement`.
  std::vector<int> lost(std::uint64_t agreement) const;

  /// The lost ranks that are known not to have voted in `agreement`.
  std::vector<int> lost_without_vote(std::uint64_t agreement) const;

 private:
  struct Loss {
    bool has_said_goodbye;
    Votes votes;

    bool may_have_voted(std::uint64_t agreement) const {
      return !votes || std::ranges::count(*votes, agreement) > 0;
    }
  };

  void connect_to_next();

  Group job_;
  Owner& owner_;
  std::map<int, Loss> losses_;
  std::set<int> skipped_;
  std::map<int, Time> suspects_;  // Ranks gone without a goodbye, and when they count as dead.

  int distance_ = 1;  // To the rank that this rank monitors, or is trying to.
  bool is_connecting_ = false;
  bool is_monitoring_ = false;
  Time next_connect_{};
  bool has_met_silence_ = false;  // Some rank that this one has passed over may still be there.
};

}  // namespace gloo_rocm
