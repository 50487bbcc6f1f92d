#include "gloo_rocm/fault/absences.h"

#include "control/peer_info.h"
#include "support/text.h"

namespace gloo_rocm {

void Absences::note(int rank, QueryOutcome outcome, const AcceptorState& state) {
  if (outcome != QueryOutcome::answered) {
    absent_[rank] = outcome == QueryOutcome::refused ? Kind::refused : Kind::silent;
    return;
  }
  lost_.insert(state.lost.begin(), state.lost.end());
  lost_without_vote_.insert(state.lost_without_vote.begin(), state.lost_without_vote.end());
  if (state.votes()) {
    absent_.erase(rank);
  } else if (state.standing == AcceptorState::Standing::abstains) {
    absent_[rank] = Kind::refused;
    lost_.insert(config_.job_rank(rank));
    lost_without_vote_.insert(config_.job_rank(rank));
  } else {
    absent_[rank] = Kind::forgotten;
  }
}

bool Absences::is_lost(int rank) const {
  return lost_.contains(config_.job_rank(rank)) || config_.has_ended(rank);
}

void Absences::forget_refusals() {
  std::erase_if(absent_, [](const auto& entry) { return entry.second == Kind::refused; });
}

void Absences::forget_all_but(std::optional<int> rank) {
  std::erase_if(absent_, [rank](const auto& entry) { return entry.first != rank; });
}

// The voters must outnumber all ranks that could have made another decision: the absent ranks that
// may be alive, together with the dead ranks that may have voted with them. Of two equal sides, the
// side with the lowest rank wins. If no absent rank may be alive, nobody holds another decision.
std::optional<QuorumFailure> Absences::check_quorum() const {
  std::vector<int> maybe_alive;
  std::vector<int> other_side;
  for (const auto& [rank, kind] : absent_) {
    const bool is_dead = kind == Kind::refused && is_lost(rank);  // A firewall may refuse too.
    if (!is_dead) maybe_alive.push_back(rank);
    if (!is_dead || !lost_without_vote_.contains(config_.job_rank(rank)))
      other_side.push_back(rank);
  }
  const std::size_t voters = config_.size - absent_.size();
  int lowest_voter = 0;
  while (contains(lowest_voter)) ++lowest_voter;
  if (maybe_alive.empty() || voters > other_side.size() ||
      (voters == other_side.size() && lowest_voter < other_side.front())) {
    return std::nullopt;
  }
  const std::size_t dead_voters = other_side.size() - maybe_alive.size();
  return QuorumFailure{
      maybe_alive,
      concat("it reaches only ", voters, " of the ", voters + maybe_alive.size(),
             " ranks that may be alive, and not ", describe_ranks(maybe_alive),
             dead_voters > 0 ? concat(", with which ", dead_voters, " of the dead may have voted")
                             : "")};
}

}  // namespace gloo_rocm
