// Decides when a rank that is being asked counts as absent. One query that goes unanswered proves
// nothing, since TCP repeats a lost packet only after a second or more. So a rank is asked again
// and again, each time over a new connection and with more time.
//
// This class has no sockets and no clock, so that tests can simulate both.
#pragma once

#include <chrono>
#include <cstdint>
#include <map>
#include <optional>
#include <set>
#include <utility>

#include "support/deadline.h"

namespace gloo_rocm {

enum class QueryOutcome : std::uint8_t {
  answered,
  refused,
  partly_refused,  ///< One address has refused, but it may be another host's, and one is silent.
  silent,
};

class Queries {
 public:
  using Time = Clock::time_point;

  class Owner {
   public:
    /// Makes one attempt, whose outcome comes later, through on_attempt().
    virtual void send(int rank, std::chrono::milliseconds timeout) = 0;

    /// That outcome must no longer come.
    virtual void cancel(int rank) = 0;

   protected:
    ~Owner() = default;
  };

  /// At most `window` attempts are under way at once.
  Queries(Owner& owner, std::size_t window) : owner_(owner), window_(window) {}

  /// Asks `rank` from `start` on, and for as long as `silence`. If the rank is being asked already,
  /// this only brings the next attempt forward.
  void ask(int rank, Time start, std::chrono::milliseconds silence);

  /// Returns the final outcome, which is never `partly_refused`, or none if there will be another
  /// attempt.
  std::optional<QueryOutcome> on_attempt(int rank, QueryOutcome outcome, Time now);

  void clear();

  bool is_empty() const { return queries_.empty(); }

  /// Whether each rank that is being asked has missed an attempt.
  bool have_all_missed() const;

  /// Starts the attempts that are due. It must follow each of the calls above, and be called again
  /// at next_timer().
  void advance(Time now);
  Time next_timer() const;

 private:
  struct Query {
    std::chrono::milliseconds silence;
    std::optional<Time> due{};  // None while an attempt is under way.
    Time end{};
    int attempts = 0;
  };

  void schedule(int rank, Query& query, Time due);

  Owner& owner_;
  const std::size_t window_;
  std::map<int, Query> queries_;
  std::set<std::pair<Time, int>> waiting_;  // The queries that have a `due`.
};

}  // namespace gloo_rocm
