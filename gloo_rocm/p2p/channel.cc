#include "gloo_rocm/p2p/channel.h"

#include <algorithm>
#include <utility>

#include "gloo_rocm/p2p/stagers.h"

namespace gloo_rocm {
namespace {

// Bounds one read() or write(), so that a busy channel leaves time for the other channels.
constexpr int kFramesPerTurn = 16;

}  // namespace

void P2pChannel::send_cts(std::shared_ptr<IncomingMessage> message) {
  const std::uint64_t rts = *message->rts;
  unsent_cts_.push_back(label_of(Kind::cts, rts));
  awaiting_payload_.emplace(rts, std::move(message));
  --unanswered_rts_;
}

bool P2pChannel::is_sending() const {
  return !queued_sends_.empty() || !awaiting_cts_.empty() || !cleared_sends_.empty() || source_ ||
         (outgoing_ && outgoing_->completes != nullptr);
}

// A broken link is no error in itself: a peer that has left may have sent all that this rank needs,
// and has no use for returned credit.
void P2pChannel::check(bool is_awaited) const {
  const bool awaits_payload = !awaiting_payload_.empty() || (sink_ && !has_last_chunk_);
  if (read_error_ && (is_awaited || awaits_payload || is_sending()))
    throw LinkError(peer_, *read_error_);
  if (write_error_ && is_sending()) throw LinkError(peer_, *write_error_);
}

bool P2pChannel::write() {
  if (links_ == nullptr || write_error_ || read_error_) return false;
  bool has_moved = false;
  try {
    for (int frames = 0; frames < kFramesPerTurn && (outgoing_ || choose_frame()); ++frames) {
      const Progress progress = links_->send({&peer_, 1}, outgoing_->label, outgoing_->payload);
      has_moved |= progress != Progress::none;
      if (progress != Progress::done) break;
      on_frame_sent(*std::exchange(outgoing_, std::nullopt));
    }
  } catch (const LinkError& error) {
    write_error_ = error.what();
  }
  links_->wake_peers();
  return has_moved;
}

bool P2pChannel::choose_frame() {
  if (!unsent_cts_.empty()) {
    outgoing_ = OutgoingFrame{unsent_cts_.front()};
    unsent_cts_.pop_front();
  } else if (owed_credit_ >= kCredit / 2) {
    outgoing_ = OutgoingFrame{label_of(Kind::credit, owed_credit_)};
    spent_credit_ -= std::exchange(owed_credit_, 0);
  } else if (!queued_sends_.empty() && awaiting_cts_.size() < kMostUnansweredRts) {
    start_send(*queued_sends_.front());
    queued_sends_.pop_front();
  } else {
    return choose_chunk();
  }
  return true;
}

// A send from a GPU is never eager: its data may not be ready, and it must not hold up later sends.
void P2pChannel::start_send(P2pCall& call) {
  has_sent_ = true;
  const auto [data, size] = call.extent;
  if (!call.is_on_device() && !call.is_stream_ordered && size <= kEagerLimit &&
      cost_of(size) <= credit_) {
    credit_ -= cost_of(size);
    outgoing_ = OutgoingFrame{label_of(Kind::eager, call.tag), {data, size}, &call};
    return;
  }
  awaiting_cts_.emplace(rts_sent_++, &call);
  const Kind kind = call.is_stream_ordered ? Kind::stream_ordered_rts : Kind::rts;
  outgoing_ = OutgoingFrame{label_of(kind, call.tag, size)};
}

bool P2pChannel::choose_chunk() {
  if (!source_) {
    const auto ready = std::ranges::find_if(
        cleared_sends_, [](const auto& cleared) { return cleared.second->are_buffers_ready(); });
    if (ready == cleared_sends_.end()) return false;
    current_send_ = *ready;
    source_ = make_stager(*current_send_.second);
    cleared_sends_.erase(ready);
  }
  if (!source_->is_ready()) return false;
  const auto [data, size] = source_->chunk();
  outgoing_ = OutgoingFrame{label_of(Kind::chunk, current_send_.first), {data, size}};
  return true;
}

void P2pChannel::on_frame_sent(const OutgoingFrame& frame) {
  if (frame.completes != nullptr) observer_.on_done(*frame.completes);
  if (static_cast<Kind>(frame.label[0]) != Kind::chunk) return;
  if (source_->next()) return;
  source_.reset();
  observer_.on_done(*current_send_.second);
}

bool P2pChannel::read(bool has_receive) {
  const bool wants_credit = !queued_sends_.empty() && credit_ < cost_of(kEagerLimit);
  const bool must_read = has_receive || wants_credit || outgoing_ || incoming_ || sink_ ||
                         !awaiting_cts_.empty() || !awaiting_payload_.empty();
  if (links_ == nullptr || read_error_ || !must_read) return false;
  int frames = 0;
  try {
    while (frames < kFramesPerTurn && read_frame()) ++frames;
  } catch (const LinkError& error) {
    read_error_ = error.what();
  }
  links_->wake_peers();
  return frames > 0;
}

bool P2pChannel::read_frame() {
  if (sink_ && !sink_->is_ready()) return false;
  if (sink_ && has_last_chunk_) {
    finish_payload();
    return true;
  }
  if (!incoming_) {
    const std::optional<Envelope> envelope = links_->peek(peer_);
    if (!envelope) return false;
    if (static_cast<Kind>(envelope->label[0]) == Kind::chunk && !sink_) {
      open_sink(envelope->label[1]);
      if (!sink_->is_ready()) return false;
    }
    const auto [data, size] = destination_of(*envelope);
    require(size == envelope->size);
    incoming_ = {envelope->label, {data, size}};
  }
  const Progress progress = links_->receive(peer_, incoming_->label, incoming_->payload);
  if (progress == Progress::done) on_frame_received(std::exchange(incoming_, std::nullopt)->label);
  return progress != Progress::none;
}

void P2pChannel::open_sink(std::uint64_t rts) {
  auto awaited = awaiting_payload_.extract(rts);
  require(!awaited.empty());
  chunked_message_ = std::move(awaited.mapped());
  IncomingMessage& message = *chunked_message_;
  sink_ = message.buffer ? make_stager({message.buffer->data(), message.size})
                         : make_stager(*message.receiver);
}

Extent P2pChannel::destination_of(const Envelope& envelope) {
  const auto [kind, number, size] = envelope.label;
  if (static_cast<Kind>(kind) == Kind::eager) {
    require(envelope.size <= kEagerLimit && (spent_credit_ += cost_of(envelope.size)) <= kCredit);
    eager_message_ =
        std::make_shared<IncomingMessage>(IncomingMessage{peer_, number, envelope.size});
    return {eager_message_->buffer.emplace(envelope.size).data(), envelope.size};
  }
  if (static_cast<Kind>(kind) != Kind::chunk) return {};
  require(number == chunked_message_->rts);
  return sink_->chunk();
}

void P2pChannel::on_frame_received(const Label& label) {
  const auto [kind, number, size] = label;
  switch (static_cast<Kind>(kind)) {
    case Kind::eager:
      eager_message_->is_complete = true;
      return observer_.on_arrival(std::move(eager_message_));
    case Kind::rts:
    case Kind::stream_ordered_rts:
      require(++unanswered_rts_ <= kMostUnansweredRts);
      return observer_.on_arrival(std::make_shared<IncomingMessage>(IncomingMessage{
          peer_, number, size, rts_received_++, static_cast<Kind>(kind) != Kind::rts}));
    case Kind::cts: {
      const auto send = awaiting_cts_.extract(number);
      require(!send.empty());
      return cleared_sends_.push_back({number, send.mapped()});
    }
    case Kind::chunk: has_last_chunk_ = !sink_->next(); return;
    case Kind::credit:
      require(number <= kCredit - credit_);
      credit_ += number;
      return;
  }
  require(false);
}

void P2pChannel::finish_payload() {
  sink_.reset();
  has_last_chunk_ = false;
  const std::shared_ptr<IncomingMessage> message = std::move(chunked_message_);
  message->is_complete = true;
  message->buffer ? observer_.on_buffered(*message) : observer_.on_done(*message->receiver);
}

void P2pChannel::require(bool is_valid) const {
  if (!is_valid) throw LinkError(peer_, "sent a damaged message");
}

void P2pChannel::watch(std::vector<pollfd>& events) {
  if (links_ == nullptr || read_error_) return;
  links_->watch_receive(peer_, events);
  if (outgoing_ && !write_error_) links_->watch_send({&peer_, 1}, events);
}

void P2pChannel::unwatch(std::span<const pollfd> events) {
  if (links_ != nullptr) links_->unwatch(events);
}

bool P2pChannel::awaits_gpu() const {
  const bool has_chunk_to_choose = !outgoing_ && (source_ || !cleared_sends_.empty());
  return has_chunk_to_choose || (sink_ && sink_->is_on_device());
}

std::size_t P2pChannel::largest_blocked_send(bool are_all_awaited) const {
  std::size_t largest = 0;
  for (const auto& [number, call] : awaiting_cts_) {
    if (are_all_awaited || call->is_awaited()) largest = std::max(largest, call->extent.bytes);
  }
  return largest;
}

void P2pChannel::linger(Deadline deadline) {
  if (has_sent_ && !read_error_ && !write_error_) links_->linger(peer_, deadline);
}

}  // namespace gloo_rocm
