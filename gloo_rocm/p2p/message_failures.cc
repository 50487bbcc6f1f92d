// The part of PointToPoint that ends sends and receives with an error.
#include <algorithm>
#include <utility>

#include "gloo_rocm/calls.h"
#include "gloo_rocm/p2p/point_to_point.h"
#include "support/log.h"
#include "support/text.h"

namespace gloo_rocm {
namespace {

using State = IncomingMessage::State;

std::string describe_room() {
  return concat("the limit is ", UnexpectedRoom::kBytes >> 20,
                " MiB, plus the size of a send that the receiver is waiting for");
}

std::string describe_rts_limit(int receiver, int sender) {
  return concat("rank ", receiver, " has reached the limit of ", P2pChannel::kMostUnansweredRts,
                " unanswered requests to send from rank ", sender,
                ", and cannot see that rank's later messages until it receives earlier ones");
}

}  // namespace

// Takes a call out of the matching, unless it can only end together with the communicator.
bool PointToPoint::try_to_withdraw(P2pCall& call) {
  if (call.is_enqueued || call.sender >= 0) return false;
  if (!call.is_send) {
    matcher_.withdraw(call);
  } else if (!peers_.at(call.peer).channel.try_to_cancel(call)) {
    return false;
  }
  owes_notice_ |= call.is_send;
  call.is_withdrawn = true;
  stop_waiting(call);
  return true;
}

bool PointToPoint::cancel(P2pCall& call) {
  if (call.is_send || call.is_withdrawn || !try_to_withdraw(call)) return false;
  finish(call, std::make_exception_ptr(AbortError(
                   concat(describe(call), " was cancelled on rank ", connections_.group().rank))));
  return true;
}

// Nothing else may refer to `call`.
void PointToPoint::fail_alone(P2pCall& call, const std::exception_ptr& cause) {
  failed_call_ = &call;
  if (call.is_enqueued) std::rethrow_exception(cause);
  const std::exception_ptr error = as_public(cause, error_context());
  failed_call_ = nullptr;
  try {
    if (is_logged(LogLevel::error)) std::rethrow_exception(error);
  } catch (const std::exception& explained) {
    log(LogLevel::error, explained.what());
  }
  finish(call, error);
}

void PointToPoint::fail_receives(const std::vector<P2pCall*>& receives,
                                 const std::exception_ptr& cause) {
  for (P2pCall* receive : receives) {
    matcher_.withdraw(*receive);
    fail_alone(*receive, cause);
  }
}

// A call may be queued behind other calls. Their progress restarts the call's timeout.
void PointToPoint::check_stall() {
  if (first_untimed_.has_passed()) {
    first_untimed_ = Deadline::never();
    for (P2pCall& call : pending_) {
      if (!call.timer) start_timer(call);
    }
  }
  while (!timers_.empty() && timers_.begin()->first.has_passed()) {
    P2pCall& call = *timers_.begin()->second;
    const Clock::time_point moved =
        call.is_send || call.sender >= 0
            ? peers_.at(call.is_send ? call.peer : call.sender).channel.last_progress()
            : matcher_.last_match_before(call);
    call.deadline = Deadline::after(
        call.timeout - std::chrono::floor<std::chrono::milliseconds>(Clock::now() - moved));
    call.deadline->has_passed() ? time_out(call) : start_timer(call);
  }
}

void PointToPoint::time_out(P2pCall& call) {
  const Group group = connections_.group();
  const auto waited = [&](const std::string& awaited, std::vector<int> ranks) {
    return CallTimeout(
        concat("rank ", group.rank, " waited ", describe(call.timeout), " in a ",
               call.is_send ? "send" : "recv", " with tag ", call.tag, " for ", awaited),
        std::move(ranks), CallTimeout::Kind::other);
  };
  failed_call_ = &call;
  if (!call.are_buffers_ready()) throw waited(kWaitsForGpu, {});
  const int peer = call.sender >= 0 ? call.sender : call.peer;
  const CallTimeout timeout =
      peer != kAnyRank
          ? waited(connections_.name(peer), {peer})
          : waited(describe_peer(call), call.senders.empty() ? group.others() : call.senders);
  if (!try_to_withdraw(call)) throw CallTimeout(timeout);
  failed_call_ = nullptr;
  const std::string limits =
      !call.is_send ? describe_limits()
      : call.is_synchronous
          ? ". A synchronous send ends only once it has a receive"
          : ". A send without a receive ends only if the receiver buffers it, for which " +
                describe_room();
  overdue_.add(call, timeout, describe_deaths(kAnyRank) + limits);
}

bool PointToPoint::end_overdue() {
  const auto diagnosed = overdue_.take_diagnosed();
  if (diagnosed.empty()) return false;
  has_timed_out_ = true;
  connections_.set_message_timeout(std::make_exception_ptr(diagnosed.back().second));
  for (const auto& [call, error] : diagnosed) fail_alone(*call, std::make_exception_ptr(error));
  return true;
}

// What becomes of the receive depends on the messages behind this one, which may be void too. So
// that is settled only once all that has arrived has been read.
void PointToPoint::on_void_message(IncomingMessage& message) {
  P2pCall& receive = *message.receiver;
  void_matches_.emplace(receive.number, &message);
  receive.is_withdrawn = true;
  stop_waiting(receive);
}

// A receive waits for another message only if no receive thereby gets the message of another.
bool PointToPoint::settle_void_matches() {
  if (void_matches_.empty()) return false;
  std::set<std::pair<std::uint64_t, int>> failed;  // The tags and peers of receives.
  for (const auto& [number, message] : std::exchange(void_matches_, {})) {
    P2pCall& receive = *message->receiver;
    const int peer = message->peer;
    const bool is_lost = message->state == State::lost;
    const bool has_others_behind =
        matcher_.has_messages(QueueKey::of(*message), message->last_before_void);
    channel_of(*message).discard(*message);
    if (!receive.is_enqueued && matcher_.is_latest_match(receive) && !has_others_behind &&
        !failed.contains({receive.tag, receive.peer})) {
      receive.sender = -1;
      receive.is_withdrawn = false;
      make_fresh(receive);
      post_receive(receive);
      continue;
    }
    failed.emplace(receive.tag, receive.peer);
    if (is_lost) {
      lose(receive, peer);
    } else {
      fail_alone(receive, std::make_exception_ptr(RemoteError::peer(peer, connections_.name(peer),
                                                                    " has given up its send")));
    }
  }
  return true;
}

// For a call that has been taken out of the matching, and needs the broken link to `peer`.
void PointToPoint::lose(P2pCall& call, int peer) {
  call.is_withdrawn = true;
  stop_waiting(call);
  peers_.at(peer).lost_calls.push_back(&call);
}

// A link that has closed fails only the calls that need it. But the peer may have left because of
// an error, whose notice is on its way, or the link may have been cut. Those fail the communicator.
bool PointToPoint::check_broken_link(int peer, PeerState& state) {
  P2pChannel& channel = state.channel;
  for (P2pCall* send : channel.take_sends()) lose(*send, peer);
  if (channel.has_ended() && !std::exchange(state.has_lost_messages, true)) {
    for (IncomingMessage* message : channel.list_unfinished()) make_void(*message, State::lost);
    for (P2pCall* receive : matcher_.list_receives_from(peer)) {
      matcher_.withdraw(*receive);
      lose(*receive, peer);
    }
    state.end_of_grace.reset();
    return true;
  }
  if (state.lost_calls.empty()) return false;

  const LinkError& error = *channel.error();
  const auto fail_communicator = [&](const P2pCall* call) {
    failed_call_ = call;
    throw LinkError(error);
  };
  if (!error.is_closed && !error.is_refused) fail_communicator(state.lost_calls.front());
  if (!state.is_gone && (!state.search || !state.end_of_grace)) {
    using enum RankSearch::Answer;
    state.search.emplace(connections_, std::vector{peer}, std::initializer_list{present});
    state.end_of_grace = Deadline::after(timers::kNoticeGrace);
    return true;
  }
  if (!state.is_gone && state.search->found()) fail_communicator(state.lost_calls.front());
  if (!state.is_gone && !state.end_of_grace->has_passed()) return false;
  state.is_gone = true;
  state.search.reset();
  state.end_of_grace.reset();
  const auto enqueued = std::ranges::find_if(state.lost_calls, &P2pCall::is_enqueued);
  if (enqueued != state.lost_calls.end()) fail_communicator(*enqueued);
  const std::exception_ptr cause = std::make_exception_ptr(
      RemoteError::peer(peer, connections_.name(peer), " ", error.what(), describe_deaths(peer)));
  for (P2pCall* call : std::exchange(state.lost_calls, {})) fail_alone(*call, cause);
  return true;
}

std::vector<P2pCall*> PointToPoint::blocking_receives_from(int peer) const {
  std::vector<P2pCall*> receives;
  for (auto [next, end] = blocking_receives_.equal_range(peer); next != end; ++next) {
    if (next->second->sender < 0) receives.push_back(next->second);
  }
  return receives;
}

// Fails the awaited receives whose messages cannot come, although the peer's link is sound.
bool PointToPoint::check_peer(int peer, PeerState& state) {
  if (state.channel.error() != nullptr)
    return state.lost_calls.empty() && std::exchange(state.end_of_grace, std::nullopt);
  if (state.channel.unanswered_rts() == P2pChannel::kMostUnansweredRts) {
    std::vector<P2pCall*> receives = blocking_receives_from(peer);
    if (receives.empty()) receives = blocking_receives_from(kAnyRank);
    fail_receives(receives, std::make_exception_ptr(
                                Error(describe_rts_limit(connections_.group().rank, peer))));
    if (!receives.empty()) return true;
  }
  const std::vector<P2pCall*> receives = state.channel.is_peer_leaving() && !is_closing_
                                             ? blocking_receives_from(peer)
                                             : std::vector<P2pCall*>();
  if (receives.empty()) return std::exchange(state.end_of_grace, std::nullopt).has_value();
  if (!state.end_of_grace) {
    state.end_of_grace = Deadline::after(timers::kNoticeGrace);
    return true;
  }
  if (!state.end_of_grace->has_passed()) return false;
  state.end_of_grace.reset();
  fail_receives(receives, std::make_exception_ptr(leaving_of(connections_.ranks(), peer)));
  return true;
}

// A receive from any rank fails only once no other rank is left. When this rank is closing, the
// receive is about to be cancelled anyway.
bool PointToPoint::check_for_senders() {
  const Group group = connections_.group();
  if (matcher_.receives_from(kAnyRank) == 0 || group.size == 1) return false;
  std::vector<bool> is_gone(group.size);
  bool has_sender = false;
  for (const auto& [peer, state] : peers_) {
    is_gone[peer] = state.channel.has_ended() || state.channel.is_peer_leaving();
    has_sender |= peer != group.rank && state.channel.is_open() && !is_gone[peer];
  }
  if (has_sender || is_closing_) {
    sender_search_.reset();
    return false;
  }
  if (!sender_search_) sender_search_.emplace(connections_);
  if (!sender_search_->is_none_left())
    return sender_search_->advance(std::move(is_gone), blocking_receives_.contains(kAnyRank));
  sender_search_.reset();
  const std::vector<int>& dead = connections_.dead_ranks();
  fail_receives(matcher_.list_receives_from(kAnyRank),
                no_sender_is_left(dead.empty() ? group.at(1) : dead.front()));
  return true;
}

// Whether this is an unmatched receive whose named senders have all gone. A peer that is leaving
// may yet stay, so it counts only against a receive that a thread waits for.
bool PointToPoint::has_lost_senders(const P2pCall& call) const {
  const auto is_gone = [&](int rank) {
    const P2pChannel& channel = peers_.at(rank).channel;
    return rank == connections_.group().rank || channel.has_ended() ||
           (call.is_blocking && channel.is_peer_leaving());
  };
  return call.sender < 0 && !is_closing_ && names_some_senders(call) &&
         std::ranges::all_of(call.senders, is_gone);
}

// The receives are searched only after a peer has gone, or begin_waiting() has found such a
// receive.
bool PointToPoint::check_named_senders() {
  bool has_news = false;
  for (auto& [peer, state] : peers_) {
    const std::pair departure(state.channel.is_peer_leaving(), state.channel.has_ended());
    has_news |= std::exchange(state.last_departure, departure) != departure;
  }
  if (has_news && matcher_.receives_from(kAnyRank) > 0) {
    end_of_senders_grace_ = Deadline::after(timers::kNoticeGrace);
    return true;
  }
  if (!end_of_senders_grace_ || !end_of_senders_grace_->has_passed()) return false;
  end_of_senders_grace_.reset();
  for (P2pCall* receive : matcher_.list_receives_from(kAnyRank)) {
    if (!has_lost_senders(*receive)) continue;
    const std::vector<int>& senders = receive->senders;
    const bool is_first_own = senders.front() == connections_.group().rank;
    fail_receives({receive}, no_sender_is_left(senders[is_first_own ? 1 : 0]));
  }
  return true;
}

std::exception_ptr PointToPoint::no_sender_is_left(int blamed) const {
  return std::make_exception_ptr(RemoteError::peer(blamed, connections_.name(blamed), " ",
                                                   kPeerIsGone, ", and no sender is left"));
}

// A transfer that has begun cannot be given up. But its peer may have stopped, so from now on it
// has to make progress within its time to linger.
bool PointToPoint::end_lingering() {
  if (pending_.empty() || !std::min(end_of_sends_, end_of_linger_).has_passed()) return false;
  const bool ends_sends = end_of_sends_.has_passed();
  if (ends_sends) end_of_sends_ = Deadline::never();
  end_of_linger_ = Deadline::never();
  for (auto next = pending_.begin(); next != pending_.end();) {
    P2pCall& call = *next++;
    if (call.is_withdrawn) continue;
    const Deadline end = end_of_linger(call);
    const bool is_due = end.has_passed();
    if ((is_due || (ends_sends && call.is_send)) && try_to_withdraw(call)) {
      fail_alone(call, std::make_exception_ptr(Error(concat(
                           "the rank left ", ends_sends ? "because of an error " : "", "before ",
                           call.is_send ? "the receive" : "a message", " came"))));
    } else if (!is_due) {
      end_of_linger_ = std::min(end_of_linger_, end);
    } else {
      call.timeout = std::min(call.timeout, *std::exchange(call.linger, std::nullopt));
      call.deadline = Deadline::passed();
      start_timer(call);
    }
  }
  return true;
}

// Returns true if a call has ended, or if watch() would now return another deadline.
bool PointToPoint::check_before_sleep() {
  if (settle_void_matches()) return true;
  bool has_moved = end_lingering();
  for (auto& [peer, state] : peers_) has_moved |= check_peer(peer, state);
  has_moved |= check_named_senders();
  return check_for_senders() || has_moved;
}

bool PointToPoint::cancel_unmatched() {
  if (pending_.empty() || matcher_.receives() < pending_.size()) return false;
  const Error cause("the communicator was destroyed before a message came");
  while (!pending_.empty()) {
    matcher_.withdraw(pending_.front());
    finish(pending_.front(), as_public(std::make_exception_ptr(cause), error_context()));
  }
  return true;
}

std::string PointToPoint::describe_deaths(int except) const {
  std::vector<int> dead = connections_.dead_ranks();
  std::erase(dead, except);
  if (dead.empty()) return "";
  std::ranges::sort(dead);
  return concat(". Before that, ",
                dead.size() == 1 ? connections_.name(dead.front()) : describe_ranks(dead),
                " had died or exited without leaving the group");
}

std::string PointToPoint::describe_limits() const {
  const int rank = connections_.group().rank;
  for (const auto& [peer, state] : peers_) {
    if (state.channel.unanswered_rts() == P2pChannel::kMostUnansweredRts)
      return ". Note that " + describe_rts_limit(rank, peer);
  }
  if (!room_.has_waiting() || room_.next(largest_blocked_send().value_or(0)) != nullptr) return "";
  return concat(". Note that rank ", rank,
                " has no room for another unexpected message: ", describe_room());
}

std::string PointToPoint::error_context() const {
  const P2pCall* call =
      failed_call_ != nullptr || pending_.empty() ? failed_call_ : &pending_.front();
  return concat(call != nullptr ? describe(*call) : "a call", " failed on rank ",
                connections_.group().rank);
}

void PointToPoint::fail_all(const std::exception_ptr& error) noexcept {
  abandon();
  while (!pending_.empty()) finish(pending_.front(), error);
}

}  // namespace gloo_rocm
