#include "transport/fabric/fabric_links.h"

#include <algorithm>
#include <utility>

#include "support/text.h"

namespace gloo_rocm {
namespace {

FabricStream& add_stream_to(SharedEndpoint& endpoint, int peer) {
  const SharedEndpoint::Lock lock(endpoint);
  return endpoint.add_stream(peer);
}

// Outgoing::position goes one past the end, so that an empty message has a fragment too.
bool is_handed_over(const Outgoing& message) {
  return message.position > message.size;
}

}  // namespace

FabricLink::FabricLink(std::shared_ptr<SharedEndpoint> shared, int peer_rank)
    : endpoint(std::move(shared)), peer(peer_rank), stream(add_stream_to(*endpoint, peer)) {}

FabricLink::~FabricLink() {
  if (endpoint->is_inherited()) return;
  const SharedEndpoint::Lock lock(*endpoint);
  stream.give_back(std::move(loan));
  endpoint->remove_stream(stream);
}

FabricLinks::FabricLinks(std::shared_ptr<SharedEndpoint> endpoint, int group_size)
    : endpoint_(std::move(endpoint)), links_(group_size) {}

void FabricLinks::add(std::unique_ptr<FabricLink> link) {
  const SharedEndpoint::Lock lock(*endpoint_);
  link->stream.set_notifier(notifier_);
  const int peer = link->peer;
  links_[peer] = std::move(link);
}

template <class Try>
auto FabricLinks::try_or_poll(Try attempt) {
  auto result = attempt();
  if (result || !must_poll()) return result;
  endpoint_->poll();
  return attempt();
}

Progress FabricLinks::send_fragments(SharedEndpoint::Lock& lock, FabricStream& stream,
                                     const Label& label, Outgoing& message) {
  for (Progress progress = Progress::none;; progress = Progress::some) {
    if (is_handed_over(message)) return progress;
    FabricTransfer* buffer =
        try_or_poll([&] { return stream.take_buffer(message.size - message.position); });
    if (buffer == nullptr) return progress;
    const std::span<std::byte> payload = buffer->payload();
    lock.unlocked(
        [&] { std::copy_n(message.data + message.position, payload.size(), payload.data()); });
    message.position += payload.size();
    if (message.position == message.size) ++message.position;
    stream.send(*buffer, {label, message.size}, /*is_last=*/is_handed_over(message));
  }
}

Progress FabricLinks::send(std::span<const int> peers, const Label& label, Outgoing& message) {
  SharedEndpoint::Lock lock(*endpoint_);
  FabricStream& stream = links_[peers.front()]->stream;
  if (message.ring != nullptr && message.size >= kLeastSentInPlace && message.position == 0) {
    if (must_poll()) endpoint_->poll();
    if (const auto progress = stream.send_in_place(label, message)) return *progress;
  }
  const Progress progress = send_fragments(lock, stream, label, message);
  if (!is_handed_over(message)) return progress;
  if (!message.is_flushed_later) {
    const bool is_flushed = try_or_poll([&] { return stream.flush(); });
    stream.set_send_awaits_flush(!is_flushed);
    return is_flushed ? Progress::done : progress;
  }
  if (std::ranges::find(unflushed_, peers.front()) == unflushed_.end())
    unflushed_.push_back(peers.front());
  return Progress::done;
}

bool FabricLinks::flush() {
  if (unflushed_.empty()) return true;
  const SharedEndpoint::Lock lock(*endpoint_);
  return try_or_poll([this] {
    std::erase_if(unflushed_, [this](int peer) { return links_[peer]->stream.flush(); });
    return unflushed_.empty();
  });
}

Progress FabricLinks::receive(int peer, const Label& label, Incoming& message) {
  SharedEndpoint::Lock lock(*endpoint_);
  FabricLink& link = *links_[peer];
  FabricStream& stream = link.stream;
  for (Progress progress = Progress::none;; progress = Progress::some) {
    if (stream.is_landing())
      return try_or_poll([&] { return stream.land(); }) ? Progress::done : progress;
    const Fragment* next = try_or_poll([&] { return stream.next(); });
    if (next == nullptr) return progress;
    const FabricHeader& header = next->header;
    if (header.label != label) throw WrongLabel(peer, header.label);
    if (header.size != message.size)
      throw LinkError(peer, concat("sent ", header.size, " bytes instead of ", message.size));
    if (next->payload.size() > message.size - message.position)
      throw LinkError(peer, "sent a damaged message");
    if (header.kind == FabricHeader::Kind::offer) {
      stream.answer_offer(message);
      continue;
    }

    FabricStream::Fragments::node_type taken = stream.take();
    const std::span<const std::byte> payload = taken.mapped().payload;
    if (message.may_borrow && payload.size() == message.size &&
        stream.try_to_lend(taken.mapped())) {
      message.loan = payload.data();
      stream.give_back(std::exchange(link.loan, std::move(taken)));
      return Progress::done;
    }
    lock.unlocked(
        [&] { std::copy_n(payload.data(), payload.size(), message.data + message.position); });
    stream.give_back(std::move(taken));
    message.position += payload.size();
    if (message.position == message.size) return Progress::done;
  }
}

std::optional<Envelope> FabricLinks::peek(int peer) {
  const SharedEndpoint::Lock lock(*endpoint_);
  const Fragment* next = try_or_poll([&] { return links_[peer]->stream.next(); });
  if (next == nullptr) return std::nullopt;
  return Envelope{next->header.label, next->header.size};
}

void FabricLinks::end_loan(int peer) {
  const SharedEndpoint::Lock lock(*endpoint_);
  links_[peer]->stream.give_back(std::exchange(links_[peer]->loan, {}));
}

// A failure may come between watch() and unwatch(), and the engine then forgets its links.
void FabricLinks::abandon() noexcept {
  unwatch({});
  endpoint_->retire();
  const SharedEndpoint::Lock lock(*endpoint_);
  for (const auto& link : links_) {
    if (!link) continue;
    link->stream.give_back(std::exchange(link->loan, {}));
    link->stream.abandon();
  }
}

void FabricLinks::watch(std::vector<pollfd>& events) {
  if (is_watched_) return;
  notifier_.watch(events);
  is_watched_ = true;
  const SharedEndpoint::Lock lock(*endpoint_);
  endpoint_->begin_sleep();
  if (!endpoint_->has_thread()) notifier_.notify();
}

void FabricLinks::watch_send(std::span<const int> /*peers*/, std::vector<pollfd>& events) {
  watch(events);
}

void FabricLinks::watch_receive(int /*peer*/, std::vector<pollfd>& events) {
  watch(events);
}

void FabricLinks::unwatch(std::span<const pollfd> events) {
  if (!std::exchange(is_watched_, false)) return;
  notifier_.unwatch(events);
  const SharedEndpoint::Lock lock(*endpoint_);
  endpoint_->end_sleep();
}

}  // namespace gloo_rocm
