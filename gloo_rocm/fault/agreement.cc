#include "gloo_rocm/fault/agreement.h"

#include <algorithm>
#include <utility>

#include "support/remote_error.h"

namespace gloo_rocm {
namespace {

using std::chrono::milliseconds;

// A search asks 1, 4, 16 and so on ranks. Batches up to this size do not wait until the ranks
// before them count as silent, so the ranks of a host that is cut off are waited for together.
constexpr int kLargestEarlyBatch = 16;

// How many of the ranks that a leader has missed each other rank tries for itself.
constexpr int kMostChecked = 3;

}  // namespace

Agreement::Agreement(Config config, AcceptorState& acceptor, Owner& owner)
    : group_{config.rank, config.group.size},
      acceptor_(acceptor),
      owner_(owner),
      queries_(*this, config.window),
      absences_(std::move(config.group)) {}

void Agreement::enter(Patience patience, Time now) {
  if (acceptor_.is_decided) return;
  error_ = nullptr;
  has_entered_ = can_lead_ = true;
  if (patience.late.empty()) patience.late = patience_.late;
  take_patience(std::move(patience), now);
  if (role_ == Role::idle) search(now);
  if (role_ == Role::following) ask(followed_, now);
  on_news_of(group_.rank, now);
  // That leader is waiting for this rank, and may not ask again for some seconds.
  if (surveyor_) owner_.announce_news({*std::exchange(surveyor_, std::nullopt)});
}

void Agreement::take_patience(Patience patience, Time now) {
  patience_ = std::move(patience);
  patience_.silence = std::clamp(patience_.silence, milliseconds(0), timers::kSilence);
  const auto longest = std::chrono::floor<milliseconds>(Time::max() - now);
  end_of_waiting_ = now + std::clamp(patience_.timeout, milliseconds(0), longest);
}

void Agreement::fail(const std::exception_ptr& error) noexcept {
  if (std::exchange(has_entered_, false)) error_ = error;
  can_lead_ = false;
  become(Role::idle);
}

void Agreement::leave() noexcept try {
  if (surveyor_) followers_.insert(*surveyor_);
  if (!acceptor_.is_decided && !followers_.empty())
    owner_.announce_news({followers_.begin(), followers_.end()});
} catch (const std::bad_alloc&) {
  return;  // They find out when they next ask.
}

void Agreement::give_up(const QuorumFailure& failure) {
  fail(std::make_exception_ptr(RemoteError::peer(failure.missing.front(), failure.cause)));
}

AcceptorState Agreement::own_state(const Proposal& proposal) {
  AcceptorState state = owner_.vote(proposal);
  state.has_entered = has_entered_;
  state.can_lead =
      can_lead_ && state.standing == AcceptorState::Standing::present && !state.is_decided;
  return state;
}

// A rank that has not entered asks a lower rank only when it has been asked itself.
AcceptorState Agreement::on_request(int from, const AgreementRequest& request, Time now) {
  const AcceptorState state = own_state(request.proposal);
  if (request.kind == AgreementRequest::Kind::vote) {
    if (!has_entered_) surveyor_ = from;
    if (role_ == Role::leading && from < group_.rank) follow(from, now);
    return state;
  }
  if (from < group_.rank) return state;
  followers_.insert(from);
  if (has_entered_ || !state.can_lead || role_ == Role::leading) return state;
  take_patience(request.patience, now);
  if (role_ == Role::idle) search(now);
  if (role_ == Role::following) ask(followed_, std::max(now, next_question_));
  return state;
}

void Agreement::become(Role role) {
  queries_.clear();
  leader_.reset();
  own_vote_due_.reset();
  role_ = role;
}

void Agreement::ask(int rank, Time start) {
  if (rank != group_.rank) {
    const bool is_brief = role_ == Role::checking || patience_.is_late(rank);
    queries_.ask(rank, start, is_brief ? milliseconds(0) : patience_.silence);
  } else if (!own_vote_due_ || start < *own_vote_due_) {
    own_vote_due_ = start;
  }
}

void Agreement::send(int rank, milliseconds timeout) {
  AgreementRequest request;
  if (role_ == Role::leading) {
    request.proposal = leader_->proposal();
  } else {
    request.kind = AgreementRequest::Kind::follow;
    request.patience = patience_;
    request.patience.timeout = std::chrono::floor<milliseconds>(end_of_waiting_ - now_);
  }
  owner_.send(rank, request, timeout);
}

// Ranks that were absent earlier may be back, but `passed_over` has only just been asked.
void Agreement::search(Time now, std::optional<int> passed_over) {
  become(Role::searching);
  absences_.forget_all_but(passed_over);
  searched_ = group_.rank;
  batch_ = 1;
  on_reply(group_.rank, QueryOutcome::answered, own_state({}), now);
  if (role_ == Role::searching) widen_search(now);
}

void Agreement::widen_search(Time now) {
  for (int left = batch_; left > 0 && searched_ > 0;) {
    if (absences_.contains(--searched_)) continue;
    ask(searched_, now);
    --left;
  }
  batch_ *= 4;
  if (queries_.is_empty()) lead(now);
}

void Agreement::follow(int rank, Time now) {
  const bool is_again = role_ == Role::following && rank == followed_;
  pause_ = is_again ? timers::next_pause(pause_) : timers::kFirstPause;
  become(Role::following);
  followed_ = rank;
  next_question_ = now + pause_;
  if (has_entered_) ask(rank, next_question_);
}

void Agreement::lead(Time now) {
  become(Role::leading);
  leader_.emplace(Leader::Context{group_, absences_, patience_, end_of_waiting_,
                                  [this](int rank, Time start) { ask(rank, start); },
                                  [this] { queries_.clear(), own_vote_due_.reset(); }},
                  now);
}

void Agreement::on_attempt(int rank, QueryOutcome outcome, const AcceptorState& state, Time now) {
  if (outcome == QueryOutcome::partly_refused && absences_.is_lost(rank))
    outcome = QueryOutcome::refused;
  if (const auto last = queries_.on_attempt(rank, outcome, now)) on_reply(rank, *last, state, now);
  if (role_ != Role::searching) return;
  if (queries_.is_empty() || (batch_ <= kLargestEarlyBatch && queries_.have_all_missed()))
    widen_search(now);
}

void Agreement::on_reply(int rank, QueryOutcome outcome, const AcceptorState& state, Time now) {
  absences_.note(rank, outcome, state);
  const bool is_present = !absences_.contains(rank);
  if (rank == group_.rank && !is_present)
    return fail(std::make_exception_ptr(Error("this process is exiting")));
  if (outcome == QueryOutcome::answered && state.standing == AcceptorState::Standing::superseded)
    return fail(std::make_exception_ptr(ExcludedError("the group has gone on without it")));

  // A rank that knows the decision was alive after this leader's promise, so the ballot may take
  // the decision over, whatever this rank has accepted before.
  if (is_present && state.is_decided) {
    const std::uint64_t ballot = leader_ ? leader_->proposal().ballot : 0;
    on_decision({std::max(ballot, state.accepted.ballot), state.accepted.members}, true);
    if (acceptor_.is_decided) return;
  }
  if (role_ == Role::checking) {
    if (is_present) return search(now);
    if (queries_.is_empty()) give_up(failure_);
  } else if (is_present && state.can_lead && rank < group_.rank) {
    follow(rank, now);
  } else if (role_ == Role::leading) {
    leader_->on_reply(rank, is_present ? &state : nullptr, now);
  } else if (role_ == Role::following) {
    search(now, rank);
  }
}

// A decision that has not come from its leader goes up the chain, since that leader may have died.
void Agreement::on_decision(const Proposal& decision, bool is_relayed) {
  if (acceptor_.is_decided) return;
  acceptor_.learn(decision);
  if (!acceptor_.is_decided) return;
  become(Role::idle);
  if (is_relayed && !followers_.empty())
    owner_.announce({followers_.begin(), followers_.end()}, decision, true);
}

// The fault may lie with the leader's own connections, and then another rank can do better.
void Agreement::on_failure(QuorumFailure failure, Time now) {
  std::erase_if(failure.missing, [this](int rank) { return rank >= group_.size; });
  if (!has_entered_ || acceptor_.is_decided || failure.missing.empty() || role_ == Role::checking)
    return;
  if (std::ranges::count(failure.missing, group_.rank) > 0) return;
  become(Role::checking);
  failure_ = std::move(failure);
  for (int i = 0; i < kMostChecked; ++i)
    ask(failure_.missing[(group_.rank * kMostChecked + i) % failure_.missing.size()], now);
}

void Agreement::on_news_of(int rank, Time now) {
  if (role_ == Role::leading) leader_->on_news_of(rank, now);
  if (role_ == Role::following && rank == followed_) ask(rank, now);
}

void Agreement::advance(Time now) {
  now_ = now;
  while (role_ == Role::leading) {
    if (own_vote_due_ && *own_vote_due_ <= now) {
      own_vote_due_.reset();
      on_reply(group_.rank, QueryOutcome::answered, own_state(leader_->proposal()), now);
    } else if (leader_->next_timer() > now) {
      break;
    } else if (std::optional<Leader::Result> result = leader_->advance(now)) {
      conclude(*result, now);
    }
  }
  queries_.advance(now);
}

// A leader that finds no member cannot reach the ranks that wait for it, so it leaves them to lead.
void Agreement::conclude(const Leader::Result& result, Time now) {
  if (const Proposal* decision = std::get_if<Proposal>(&result)) {
    on_decision(*decision, false);
    acceptor_.is_decided ? owner_.announce(group_.others(), *decision, false) : search(now);
  } else if (const QuorumFailure* failure = std::get_if<QuorumFailure>(&result)) {
    std::vector<int> voters = group_.others();
    std::erase_if(voters, [this](int rank) { return absences_.contains(rank); });
    owner_.announce(voters, *failure);
    give_up(*failure);
  } else {
    can_lead_ = has_entered_;
    has_entered_ ? search(now) : become(Role::idle);
  }
}

Agreement::Time Agreement::next_timer() const {
  return std::min({queries_.next_timer(), own_vote_due_.value_or(Time::max()),
                   leader_ ? leader_->next_timer() : Time::max()});
}

}  // namespace gloo_rocm
