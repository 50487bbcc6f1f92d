#include "gloo_rocm/fault/leader.h"

#include <algorithm>
#include <utility>

#include "gloo_rocm/core/settings.h"

namespace gloo_rocm {

Leader::Leader(Context context, Time now) : context_(std::move(context)) {
  begin(Phase::survey, now);
}

// No other rank can have the same ballot.
void Leader::begin(Phase phase, Time start) {
  context_.cancel();
  phase_ = phase;
  if (phase == Phase::survey) proposal_ = {};
  if (phase == Phase::prepare)
    proposal_ = {(highest_ballot_ / kMaxRanks + 1) * kMaxRanks + context_.group.rank};
  unanswered_.clear();
  entered_.clear();
  awaited_.clear();
  last_accepted_ = {};
  is_outbid_ = is_waiting_ = false;
  for (int rank = 0; rank < context_.group.size; ++rank) {
    ask_again_if_silent(rank, start);
    if (context_.absences.contains(rank)) continue;
    unanswered_.insert(rank);
    context_.ask(rank, start);
  }
}

// A rank that has been silent must not be lost while all ranks wait for another.
void Leader::ask_again_if_silent(int rank, Time now) const {
  if (phase_ == Phase::survey && context_.absences.is_silent(rank))
    context_.ask(rank, now + timers::kLastChance);
}

void Leader::retry(Time now) {
  begin(Phase::survey, now + std::exchange(pause_, timers::next_pause(pause_)));
}

void Leader::on_reply(int rank, const AcceptorState* state, Time now) {
  unanswered_.erase(rank);
  const auto previous = awaited_.extract(rank);
  if (state == nullptr) return ask_again_if_silent(rank, now);
  highest_ballot_ = std::max({highest_ballot_, state->promised, state->accepted.ballot});
  is_outbid_ |= phase_ != Phase::survey && state->promised != proposal_.ballot;
  if (state->accepted.ballot > last_accepted_.ballot) last_accepted_ = state->accepted;
  if (state->has_entered) {
    entered_.insert(rank);
  } else if (state->standing == AcceptorState::Standing::present) {
    const auto pause = previous ? timers::next_pause(previous.mapped()) : timers::kFirstPause;
    awaited_.emplace(rank, pause);
    // A rank that has just been resumed answers before its program can enter.
    if (ever_awaited_.insert(rank).second)
      last_chance_ = now + std::min(timers::kLastChance, context_.patience.silence);
    if (phase_ == Phase::survey) context_.ask(rank, now + pause);
  }
}

void Leader::on_news_of(int rank, Time now) {
  if (phase_ != Phase::survey) return;
  if (awaited_.contains(rank) || context_.absences.is_silent(rank)) context_.ask(rank, now);
}

// Members that an acceptor has accepted may have been decided, so no other rank can come in.
Leader::Time Leader::end_of_waiting() const {
  if (awaited_.empty() || entered_.empty() || !last_accepted_.members.empty()) return {};
  const bool are_all_late = std::ranges::all_of(
      awaited_, [this](const auto& entry) { return context_.patience.is_late(entry.first); });
  return are_all_late ? last_chance_ : std::max(last_chance_, context_.end_of_waiting);
}

std::optional<Leader::Result> Leader::advance(Time now) {
  if (!unanswered_.empty()) return std::nullopt;
  if (std::optional<QuorumFailure> failure = context_.absences.check_quorum()) {
    // The proof that a rank has died may come a little after its refusal.
    if (std::exchange(has_asked_twice_, true)) return std::move(*failure);
    context_.absences.forget_refusals();
    begin(Phase::survey, now + timers::kNoticeGrace);
    return std::nullopt;
  }
  if (is_outbid_) {
    retry(now);
  } else if (phase_ == Phase::accept) {
    return proposal_;
  } else if (now < end_of_waiting()) {
    is_waiting_ = true;
    if (phase_ == Phase::prepare) retry(now);
  } else if (entered_.empty() && last_accepted_.members.empty()) {
    return NoMembers{};
  } else if (phase_ == Phase::survey) {
    begin(Phase::prepare, now);
  } else {
    proposal_.members = last_accepted_.members;
    if (proposal_.members.empty()) proposal_.members.assign(entered_.begin(), entered_.end());
    begin(Phase::accept, now);
  }
  return std::nullopt;
}

Leader::Time Leader::next_timer() const {
  if (!unanswered_.empty()) return Time::max();
  return is_waiting_ ? end_of_waiting() : Time();
}

}  // namespace gloo_rocm
