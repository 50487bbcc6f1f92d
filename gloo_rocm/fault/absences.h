// What one rank knows of the ranks that take no part in an agreement, and whether the others are
// enough to decide without them.
#pragma once

#include <functional>
#include <map>
#include <optional>
#include <set>
#include <vector>

#include "gloo_rocm/fault/paxos.h"
#include "gloo_rocm/fault/queries.h"

namespace gloo_rocm {

class Absences {
 public:
  struct Config {
    int size = 0;  ///< Of the group.
    std::function<int(int rank)> job_rank;

    /// Whether the rank was a process on this host, and has ended.
    std::function<bool(int rank)> has_ended;
  };

  explicit Absences(Config config) : config_(std::move(config)) {}

  /// Takes the final outcome of a query. `state` counts only if the rank has answered.
  void note(int rank, QueryOutcome outcome, const AcceptorState& state);

  bool contains(int rank) const { return absent_.contains(rank); }
  bool is_silent(int rank) const { return contains(rank) && absent_.at(rank) == Kind::silent; }

  /// Whether something other than a refusal shows that the rank is gone.
  bool is_lost(int rank) const;

  /// These two have absent ranks asked again.
  void forget_refusals();
  void forget_all_but(std::optional<int> rank);

  /// None if the ranks that are not absent are a quorum.
  std::optional<QuorumFailure> check_quorum() const;

 private:
  enum class Kind : std::uint8_t { refused, silent, forgotten };

  Config config_;
  std::map<int, Kind> absent_;
  std::set<int> lost_;  // These two have ranks of the job.
  std::set<int> lost_without_vote_;
};

}  // namespace gloo_rocm
