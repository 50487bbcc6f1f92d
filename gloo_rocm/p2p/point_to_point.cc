#include "gloo_rocm/p2p/point_to_point.h"

#include <algorithm>
#include <utility>

#include "gloo_rocm/calls.h"
#include "gloo_rocm/core/backoff.h"
#include "gloo_rocm/core/tracing.h"
#include "gloo_rocm/p2p/stagers.h"
#include "support/text.h"
#include "support/thread.h"

namespace gloo_rocm {
namespace {

using State = IncomingMessage::State;

// Bounds one step's work on matched messages, of which many may have to wait.
constexpr std::size_t kDeliveriesPerStep = 64;

// A long timeout rarely runs out. So such calls get their timers only when the first of them is
// due, which takes a search of all calls, but at most once in this time.
constexpr std::chrono::seconds kLongestTimedAtOnce{1};

// A rank that closes waits no longer than this for a peer to make room for its notices.
constexpr std::chrono::seconds kLongestNoticeWhenClosing{1};

}  // namespace

std::string describe_peer(const P2pCall& call) {
  if (call.peer != kAnyRank) return concat("rank ", call.peer);
  return call.senders.empty() ? "any rank" : "any of " + describe_ranks(call.senders);
}

std::string describe(const P2pCall& call) {
  const char* rule = !call.is_stream_ordered ? ""
                     : call.is_send          ? ", matches only an enqueued recv"
                                             : ", matches only an enqueued send";
  return concat(call.is_send ? "send (" : "recv (", name_of(call.type), " x ",
                call.extent.bytes / size_of(call.type), call.is_send ? ", to " : ", from ",
                describe_peer(call), ", tag ", call.tag, rule, ")");
}

void record_message(const Connections& connections, const P2pCall& call,
                    RealClock::time_point began, const std::exception_ptr& error) noexcept {
  record_call(connections.settings(), connections.ranks(), began, error, /*may_overlap=*/true,
              [&call] { return std::pair(call.is_send ? "send" : "recv", describe(call)); });
}

RemoteError size_mismatch(const Connections& connections, int sender, std::uint64_t tag,
                          std::size_t sent_bytes, std::size_t received_bytes) {
  return RemoteError::mismatch(concat(
      "ranks disagree: ", connections.name(sender), " sent ", sent_bytes, " bytes with tag ", tag,
      ", but ", connections.name(connections.group().rank), " receives ", received_bytes));
}

PointToPoint::PointToPoint(Connections& connections)
    : connections_(connections), pending_buffers_(per_process<PendingBuffers>()) {}

PointToPoint::PeerState& PointToPoint::state_of(int peer) {
  const auto [entry, is_new] =
      peers_.try_emplace(peer, peer, static_cast<P2pChannel::Observer&>(*this));
  if (is_new) entry->second.channel.set_leaving(is_leaving_);
  return entry->second;
}

// A socket is reset if its process has exited and data is unread or arrives, and that destroys what
// the process had sent. So each direction then has a link of its own, on which nothing comes back.
void PointToPoint::open_channel(int peer) {
  PeerState& state = state_of(peer);
  Links* upward = connections_.links().to(Traffic::messages, peer);
  if (upward == nullptr || state.channel.is_open()) return;
  if (!upward->is_reset_by_unread_data()) return state.channel.open(*upward, *upward);
  Links* downward = connections_.links().to(Traffic::messages_downward, peer);
  if (downward == nullptr) return request_link(peer, state);
  connections_.group().rank < peer ? state.channel.open(*downward, *upward)
                                   : state.channel.open(*upward, *downward);
}

void PointToPoint::request_link(int peer, PeerState& state) {
  if (!state.link_timeout) return;
  const bool has_first = connections_.links().to(Traffic::messages, peer) != nullptr;
  connections_.connect(has_first ? Traffic::messages_downward : Traffic::messages, {&peer, 1},
                       *state.link_timeout);
}

// The link outlasts the call, so a call's short timeout does not apply to the link.
PointToPoint::PeerState& PointToPoint::need_link(int peer, const P2pCall& call) {
  PeerState& state = state_of(peer);
  if (!state.channel.is_open() && !state.link_timeout) {
    open_channel(peer);
    state.link_timeout = std::max(call.timeout, connections_.timeout());
    if (!state.channel.is_open()) request_link(peer, state);
  }
  return state;
}

// Whether a receive has senders, and leaves out a rank other than this one.
bool PointToPoint::names_some_senders(const P2pCall& call) const {
  const auto [rank, size] = connections_.group();
  return !call.senders.empty() && std::ssize(call.senders) + (call.accepts(rank) ? 0 : 1) < size;
}

// A receive requests links too, or it would not notice that its peers have gone. For a receive from
// all other ranks, a SenderSearch does that with fewer descriptors.
void PointToPoint::add(P2pCall& call) {
  if (call.peer != kAnyRank) {
    PeerState& state = need_link(call.peer, call);
    if (call.is_send) state.channel.send(call);
  } else if (names_some_senders(call)) {
    for (const int sender : call.senders) need_link(sender, call);
  }
  if (!call.is_send) post_receive(call);
  add_fresh(call);
  if (call.is_send) ++pending_sends_;
  if (is_tracing(connections_.settings())) call.began = RealClock::now();
  if (!call.is_timed_from_wait) call.deadline = Deadline::after(call.timeout);
}

void PointToPoint::post_receive(P2pCall& receive) {
  if (IncomingMessage* message = matcher_.post(receive)) {
    if (message->is_listed()) room_.remove(*message);
    match(receive, *message);
  } else if (receive.peer != kAnyRank && peers_.at(receive.peer).has_lost_messages) {
    matcher_.withdraw(receive);
    lose(receive, receive.peer);
  }
}

void PointToPoint::on_arrival(IncomingMessage& message) {
  if (P2pCall* receive = matcher_.arrive(message)) return match(*receive, message);
  if (message.is_eager || message.is_synchronous) return;
  room_.add(message);
  may_be_in_new_cycle_ = true;
}

// A message that is being buffered joins `matched_` once it is complete, unless its size is wrong.
void PointToPoint::match(P2pCall& receive, IncomingMessage& message) {
  receive.sender = message.peer;
  message.receiver = &receive;
  if (receive.accepts_shorter) receive.extent.bytes = std::min(receive.capacity, message.size);
  if (receive.peer == kAnyRank) sender_search_.reset();
  if (message.size != receive.extent.bytes || message.state != State::answered)
    matched_.push_back(message);
}

void PointToPoint::on_buffered(IncomingMessage& message) {
  --buffers_filling_;
  if (message.receiver != nullptr && !message.is_listed()) matched_.push_back(message);
}

// For a message that is announced or answered, and whose payload will never arrive. This may
// destroy the message, and others that were void already.
void PointToPoint::make_void(IncomingMessage& message, State state) {
  P2pChannel& channel = channel_of(message);
  channel.make_void(message, state);
  if (message.buffer) {
    --buffers_filling_;
    room_.release(message);
  }
  if (message.is_listed())
    message.receiver != nullptr ? matched_.remove(message) : room_.remove(message);
  if (message.receiver != nullptr) return on_void_message(message);
  const QueueKey key = QueueKey::of(message);
  while (const IncomingMessage* last = matcher_.take_void_message(key)) channel.discard(*last);
}

// A send that is withdrawn only waits for its error.
bool PointToPoint::detach_buffer(P2pCall& call) {
  if (!call.is_send) return false;
  if (!call.is_withdrawn && !peers_.at(call.peer).channel.try_to_detach(call)) return false;
  call.claim.reset();
  return true;
}

bool PointToPoint::set_timeout(P2pCall& call, std::chrono::milliseconds timeout) {
  if (call.is_withdrawn) return false;
  call.timeout = timeout;
  if (call.deadline) call.deadline = Deadline::after(timeout);
  start_timer(call);
  return true;
}

void PointToPoint::finish(P2pCall& call, const std::exception_ptr& error) noexcept {
  if (call.began) record_message(connections_, call, *call.began, error);
  if (call.is_send) --pending_sends_;
  if (!error && !call.is_enqueued)
    connections_.counters().driven.count_message(call.is_send, call.extent.bytes);
  awaited_calls_.remove(call);
  stop_waiting(call);
  remove_pending(call);
  call.finish(error);
}

bool PointToPoint::advance() {
  const bool is_about_to_sleep = std::exchange(is_about_to_sleep_, false);
  const bool has_moved = advance_channels(is_about_to_sleep);
  if (!overdue_.is_empty() && end_overdue()) return true;
  return has_moved || (is_about_to_sleep && (buffer_unexpected() || check_before_sleep()));
}

// Writing comes last, so that each CTS and returned credit has left before the caller returns.
bool PointToPoint::advance_channels(bool is_about_to_sleep) {
  bool has_moved = false;
  const bool reads_all = is_about_to_sleep || matcher_.receives_from(kAnyRank) > 0;
  for (auto& [peer, state] : peers_) {
    const bool has_read = state.channel.read(reads_all || matcher_.receives_from(peer) > 0);
    state.is_drained = reads_all && !has_read;
    has_moved |= has_read;
  }
  if (!matched_.empty()) has_moved |= deliver_matched(is_about_to_sleep);
  owes_notice_ = false;
  for (auto& [peer, state] : peers_) {
    has_moved |= state.channel.write();
    if (state.channel.error() != nullptr) has_moved |= check_broken_link(peer, state);
    owes_notice_ |= state.channel.owes_notice();
    last_progress_ = std::max(last_progress_, state.channel.last_progress());
  }
  return has_moved;
}

bool PointToPoint::deliver_matched(bool tries_all) {
  bool has_moved = false;
  for (auto left = tries_all ? matched_.size() : std::min(matched_.size(), kDeliveriesPerStep);
       left > 0; --left) {
    IncomingMessage& message = matched_.pop_front();
    deliver(message) ? void(has_moved = true) : matched_.push_back(message);
  }
  return has_moved;
}

// Advances a matched message. Returns true once its receive is done, or the channel has taken over.
bool PointToPoint::deliver(IncomingMessage& message) {
  P2pCall& receive = *message.receiver;
  if (message.is_void()) {
    on_void_message(message);
    return true;
  }
  if (message.size != receive.extent.bytes) {
    // The message's cancellation may be among the frames that are still unread.
    if (!message.is_eager && !peers_.at(receive.sender).is_drained) return false;
    failed_call_ = &receive;
    throw size_mismatch(connections_, receive.sender, receive.tag, message.size,
                        receive.extent.bytes);
  }
  if (!receive.are_buffers_ready()) return false;
  const bool is_announced = message.state == State::announced;
  // A pending send still reads the receive's memory. The peer may be held up in the same way, so
  // the payload goes to a buffer meanwhile, which lets the peer's send end.
  if (is_sending() && !receive.may_overlap &&
      pending_buffers_->is_being_sent(&connections_, receive.extent)) {
    if (is_announced) receive_into_buffer(message);
    return is_announced;
  }
  P2pChannel& channel = channel_of(message);
  if (is_announced) {
    channel.send_cts(message);
    return true;
  }
  if (!copy_to_receiver(message)) return false;
  if (!message.is_eager) room_.release(message);
  channel.discard(message);
  on_done(receive);
  return true;
}

// Copies a buffered message to the memory of its receive. Returns true once the copy is done.
bool PointToPoint::copy_to_receiver(const IncomingMessage& message) {
  const P2pCall& receive = *message.receiver;
  if (!receive.is_on_device()) {
    std::copy_n(message.buffer.get(), message.size, receive.extent.data);
    return true;
  }
  if (!uploader_) {
    uploader_ = make_stager(receive);
    uploading_ = &message;
    uploaded_bytes_ = 0;
  }
  while (uploading_ == &message && uploader_->is_ready()) {
    if (uploaded_bytes_ == message.size) {
      uploader_.reset();
      return true;
    }
    const auto [data, size] = uploader_->chunk();
    std::copy_n(message.buffer.get() + uploaded_bytes_, size, data);
    uploaded_bytes_ += size;
    uploader_->next();
  }
  return false;
}

void PointToPoint::receive_into_buffer(IncomingMessage& message, bool breaks_cycle) {
  if (message.receiver == nullptr) room_.remove(message);
  room_.allocate(message, breaks_cycle);
  ++buffers_filling_;
  channel_of(message).send_cts(message);
}

std::optional<std::size_t> PointToPoint::largest_blocked_send() const {
  std::optional<std::size_t> largest;
  for (const auto& [peer, state] : peers_)
    largest = std::max(largest, state.channel.largest_blocked_send());
  return largest;
}

// The rank that closes a cycle has both a blocked send and a message without room. Its probe
// follows its RTS, and finds all other ranks of the cycle blocked.
bool PointToPoint::buffer_unexpected() {
  if (!room_.has_waiting()) return false;
  const std::optional<std::size_t> own_send = largest_blocked_send();
  bool has_moved = false;
  while (IncomingMessage* message = room_.next(own_send.value_or(0))) {
    receive_into_buffer(*message);
    has_moved = true;
  }
  if (has_moved || !own_send || !room_.can_break_cycle()) return has_moved;
  if (!std::exchange(may_be_in_new_cycle_, false)) return false;
  const CycleProbe probe{static_cast<std::uint16_t>(connections_.group().rank), ++own_probes_};
  for (auto& [peer, state] : peers_) state.channel.send_probe(probe);
  return true;
}

void PointToPoint::on_probe(IncomingMessage& message, CycleProbe probe) {
  if (message.receiver != nullptr || !largest_blocked_send()) return;
  if (probe.origin == connections_.group().rank) {
    if (room_.can_break_cycle()) receive_into_buffer(message, /*breaks_cycle=*/true);
  } else if (std::uint32_t& last = last_probes_[probe.origin]; precedes(last, probe.serial)) {
    last = probe.serial;
    for (auto& [peer, state] : peers_) state.channel.send_probe(probe);
  }
}

void PointToPoint::add_fresh(P2pCall& call) noexcept {
  pending_.push_back(call);
  if (first_fresh_ == pending_.end()) first_fresh_ = {&call};
}

void PointToPoint::remove_pending(P2pCall& call) noexcept {
  if (first_fresh_.hook == &call) ++first_fresh_;
  pending_.remove(call);
}

void PointToPoint::make_fresh(P2pCall& call) noexcept {
  remove_pending(call);
  add_fresh(call);
}

void PointToPoint::begin_waiting(P2pCall& call) {
  if (call.is_withdrawn) return;
  const bool had_timer = call.timer.has_value();
  stop_waiting(call);
  call.is_blocking = is_closing_ || call.is_awaited();
  if (call.is_blocking && !call.deadline) call.deadline = Deadline::after(call.timeout);
  if (call.deadline && !had_timer && call.timeout > kLongestTimedAtOnce) {
    first_untimed_ = std::min(first_untimed_, *call.deadline);
  } else {
    start_timer(call);
  }
  if (!end_of_senders_grace_ && has_lost_senders(call))
    end_of_senders_grace_ = Deadline::after(timers::kNoticeGrace);
  if (!call.is_blocking) return;
  awaited_calls_.add(call);
  end_of_linger_ = std::min(end_of_linger_, end_of_linger(call));
  if (call.is_send) {
    peers_.at(call.peer).channel.note_blocking(call);
    may_be_in_new_cycle_ = true;
  } else if (call.sender < 0) {
    call.among_blocking = blocking_receives_.emplace(call.peer, &call);
  }
}

void PointToPoint::start_timer(P2pCall& call) {
  if (call.timer) timers_.erase(*call.timer);
  call.timer.reset();
  if (call.deadline && !call.is_withdrawn)
    call.timer = timers_.emplace_hint(timers_.end(), *call.deadline, &call);
}

void PointToPoint::stop_waiting(P2pCall& call) noexcept {
  if (call.timer) timers_.erase(*call.timer);
  if (call.among_blocking) blocking_receives_.erase(*call.among_blocking);
  call.timer.reset();
  call.among_blocking.reset();
}

bool PointToPoint::has_queued_sends() const {
  return std::ranges::any_of(
      peers_, [](const auto& entry) { return entry.second.channel.has_queued_sends(); });
}

std::vector<int> PointToPoint::awaited() const {
  const auto awaits = [this](int peer) {
    return matcher_.receives_from(peer) > 0 || overdue_.awaits(peer);
  };
  if (awaits(kAnyRank)) return connections_.group().others();
  std::vector<int> ranks;
  for (const auto& [peer, state] : peers_) {
    if (state.channel.is_busy() || !state.lost_calls.empty() || awaits(peer)) ranks.push_back(peer);
  }
  return ranks;
}

void PointToPoint::find_awaited() {
  for (; first_fresh_ != pending_.end(); ++first_fresh_) begin_waiting(*first_fresh_);
  awaited_calls_.update();
}

std::optional<std::uint64_t> PointToPoint::current_number() const {
  const P2pCall* call = awaited_calls_.oldest();
  return call != nullptr ? std::optional(call->place_among_awaited) : std::nullopt;
}

// A receive from any rank is waiting for no rank in particular, so none is late for it.
Wait PointToPoint::wait() const {
  const P2pCall* call = awaited_calls_.oldest();
  if (call == nullptr) return {};
  Wait wait{call->place_among_awaited, {}, awaits_match()};
  for (const int peer : awaited_calls_.peers()) {
    if (peer != kAnyRank && peer != connections_.group().rank) wait.ranks.push_back(peer);
  }
  return wait;
}

bool PointToPoint::awaits_match() const {
  const P2pCall* call = awaited_calls_.oldest();
  if (call == nullptr) return false;
  return call->is_send ? peers_.at(call->peer).channel.largest_blocked_send().has_value()
                       : call->sender < 0;
}

// A rank that waits for anything reads all its channels, so that no peer's eager send waits for it.
Deadline PointToPoint::watch(std::vector<pollfd>& events) {
  is_about_to_sleep_ = !peers_.empty() || !is_idle();
  find_awaited();
  if (matcher_.receives_from(kAnyRank) == 0) sender_search_.reset();
  if (pending_.empty()) first_untimed_ = Deadline::never();
  Deadline due =
      timers_.empty() ? first_untimed_ : std::min(first_untimed_, timers_.begin()->first);
  if (!pending_.empty())
    due = std::min({due, end_of_sends_, end_of_linger_, awaited_calls_.next_change()});
  if (owes_notice()) due = std::min(due, end_of_notices_);
  due = std::min(due, end_of_senders_grace_.value_or(due));
  if (sender_search_) due = std::min(due, sender_search_->due());
  bool awaits_gpu = std::ranges::any_of(
      matched_, [](const auto& message) { return message.receiver->is_on_device(); });
  for (auto& [peer, state] : peers_) {
    state.channel.watch(events);
    awaits_gpu |= state.channel.awaits_gpu();
    due = std::min(due, state.end_of_grace.value_or(due));
  }
  return awaits_gpu ? due.at_most(gpu_polling_interval(last_progress_)) : due;
}

void PointToPoint::unwatch(std::span<const pollfd> events) {
  for (auto& [peer, state] : peers_) state.channel.unwatch(events);
}

void PointToPoint::set_leaving(bool is_leaving) noexcept {
  if (std::exchange(is_leaving_, is_leaving) == is_leaving) return;
  for (auto& [peer, state] : peers_) {
    state.channel.set_leaving(is_leaving);
    owes_notice_ |= state.channel.owes_notice();
  }
}

void PointToPoint::begin_closing() noexcept {
  if (std::exchange(is_closing_, true)) return;
  first_fresh_ = pending_.begin();
  start_of_closing_ = Clock::now();
  end_of_notices_ = Deadline::after(kLongestNoticeWhenClosing);
}

Deadline PointToPoint::end_of_linger(const P2pCall& call) const {
  if (!is_closing_ || !call.linger) return Deadline::never();
  return Deadline::after(*call.linger - std::chrono::floor<std::chrono::milliseconds>(
                                            Clock::now() - start_of_closing_));
}

void PointToPoint::abandon() noexcept {
  overdue_.clear();
  sender_search_.reset();
  peers_.clear();
  matcher_ = {};
  uploader_.reset();
  matched_.forget_all();
  void_matches_.clear();
  room_ = {};
  buffers_filling_ = 0;
  owes_notice_ = false;
}

}  // namespace gloo_rocm
