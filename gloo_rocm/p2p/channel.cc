#include "gloo_rocm/p2p/channel.h"

#include <algorithm>
#include <bit>
#include <utility>

#include "gloo_rocm/p2p/stagers.h"

namespace gloo_rocm {
namespace {

using State = IncomingMessage::State;

// Bounds one read() or write(), so that a busy channel leaves time for the other channels.
constexpr int kFramesPerTurn = 16;

// A hash table would keep the buckets that a burst of messages has made it allocate.
template <class Table>
void shrink_if_empty(Table& table) {
  constexpr std::size_t kBucketsKept = 1024;
  if (table.empty() && table.bucket_count() > kBucketsKept) table = Table();
}

}  // namespace

Label P2pChannel::label_of(Head head, std::uint64_t first, std::uint64_t second) {
  return {std::bit_cast<std::uint64_t>(head), first, second};
}

P2pChannel::Head P2pChannel::head_of(const Label& label) {
  return std::bit_cast<Head>(label[0]);
}

// The time is the wall clock's, in microseconds.
P2pChannel::Head P2pChannel::head_for(Kind kind, const P2pCall& send) {
  if (!send.is_synchronous)
    return {kind, send.is_stream_ordered ? Mode::stream_ordered : Mode::plain};
  const auto now =
      std::chrono::system_clock::now().time_since_epoch() / std::chrono::microseconds(1);
  return {kind, Mode::synchronous, static_cast<std::uint16_t>(now >> 32),
          static_cast<std::uint32_t>(now)};
}

bool P2pChannel::is_sending() const {
  return !queued_sends_.empty() || !awaiting_cts_.empty() || !cleared_sends_.empty() || source_ ||
         (outgoing_ && outgoing_->completes != nullptr);
}

// No buffering can end a synchronous send.
void P2pChannel::note_blocking(P2pCall& call) {
  if (call.is_synchronous) return;
  const auto entry = awaiting_cts_.find(call.number);
  if (entry != awaiting_cts_.end() && entry->second == &call)
    blocked_sends_.emplace(call.extent.bytes, call.number);
}

std::optional<std::size_t> P2pChannel::largest_blocked_send() const {
  return blocked_sends_.empty() ? std::nullopt : std::optional(blocked_sends_.rbegin()->first);
}

void P2pChannel::send_probe(CycleProbe probe) {
  if (blocked_sends_.empty()) return;
  const Head head{Kind::probe, Mode::plain, probe.origin, probe.serial};
  unsent_labels_.push_back(label_of(head, blocked_sends_.rbegin()->second));
}

// Null unless a send with this number lacks its CTS.
P2pCall* P2pChannel::stop_awaiting_cts(std::uint64_t number) {
  const auto entry = awaiting_cts_.extract(number);
  if (entry.empty()) return nullptr;
  shrink_if_empty(awaiting_cts_);
  blocked_sends_.erase({entry.mapped()->extent.bytes, number});
  if (!entry.mapped()->is_eager) --rts_without_cts_;
  return entry.mapped();
}

bool P2pChannel::try_to_cancel(P2pCall& call) {
  if (call.number == 0) {
    queued_sends_.erase(std::ranges::find(queued_sends_, &call));
    return true;
  }
  if (outgoing_ && outgoing_->completes == &call) {
    if (!out_->can_take_back(outgoing_->payload)) return false;
    outgoing_.reset();
    credit_ += cost_of(call.extent.bytes);
    --messages_sent_;
    return true;
  }
  if (stop_awaiting_cts(call.number) == nullptr) return false;
  if (!call.is_eager) add_notice(Kind::cancel, call.number);
  return true;
}

bool P2pChannel::try_to_detach(P2pCall& call) {
  if (call.is_on_device() || (source_ && current_send_ == &call)) return false;
  const bool is_being_written = outgoing_ && outgoing_->completes == &call;
  if ((call.is_eager && !is_being_written) || !call.copy.empty()) return true;
  call.copy.assign(call.extent.data, call.extent.data + call.extent.bytes);
  call.extent.data = call.copy.data();
  if (is_being_written) outgoing_->payload.data = call.extent.data;
  return true;
}

// The last word marks a notice.
void P2pChannel::add_notice(Kind kind, std::uint64_t number) {
  unsent_labels_.push_back(label_of({kind}, number, 1));
  ++unsent_notices_;
}

bool P2pChannel::owes_notice() const {
  return (unsent_notices_ > 0 || (has_said_leaving_ && !is_leaving_)) && error() == nullptr;
}

// A peer may have received an eager message before it left, and its CTS may still be unread.
std::vector<P2pCall*> P2pChannel::take_sends() {
  if (!is_sending()) return {};
  std::vector<P2pCall*> sends(cleared_sends_.begin(), cleared_sends_.end());
  if (source_) sends.push_back(current_send_);
  std::erase_if(awaiting_cts_, [&](const auto& entry) {
    const bool is_lost = !entry.second->is_eager || has_ended();
    if (is_lost) sends.push_back(entry.second);
    return is_lost;
  });
  if (outgoing_ && outgoing_->completes != nullptr) sends.push_back(outgoing_->completes);
  sends.insert(sends.end(), queued_sends_.begin(), queued_sends_.end());
  outgoing_.reset();
  source_.reset();
  cleared_sends_.clear();
  blocked_sends_.clear();
  rts_without_cts_ = 0;
  queued_sends_.clear();
  return sends;
}

bool P2pChannel::write() {
  if (out_ == nullptr || error() != nullptr) return false;
  bool has_moved = false;
  try {
    for (int frames = 0; frames < kFramesPerTurn && (outgoing_ || choose_frame()); ++frames) {
      const Progress progress = out_->send({&peer_, 1}, outgoing_->label, outgoing_->payload);
      if (progress == Progress::none) break;
      has_moved = true;
      has_progressed_ |= head_of(outgoing_->label).kind < Kind::cancel;
      if (progress != Progress::done) break;
      on_frame_sent(*std::exchange(outgoing_, std::nullopt));
    }
  } catch (const LinkError& error) {
    write_error_ = error;
  }
  out_->wake_peers();
  if (has_moved && std::exchange(owes_acknowledgement_, false)) in_->acknowledge(peer_);
  if (std::exchange(has_progressed_, false)) last_progress_ = Clock::now();
  return has_moved;
}

bool P2pChannel::choose_frame() {
  if (!unsent_labels_.empty()) {
    outgoing_ = OutgoingFrame{unsent_labels_.front()};
    unsent_labels_.pop_front();
  } else if (owed_credit_ >= kCredit / 2) {
    outgoing_ = OutgoingFrame{label_of({Kind::credit}, owed_credit_)};
    spent_credit_ -= std::exchange(owed_credit_, 0);
  } else if (has_said_leaving_ != (is_leaving_ && queued_sends_.empty())) {
    outgoing_ = OutgoingFrame{label_of({Kind::leaving}, has_said_leaving_ ? 0 : 1)};
  } else if (!queued_sends_.empty() && awaiting_cts_.size() < kMostUnansweredRts &&
             !is_small_payload_next()) {
    start_send(*queued_sends_.front());
    queued_sends_.pop_front();
  } else {
    return choose_chunk();
  }
  return true;
}

// A large payload lets new sends pass. A small one goes first, or its receive would wait for all of
// them, and would have left the receiver's cache by then.
bool P2pChannel::is_small_payload_next() const {
  if (source_ || cleared_sends_.empty()) return false;
  const P2pCall& call = *cleared_sends_.front();
  return !call.is_on_device() && call.extent.bytes <= kEagerLimit;
}

// A send from a GPU is never eager: its data may not be ready, and it must not hold up later sends.
void P2pChannel::start_send(P2pCall& call) {
  call.number = ++messages_sent_;
  const auto [data, size] = call.extent;
  call.is_eager = !call.is_on_device() && !call.is_stream_ordered && size <= kEagerLimit &&
                  cost_of(size) <= credit_ && !(call.is_synchronous && owes_payload());
  if (call.is_eager) {
    credit_ -= cost_of(size);
    outgoing_ = OutgoingFrame{label_of(head_for(Kind::eager, call), call.tag), {data, size}, &call};
    return;
  }
  awaiting_cts_.emplace(call.number, &call);
  ++rts_without_cts_;
  if (call.is_blocking) note_blocking(call);
  outgoing_ = OutgoingFrame{label_of(head_for(Kind::rts, call), call.tag, size)};
}

bool P2pChannel::choose_chunk() {
  if (!source_) {
    const auto ready = std::ranges::find_if(cleared_sends_, &P2pCall::are_buffers_ready);
    if (ready == cleared_sends_.end()) return false;
    current_send_ = *ready;
    source_ = make_stager(*current_send_);
    unsent_bytes_ = current_send_->extent.bytes;
    cleared_sends_.erase(ready);
  }
  if (!source_->is_ready()) return false;
  const auto [data, size] = source_->chunk();
  unsent_bytes_ -= size;
  outgoing_ = OutgoingFrame{label_of({Kind::chunk}, current_send_->number),
                            {data, size, source_->ring(), /*is_flushed_later=*/unsent_bytes_ > 0}};
  return true;
}

void P2pChannel::on_frame_sent(const OutgoingFrame& frame) {
  if (P2pCall* call = frame.completes) {
    if (!call->is_synchronous) return observer_.on_done(*call);
    awaiting_cts_.emplace(call->number, call);
    return;
  }
  const Kind kind = head_of(frame.label).kind;
  if (kind != Kind::rts && frame.label[2] != 0) --unsent_notices_;
  if (kind == Kind::leaving) has_said_leaving_ = frame.label[1] != 0;
  if (kind != Kind::chunk || source_->next()) return;
  source_.reset();
  observer_.on_done(*current_send_);
}

void P2pChannel::send_cts(IncomingMessage& message) {
  unsent_labels_.push_back(label_of({Kind::cts}, message.number));
  message.state = State::answered;
  --unanswered_rts_;
  ++awaited_payloads_;
}

void P2pChannel::make_void(IncomingMessage& message, State state) {
  --(std::exchange(message.state, state) == State::announced ? unanswered_rts_ : awaited_payloads_);
  message.last_before_void = messages_received_;
  if (&message != chunked_message_) return;
  sink_.reset();
  chunked_message_ = nullptr;
}

void P2pChannel::discard(const IncomingMessage& message) {
  if (message.is_eager) owed_credit_ += cost_of(message.size);
  if (message.is_eager && message.is_synchronous) add_notice(Kind::cts, message.number);
  messages_.erase(std::uint64_t{message.number});
  shrink_if_empty(messages_);
}

// The observer has not heard of an eager message that is unfinished.
std::vector<IncomingMessage*> P2pChannel::list_unfinished() {
  std::vector<IncomingMessage*> unfinished;
  for (auto& [number, message] : messages_) {
    if (message.state <= State::answered && !message.is_eager) unfinished.push_back(&message);
  }
  return unfinished;
}

bool P2pChannel::read(bool has_receive) {
  const bool wants_credit = !queued_sends_.empty() && credit_ < cost_of(kEagerLimit);
  const bool must_read = has_receive || wants_credit || outgoing_ || incoming_ ||
                         !awaiting_cts_.empty() || awaited_payloads_ > 0;
  if (in_ == nullptr || read_error_ || !must_read) return false;
  int frames = 0;
  try {
    while (frames < kFramesPerTurn && read_frame()) ++frames;
  } catch (const LinkError& error) {
    read_error_ = error;
  }
  in_->wake_peers();
  if (frames == 0) return false;
  owes_acknowledgement_ = in_ != out_;
  if (std::exchange(has_progressed_, false)) last_progress_ = Clock::now();
  return true;
}

bool P2pChannel::read_frame() {
  if (sink_ && !sink_->is_ready()) return false;
  if (sink_ && has_last_chunk_) {
    finish_payload();
    return has_progressed_ = true;
  }
  if (!incoming_) {
    const std::optional<Envelope> envelope = in_->peek(peer_);
    if (!envelope) return false;
    if (head_of(envelope->label).kind == Kind::chunk && !sink_) {
      open_sink(envelope->label[1]);
      if (!sink_->is_ready()) return false;
    }
    const auto [data, size] = destination_of(*envelope);
    require(size == envelope->size);
    incoming_ = {envelope->label, {data, size}};
    if (head_of(envelope->label).kind == Kind::chunk) incoming_->payload.ring = sink_->ring();
  }
  const Progress progress = in_->receive(peer_, incoming_->label, incoming_->payload);
  if (progress == Progress::none) return false;
  has_progressed_ |= head_of(incoming_->label).kind < Kind::cancel;
  if (progress == Progress::done) on_frame_received(std::exchange(incoming_, std::nullopt)->label);
  return true;
}

// For the label of an eager message or of an RTS.
IncomingMessage& P2pChannel::add_message(const Label& label, std::size_t size) {
  IncomingMessage& message = messages_[messages_received_ + 1];
  message.number = ++messages_received_;
  message.size = size;
  message.tag = label[1];
  message.peer = peer_;
  const Head head = head_of(label);
  message.is_stream_ordered = head.mode == Mode::stream_ordered;
  message.is_synchronous = head.mode == Mode::synchronous;
  if (message.is_synchronous) message.arrival = std::uint64_t{head.origin} << 32 | head.serial;
  return message;
}

IncomingMessage* P2pChannel::find_message(std::uint64_t number) {
  const auto found = messages_.find(number);
  return found == messages_.end() ? nullptr : &found->second;
}

void P2pChannel::open_sink(std::uint64_t number) {
  IncomingMessage* message = find_message(number);
  require(message != nullptr && message->state == State::answered);
  sink_ = message->buffer ? make_stager({message->buffer.get(), message->size})
                          : make_stager(*message->receiver);
  chunked_message_ = message;
}

Extent P2pChannel::destination_of(const Envelope& envelope) {
  const Kind kind = head_of(envelope.label).kind;
  if (kind == Kind::eager) {
    require(head_of(envelope.label).mode != Mode::stream_ordered);
    require(envelope.size <= kEagerLimit && (spent_credit_ += cost_of(envelope.size)) <= kCredit);
    eager_message_ = &add_message(envelope.label, envelope.size);
    eager_message_->is_eager = true;
    eager_message_->state = State::answered;
    eager_message_->make_buffer();
    return {eager_message_->buffer.get(), envelope.size};
  }
  if (kind != Kind::chunk) return {};
  require(envelope.label[1] == chunked_message_->number);
  return sink_->chunk();
}

void P2pChannel::on_frame_received(const Label& label) {
  const Head head = head_of(label);
  switch (head.kind) {
    case Kind::eager:
      eager_message_->state = State::complete;
      return observer_.on_arrival(*std::exchange(eager_message_, nullptr));
    case Kind::rts:
      require(++unanswered_rts_ <= kMostUnansweredRts);
      return observer_.on_arrival(add_message(label, label[2]));
    case Kind::cts: return on_cts(label[1]);
    case Kind::chunk: has_last_chunk_ = !sink_->next(); return;
    case Kind::credit:
      require(label[1] <= kCredit - credit_);
      credit_ += label[1];
      return;
    case Kind::cancel:
      if (IncomingMessage* message = find_message(label[1]);
          message != nullptr && message->state <= State::answered && message != chunked_message_)
        observer_.on_cancel(*message);
      return;
    case Kind::probe:
      if (IncomingMessage* message = find_message(label[1]);
          message != nullptr && message->state == State::announced && !message->is_synchronous)
        observer_.on_probe(*message, {head.origin, head.serial});
      return;
    case Kind::leaving: is_peer_leaving_ = label[1] != 0; return;
  }
  require(false);
}

// The CTS of a cancelled send may have been on its way already.
void P2pChannel::on_cts(std::uint64_t number) {
  require(number <= messages_sent_);
  if (P2pCall* call = stop_awaiting_cts(number))
    call->is_eager ? observer_.on_done(*call) : cleared_sends_.push_back(call);
}

void P2pChannel::finish_payload() {
  sink_.reset();
  has_last_chunk_ = false;
  --awaited_payloads_;
  IncomingMessage& message = *std::exchange(chunked_message_, nullptr);
  message.state = State::complete;
  if (message.buffer) return observer_.on_buffered(message);
  observer_.on_done(*message.receiver);
  discard(message);
}

void P2pChannel::require(bool is_valid) const {
  if (!is_valid) throw LinkError(peer_, "sent a damaged message");
}

void P2pChannel::watch(std::vector<pollfd>& events) {
  if (in_ == nullptr || read_error_) return;
  in_->watch_receive(peer_, events);
  if (outgoing_ && !write_error_) out_->watch_send({&peer_, 1}, events);
}

void P2pChannel::unwatch(std::span<const pollfd> events) {
  if (in_ == nullptr) return;
  in_->unwatch(events);
  if (out_ != in_) out_->unwatch(events);
}

bool P2pChannel::awaits_gpu() const {
  const bool has_chunk_to_choose = !outgoing_ && (source_ || !cleared_sends_.empty());
  return has_chunk_to_choose || (sink_ && sink_->is_on_device());
}

}  // namespace gloo_rocm
