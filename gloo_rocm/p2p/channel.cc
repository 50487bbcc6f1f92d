#include "gloo_rocm/p2p/channel.h"

#include <utility>

namespace gloo_rocm {
namespace {

// So that a busy line leaves time for the others.
constexpr int kFramesPerTurn = 16;

}  // namespace

void P2pChannel::send_cts(std::shared_ptr<IncomingMessage> incoming) {
  const std::uint64_t offer = *incoming->rts;
  unsent_grants_.push_back(offer);
  awaited_.emplace(offer, std::move(incoming));
  --open_offers_;
}

bool P2pChannel::is_sending() const {
  return !unannounced_.empty() || !offered_.empty() || !granted_.empty() || source_ ||
         (outgoing_ && outgoing_->completes != nullptr);
}

// A peer that has left may have sent all that is needed of it, and a refund is no use to it.
void P2pChannel::check(bool is_awaited) const {
  const bool awaits_payload = !awaited_.empty() || (sink_ && !is_filled_);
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
      end_frame(*std::exchange(outgoing_, std::nullopt));
    }
  } catch (const LinkError& error) {
    write_error_ = error.what();
  }
  links_->wake_peers();
  return has_moved;
}

bool P2pChannel::choose_frame() {
  if (!unsent_grants_.empty()) {
    outgoing_ = OutgoingFrame{label_of(Kind::grant, unsent_grants_.front())};
    unsent_grants_.pop_front();
  } else if (owed_ >= kCredit / 2) {
    outgoing_ = OutgoingFrame{label_of(Kind::refund, owed_)};
    lent_ -= std::exchange(owed_, 0);
  } else if (!unannounced_.empty() && offered_.size() < kMostOffers) {
    announce(*unannounced_.front());
    unannounced_.pop_front();
  } else {
    return choose_chunk();
  }
  return true;
}

// A message on a GPU may not be ready yet, and must not hold up the ones behind it.
void P2pChannel::announce(P2pCall& message) {
  has_sent_ = true;
  const auto [data, size] = message.extent;
  if (!message.device && size <= kLargestWhole && cost_of(size) <= credit_) {
    credit_ -= cost_of(size);
    outgoing_ = OutgoingFrame{label_of(Kind::whole, message.tag), {data, size}, &message};
    return;
  }
  offered_.emplace(offers_made_++, &message);
  outgoing_ = OutgoingFrame{label_of(Kind::offer, message.tag, size)};
}

bool P2pChannel::choose_chunk() {
  if (!source_) {
    const auto ready = std::ranges::find_if(
        granted_, [](const auto& granted) { return granted.second->are_buffers_ready(); });
    if (ready == granted_.end()) return false;
    streaming_ = *ready;
    source_.emplace(streaming_.second->extent, streaming_.second->device.get());
    granted_.erase(ready);
    source_->fetch();
  }
  if (!source_->is_settled()) return false;
  const auto [data, size] = source_->chunk();
  outgoing_ = OutgoingFrame{label_of(Kind::chunk, streaming_.first), {data, size}};
  return true;
}

void P2pChannel::end_frame(const OutgoingFrame& frame) {
  if (frame.completes != nullptr) observer_.on_done(*frame.completes);
  if (static_cast<Kind>(frame.label[0]) != Kind::chunk) return;
  source_->next();
  if (!source_->is_at_end()) return source_->fetch();
  source_.reset();
  observer_.on_done(*streaming_.second);
}

bool P2pChannel::read(bool has_receive) {
  const bool wants_credit = !unannounced_.empty() && credit_ < cost_of(kLargestWhole);
  const bool must_read = has_receive || wants_credit || outgoing_ || incoming_ || sink_ ||
                         !offered_.empty() || !awaited_.empty();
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
  if (sink_ && !sink_->is_settled()) return false;
  if (sink_ && is_filled_) {
    end_filling();
    return true;
  }
  if (!incoming_) {
    const std::optional<Envelope> envelope = links_->peek(peer_);
    if (!envelope) return false;
    const auto [data, size] = room_for(*envelope);
    require(size == envelope->size);
    incoming_ = {envelope->label, {data, size}};
  }
  const Progress progress = links_->receive(peer_, incoming_->label, incoming_->payload);
  if (progress == Progress::done) take_frame(std::exchange(incoming_, std::nullopt)->label);
  return progress != Progress::none;
}

Extent P2pChannel::room_for(const Envelope& envelope) {
  const auto [kind, number, size] = envelope.label;
  if (static_cast<Kind>(kind) == Kind::whole) {
    require(envelope.size <= kLargestWhole && (lent_ += cost_of(envelope.size)) <= kCredit);
    arriving_ = std::make_shared<IncomingMessage>(IncomingMessage{peer_, number, envelope.size});
    return {arriving_->buffer.emplace(envelope.size).data(), envelope.size};
  }
  if (static_cast<Kind>(kind) != Kind::chunk) return {};
  if (!sink_) {
    auto awaited = awaited_.extract(number);
    require(!awaited.empty());
    filling_ = std::move(awaited.mapped());
    if (filling_->buffer) {
      sink_.emplace(Extent{filling_->buffer->data(), filling_->size}, nullptr);
    } else {
      sink_.emplace(filling_->receiver->extent, filling_->receiver->device.get());
    }
  }
  require(number == filling_->rts);
  return sink_->chunk();
}

void P2pChannel::take_frame(const Label& label) {
  const auto [kind, number, size] = label;
  switch (static_cast<Kind>(kind)) {
    case Kind::whole:
      arriving_->is_complete = true;
      return observer_.on_arrival(std::move(arriving_));
    case Kind::offer:
      require(++open_offers_ <= kMostOffers);
      return observer_.on_arrival(
          std::make_shared<IncomingMessage>(IncomingMessage{peer_, number, size, offers_seen_++}));
    case Kind::grant: {
      const auto offered = offered_.extract(number);
      require(!offered.empty());
      return granted_.push_back({number, offered.mapped()});
    }
    case Kind::chunk:
      sink_->store();
      sink_->next();
      is_filled_ = sink_->is_at_end();
      return;
    case Kind::refund:
      require(number <= kCredit - credit_);
      credit_ += number;
      return;
  }
  require(false);
}

void P2pChannel::end_filling() {
  sink_.reset();
  is_filled_ = false;
  const std::shared_ptr<IncomingMessage> incoming = std::move(filling_);
  incoming->is_complete = true;
  incoming->buffer ? observer_.on_buffered(*incoming) : observer_.on_done(*incoming->receiver);
}

void P2pChannel::require(bool holds) const {
  if (!holds) throw LinkError(peer_, "sent a damaged message");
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
  const bool has_chunk_to_choose = !outgoing_ && (source_ || !granted_.empty());
  return has_chunk_to_choose || (sink_ && sink_->is_on_device());
}

std::size_t P2pChannel::largest_awaited_offer(bool are_all_awaited) const {
  std::size_t largest = 0;
  for (const auto& [number, message] : offered_) {
    if (are_all_awaited || message->is_awaited())
      largest = std::max(largest, message->extent.bytes);
  }
  return largest;
}

void P2pChannel::linger(Deadline deadline) {
  if (has_sent_ && !read_error_ && !write_error_) links_->linger(peer_, deadline);
}

}  // namespace gloo_rocm
