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

// How much a rank that has to wait buffers of unexpected messages, beyond the size of its own send.
constexpr std::size_t kUnexpectedBytes = 8 << 20;

// What a buffered message counts against that limit. The floor stands for its bookkeeping.
std::size_t buffer_cost(const IncomingMessage& message) {
  return std::max<std::size_t>(message.size, 256);
}

}  // namespace

std::string describe(const P2pCall& call) {
  const char* rule = !call.is_stream_ordered ? ""
                     : call.is_send          ? ", matches only an enqueued recv"
                                             : ", matches only an enqueued send";
  return concat(call.is_send ? "send (" : "recv (", name_of(call.type), " x ",
                call.extent.bytes / size_of(call.type), call.is_send ? ", to " : ", from ",
                call.peer == kAnyRank ? "any rank" : concat("rank ", call.peer), ", tag ", call.tag,
                rule, ")");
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

void PointToPoint::linger() noexcept {
  const Deadline deadline = Deadline::after(connections_.timeout());
  try {
    for (auto& [peer, state] : peers_) state.channel.linger(deadline);
  } catch (const Error&) {
    return;  // To the peer, this is the same as a process that exits.
  }
}

PointToPoint::PeerState& PointToPoint::state_of(int peer) {
  const auto [entry, is_new] =
      peers_.try_emplace(peer, peer, static_cast<P2pChannel::Observer&>(*this));
  if (Links* links = connections_.links().to(Traffic::messages, peer))
    entry->second.channel.open(*links);
  return entry->second;
}

void PointToPoint::add(P2pCall& call) {
  std::list<P2pCall*> entry{&call};
  post(call);
  call.position = entry.begin();
  pending_.splice(pending_.end(), entry);
  if (call.is_send) ++pending_sends_;
  if (is_tracing(connections_.settings())) call.began = RealClock::now();
  call.deadline = Deadline::after(call.timeout);
  next_timeout_ = std::min(next_timeout_, call.deadline);
}

// A receive requests the link too. Without a link it would not notice that the peer has gone.
void PointToPoint::post(P2pCall& call) {
  if (call.peer != kAnyRank) {
    PeerState& state = state_of(call.peer);
    if (!state.channel.is_open() && !std::exchange(state.has_requested_link, true))
      connections_.connect(Traffic::messages, {&call.peer, 1}, call.timeout);
    if (call.is_send) return state.channel.send(call);
  }
  std::shared_ptr<IncomingMessage> message = matcher_.post(call);
  if (!message) return;
  if (!message->buffer) unexpected_rts_.erase(message->position);
  match(call, std::move(message));
}

void PointToPoint::on_arrival(std::shared_ptr<IncomingMessage> message) {
  if (P2pCall* receive = matcher_.arrive(message)) return match(*receive, std::move(message));
  if (!message->buffer) message->position = unexpected_rts_.insert(unexpected_rts_.end(), message);
}

void PointToPoint::match(P2pCall& receive, std::shared_ptr<IncomingMessage> message) {
  receive.sender = message->peer;
  message->receiver = &receive;
  matched_.push_back(std::move(message));
}

void PointToPoint::finish(P2pCall& call, const std::exception_ptr& error) noexcept {
  if (call.began) record_message(connections_, call, *call.began, error);
  if (call.is_send) --pending_sends_;
  pending_.erase(call.position);
  call.finish(error);
}

bool PointToPoint::advance() {
  const bool is_about_to_sleep = std::exchange(is_about_to_sleep_, false);
  try {
    if (advance_channels(is_about_to_sleep)) return true;
    if (is_about_to_sleep) check_for_deaths();
    return is_about_to_sleep && buffer_unexpected();
  } catch (const LinkError& error) {
    const auto concerned = std::ranges::find_if(pending_, [&error](const P2pCall* call) {
      return call->peer == error.peer || call->sender == error.peer;
    });
    if (concerned != pending_.end()) failed_call_ = *concerned;
    throw;
  }
}

// Writing comes last, so that each CTS and returned credit has left before the caller returns.
bool PointToPoint::advance_channels(bool reads_all) {
  bool has_moved = false;
  const auto note_progress = [&](PeerState& state) {
    state.last_progress = last_progress_ = Clock::now();
    has_moved = true;
  };
  if (matcher_.receives_from(kAnyRank) > 0) reads_all = true;
  for (auto& [peer, state] : peers_) {
    if (state.channel.read(reads_all || matcher_.receives_from(peer) > 0)) note_progress(state);
  }
  has_moved |= matched_.remove_if([this](const auto& message) { return deliver(message); }) > 0;
  for (auto& [peer, state] : peers_) {
    if (state.channel.write()) note_progress(state);
    state.channel.check(matcher_.receives_from(peer) > 0);
  }
  return has_moved;
}

// Advances a matched message. Returns true once its receive is done, or the channel has taken over.
bool PointToPoint::deliver(const std::shared_ptr<IncomingMessage>& message) {
  P2pCall& receive = *message->receiver;
  if (message->size != receive.extent.bytes) {
    failed_call_ = &receive;
    throw size_mismatch(connections_, message->peer, receive.tag, message->size,
                        receive.extent.bytes);
  }
  if (!receive.are_buffers_ready()) return false;
  // A pending send still reads the receive's memory. The peer may be held up in the same way, so
  // the payload goes to a buffer meanwhile, which lets the peer's send end.
  if (is_sending() && pending_buffers_->is_being_sent(&connections_, receive.extent)) {
    if (!message->buffer) receive_into_buffer(message);
    return false;
  }
  P2pChannel& channel = peers_.at(message->peer).channel;
  if (!message->buffer) {
    channel.send_cts(message);
    return true;
  }
  if (!message->is_complete || !copy_to_receiver(*message)) return false;
  if (message->rts) {
    buffered_bytes_ -= buffer_cost(*message);
  } else {
    channel.return_credit(*message);
  }
  on_done(receive);
  return true;
}

// Copies a buffered message to the memory of its receive. Returns true once the copy is done.
bool PointToPoint::copy_to_receiver(const IncomingMessage& message) {
  const P2pCall& receive = *message.receiver;
  if (!receive.is_on_device()) {
    std::ranges::copy(*message.buffer, receive.extent.data);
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
    std::copy_n(message.buffer->data() + uploaded_bytes_, size, data);
    uploaded_bytes_ += size;
    uploader_->next();
  }
  return false;
}

void PointToPoint::receive_into_buffer(const std::shared_ptr<IncomingMessage>& message) {
  message->buffer.emplace(message->size);
  buffered_bytes_ += buffer_cost(*message);
  ++buffers_filling_;
  peers_.at(message->peer).channel.send_cts(message);
}

// Ranks that all send before they receive would deadlock. So a rank that has to wait answers
// unexpected RTSs, and buffers their payloads. It has room for as much as it is waiting to send, so
// in any cycle of senders at least one send gets through.
bool PointToPoint::buffer_unexpected() {
  if (unexpected_rts_.empty()) return false;
  std::size_t room = 0;
  for (const auto& [peer, state] : peers_)
    room = std::max(room, state.channel.largest_blocked_send(is_closing_));
  room += kUnexpectedBytes;
  return unexpected_rts_.remove_if([&](const std::shared_ptr<IncomingMessage>& message) {
    const std::size_t cost = buffer_cost(*message);
    if (cost > room || buffered_bytes_ + cost > room) return false;
    receive_into_buffer(message);
    return true;
  }) > 0;
}

// Any death fails a receive from any rank, because the dead rank may have been the sender.
void PointToPoint::check_for_deaths() {
  const std::vector<int>& dead = connections_.dead_ranks();
  if ((dead.empty() && !connections_.are_all_peers_gone()) || matcher_.receives_from(kAnyRank) == 0)
    return;
  failed_call_ = *std::ranges::find_if(
      pending_, [](const P2pCall* call) { return call->peer == kAnyRank && call->sender < 0; });
  throw connections_.ranks().loss_of(dead.empty() ? connections_.group().at(1) : dead.front());
}

std::vector<int> PointToPoint::awaited() const {
  if (matcher_.receives_from(kAnyRank) > 0) return connections_.group().others();
  std::vector<int> ranks;
  for (const auto& [peer, state] : peers_) {
    if (state.channel.is_busy() || matcher_.receives_from(peer) > 0) ranks.push_back(peer);
  }
  return ranks;
}

// A rank that waits for anything reads all its channels, so that no peer's eager send waits for it.
Deadline PointToPoint::watch(std::vector<pollfd>& events) {
  is_about_to_sleep_ = !peers_.empty() || !is_idle();
  bool awaits_gpu = std::ranges::any_of(
      matched_, [](const auto& message) { return message->receiver->is_on_device(); });
  for (auto& [peer, state] : peers_) {
    state.channel.watch(events);
    awaits_gpu |= state.channel.awaits_gpu();
  }
  if (is_idle()) next_timeout_ = Deadline::never();
  return awaits_gpu ? next_timeout_.at_most(gpu_polling_interval(last_progress_)) : next_timeout_;
}

void PointToPoint::unwatch(std::span<const pollfd> events) {
  for (auto& [peer, state] : peers_) state.channel.unwatch(events);
}

// A call may be queued behind other calls. Their progress restarts the call's timeout.
void PointToPoint::check_stall() {
  if (!next_timeout_.has_passed()) return;
  next_timeout_ = Deadline::never();
  for (P2pCall* call : pending_) {
    const int peer = call->sender >= 0 ? call->sender : call->peer;
    if (call->deadline.has_passed()) {
      const Clock::time_point moved = call->is_send || call->sender >= 0
                                          ? peers_.at(peer).last_progress
                                          : matcher_.last_match_before(*call);
      call->deadline = Deadline::after(
          call->timeout - std::chrono::floor<std::chrono::milliseconds>(Clock::now() - moved));
    }
    next_timeout_ = std::min(next_timeout_, call->deadline);
    if (!call->deadline.has_passed()) continue;
    failed_call_ = call;
    const auto overdue = [&](const std::string& awaited, std::vector<int> ranks) {
      return CallTimeout(
          concat("rank ", connections_.group().rank, " waited ", describe(call->timeout), " in a ",
                 call->is_send ? "send" : "recv", " with tag ", call->tag, " for ", awaited),
          std::move(ranks), CallTimeout::Kind::other);
    };
    if (!call->are_buffers_ready()) throw overdue(kWaitsForGpu, {});
    if (peer == kAnyRank) throw overdue("any rank", connections_.group().others());
    throw overdue(connections_.name(peer), {peer});
  }
}

bool PointToPoint::cancel_unmatched() {
  if (pending_.empty() || matcher_.receives() < pending_.size()) return false;
  const Error cause("the communicator was destroyed before a message came");
  while (!pending_.empty())
    finish(*pending_.front(), as_public(std::make_exception_ptr(cause), error_context()));
  matcher_ = {};
  unexpected_rts_.clear();
  return true;
}

std::string PointToPoint::error_context() const {
  const P2pCall* call =
      failed_call_ != nullptr || pending_.empty() ? failed_call_ : pending_.front();
  return concat(call != nullptr ? describe(*call) : "a call", " failed on rank ",
                connections_.group().rank);
}

void PointToPoint::abandon() noexcept {
  peers_.clear();
  matcher_ = {};
  uploader_.reset();
  matched_.clear();
  unexpected_rts_.clear();
  buffers_filling_ = 0;
}

void PointToPoint::fail_all(const std::exception_ptr& error) noexcept {
  abandon();
  while (!pending_.empty()) finish(*pending_.front(), error);
}

}  // namespace gloo_rocm
