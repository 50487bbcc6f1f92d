#include "gloo_rocm/fault/paxos.h"

#include <algorithm>
#include <utility>

#include "control/peer_info.h"
#include "gloo_rocm/core/settings.h"
#include "support/remote_error.h"

namespace gloo_rocm {

void Proposal::write(WireWriter& writer) const {
  write_ranks(writer.put(ballot), members);
}

Proposal Proposal::read(WireReader& reader) {
  return {reader.get<std::uint64_t>(), read_ranks(reader, kMaxRanks)};
}

void AcceptorState::write(WireWriter& writer) const {
  accepted.write(
      writer.put(has_group).put(is_shrinking).put(is_decided).put(abstains).put(promised));
  write_ranks(writer, lost);
  write_ranks(writer, lost_without_vote);
}

AcceptorState AcceptorState::read(WireReader& reader) {
  return {reader.get<bool>(),
          reader.get<bool>(),
          reader.get<bool>(),
          reader.get<bool>(),
          reader.get<std::uint64_t>(),
          Proposal::read(reader),
          read_ranks(reader, kMaxRanks),
          read_ranks(reader, kMaxRanks)};
}

void AcceptorState::consider(const Proposal& proposal) {
  if (is_decided || proposal.ballot < promised) return;
  promised = proposal.ballot;
  if (!proposal.members.empty()) accepted = proposal;
}

// The notice may be from a leader that has died with all its voters. A later ballot then counts
// them out, and may decide on something else.
void AcceptorState::learn(const Proposal& decision) {
  if (!is_decided && decision.ballot >= promised) decide(decision);
}

void AcceptorState::decide(const Proposal& decision) {
  is_decided = true;
  accepted = decision;
}

Proposer::Proposer(Config config, Time now)
    : config_(std::move(config)),
      end_of_waiting_(now + std::min(config_.timeout, std::chrono::floor<std::chrono::milliseconds>(
                                                          Time::max() - now))),
      last_chance_(now + timers::kLastChance) {}

std::optional<Proposer::Round> Proposer::next(const std::vector<Reply>& replies, Time now) {
  for (const Reply& reply : replies) note(reply, now);
  if (decision_) return std::nullopt;
  const auto is_leader = [this](const Reply& reply) {
    return reply.rank < config_.group.rank && reply.state.is_shrinking;
  };
  switch (phase_) {
    case Phase::wait: searched_ = 0; return find_leader();
    case Phase::find_leader:
      return std::ranges::any_of(replies, is_leader) ? wait() : find_leader();
    case Phase::pre_vote: return has_quorum(replies) ? prepare() : wait();
    case Phase::prepare: return has_quorum(replies) ? propose(replies, now) : wait();
    case Phase::accept: break;
  }
  if (!has_quorum(replies)) return wait();
  decision_ = proposal_;
  has_led_ = true;
  return std::nullopt;
}

void Proposer::note(const Reply& reply, Time now) {
  if (reply.outcome != RpcOutcome::answered) {
    absent_[reply.rank] = {reply.outcome, now + timers::kLastChance};
    return;
  }
  const AcceptorState& state = reply.state;
  if (state.abstains) {
    if (reply.rank == config_.group.rank) throw Error("this process is exiting");
    absent_[reply.rank] = {RpcOutcome::refused, now};
    lost_.insert(config_.job_rank(reply.rank));
    lost_without_vote_.insert(config_.job_rank(reply.rank));
  }
  lost_.insert(state.lost.begin(), state.lost.end());
  lost_without_vote_.insert(state.lost_without_vote.begin(), state.lost_without_vote.end());
  highest_ballot_ = std::max(highest_ballot_, state.promised);
  if (!state.is_decided) return;
  const std::vector<int>& members = state.accepted.members;
  if (members.empty() || members.back() >= config_.group.size ||
      std::ranges::adjacent_find(members, std::greater_equal()) != members.end()) {
    throw Error("the survivors' decision is damaged");
  }
  decision_ = state.accepted;
}

// Pauses, and then looks whether this rank has been told the decision.
Proposer::Round Proposer::wait() {
  phase_ = Phase::wait;
  return {
      {config_.group.rank}, {}, std::exchange(pause_, std::min(2 * pause_, timers::kLongestPause))};
}

// A rank that has failed to answer is not asked again, since each silence takes a while.
Proposer::Round Proposer::ask(Phase phase, int first, int end) {
  phase_ = phase;
  Round round{{}, phase >= Phase::prepare ? proposal_ : Proposal()};
  for (int rank = first; rank < std::min(end, config_.group.size); ++rank) {
    if (!absent_.contains(rank)) round.ranks.push_back(rank);
  }
  return round;
}

// Most ranks find a leader in the first batch, so a large group does not ask everyone about
// everyone. A rank that finds no leader leads.
Proposer::Round Proposer::find_leader() {
  constexpr int kBatch = 16;
  if (searched_ < config_.group.rank) {
    searched_ += kBatch;
    return ask(Phase::find_leader, searched_ - kBatch, searched_);
  }
  return has_won_pre_vote_ ? prepare() : ask(Phase::pre_vote, 0, config_.group.size);
}

// No other rank can have the same ballot.
//
// As in Raft, a pre-vote comes first, so that nobody votes where there is no quorum. A vote is
// announced to the voter's neighbours. If one of them is killed before it has read that, its kernel
// resets the connection instead of closing it, and so its death can no longer be proved.
Proposer::Round Proposer::prepare() {
  has_won_pre_vote_ = true;
  proposal_ = {(highest_ballot_ / kMaxRanks + 1) * kMaxRanks + config_.group.rank};
  return ask(Phase::prepare, 0, config_.group.size);
}

// Members that an acceptor has accepted may have been decided, so those of the highest ballot stay.
Proposer::Round Proposer::propose(const std::vector<Reply>& promises, Time now) {
  const auto is_yet_to_come = [&](const Reply& reply) {
    return reply.state.has_group && !reply.state.is_shrinking && now < end_of_waiting_ &&
           (now < last_chance_ || std::ranges::count(config_.late, reply.rank) == 0);
  };
  const auto accepted_ballot = [](const Reply& reply) { return reply.state.accepted.ballot; };
  proposal_.members =
      std::ranges::max_element(promises, {}, accepted_ballot)->state.accepted.members;
  if (!proposal_.members.empty()) return ask(Phase::accept, 0, config_.group.size);

  if (std::ranges::any_of(promises, is_yet_to_come)) {
    // A rank that has missed one query must not be lost while all ranks wait for another.
    has_asked_twice_ = false;
    std::erase_if(absent_, [now](const auto& entry) {
      return entry.second.outcome == RpcOutcome::silent && entry.second.retry <= now;
    });
    return wait();
  }
  for (const Reply& reply : promises) {
    if (reply.state.is_shrinking) proposal_.members.push_back(reply.rank);
  }
  std::ranges::sort(proposal_.members);
  return ask(Phase::accept, 0, config_.group.size);
}

// False if it is worth another try.
//
// The voters must outnumber all ranks that could have made another decision: the absent ranks that
// may be alive, together with the dead ranks that may have voted with them. Of two equal sides, the
// side with the lowest rank wins. If no absent rank may be alive, nobody holds another decision.
bool Proposer::has_quorum(const std::vector<Reply>& replies) {
  std::vector<int> voters;
  for (const Reply& reply : replies) {
    if (absent_.contains(reply.rank)) continue;
    if (phase_ != Phase::pre_vote && reply.state.promised != proposal_.ballot) return false;
    voters.push_back(reply.rank);
  }
  std::vector<int> maybe_alive;
  std::vector<int> other_side;
  for (const auto& [rank, absence] : absent_) {
    // A refusal alone may be a firewall's.
    const int job_rank = config_.job_rank(rank);
    const bool is_dead = absence.outcome == RpcOutcome::refused &&
                         (lost_.contains(job_rank) || config_.has_ended(rank));
    if (!is_dead) maybe_alive.push_back(rank);
    if (!is_dead || !lost_without_vote_.contains(job_rank)) other_side.push_back(rank);
  }
  if (maybe_alive.empty() || voters.size() > other_side.size() ||
      (voters.size() == other_side.size() && std::ranges::min(voters) < other_side.front())) {
    return true;
  }
  if (!std::exchange(has_asked_twice_, true)) {
    absent_.clear();
    return false;
  }
  const std::size_t dead_voters = other_side.size() - maybe_alive.size();
  throw RemoteError::peer(
      maybe_alive.front(), "it reaches only ", voters.size(), " of the ",
      voters.size() + maybe_alive.size(), " ranks that may be alive, and not ",
      describe_ranks(maybe_alive),
      dead_voters > 0 ? concat(", with which ", dead_voters, " of the dead may have voted") : "",
      ". To go on without a majority, list the members with shrink_to");
}

}  // namespace gloo_rocm
