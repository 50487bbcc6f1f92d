#include "gloo_rocm/p2p/point_to_point.h"

#include <algorithm>
#include <utility>

#include "gloo_rocm/calls.h"
#include "gloo_rocm/core/backoff.h"
#include "gloo_rocm/core/tracing.h"
#include "support/remote_error.h"
#include "support/text.h"
#include "support/thread.h"

namespace gloo_rocm {
namespace {

// What a rank that is kept waiting takes in unasked, and the least that it counts for one message.
constexpr std::size_t kMostRelief = 8 << 20;
constexpr std::size_t kLeastRelief = 256;

}  // namespace

std::string describe(const P2pCall& message) {
  return concat(message.is_send ? "send (" : "recv (", name_of(message.type), " x ",
                message.extent.bytes / size_of(message.type), message.is_send ? ", to " : ", from ",
                message.peer == kAnyRank ? "any rank" : concat("rank ", message.peer), ", tag ",
                message.tag, ")");
}

PointToPoint::PointToPoint(Mesh& mesh)
    : mesh_(mesh), pending_buffers_(per_process<PendingBuffers>()) {}

void PointToPoint::linger() noexcept {
  const Deadline deadline = Deadline::after(mesh_.timeout());
  try {
    for (auto& [peer, each] : correspondents_) each.channel.linger(deadline);
  } catch (const Error&) {
    return;  // It is no worse than a process that exits.
  }
}

PointToPoint::Correspondent& PointToPoint::correspondent(int peer) {
  const auto [entry, is_new] =
      correspondents_.try_emplace(peer, peer, static_cast<P2pChannel::Observer&>(*this));
  if (Links* links = mesh_.links().to(Traffic::messages, peer)) entry->second.channel.open(*links);
  return entry->second;
}

void PointToPoint::open_line(int peer) {
  correspondent(peer);
}

void PointToPoint::add(P2pCall& message) {
  std::list<P2pCall*> entry{&message};
  post(message);
  message.place = entry.begin();
  pending_.splice(pending_.end(), entry);
  if (message.is_send) ++sends_;
  if (is_observed(mesh_.settings())) message.began = Clock::now();
  message.overdue = Deadline::after(message.timeout);
  next_timeout_ = std::min(next_timeout_, message.overdue);
}

// A receive wants its link too, or it would not notice that the peer has gone.
void PointToPoint::post(P2pCall& message) {
  if (message.peer != kAnyRank) {
    Correspondent& other = correspondent(message.peer);
    if (!other.channel.is_open() && !std::exchange(other.is_wanted, true))
      mesh_.want(Traffic::messages, {&message.peer, 1}, message.timeout);
    if (message.is_send) return other.channel.send(message);
  }
  std::shared_ptr<IncomingMessage> incoming = matcher_.post(message);
  if (!incoming) return;
  if (!incoming->buffer) offers_.erase(incoming->place);
  match(message, std::move(incoming));
}

void PointToPoint::on_arrival(std::shared_ptr<IncomingMessage> incoming) {
  if (P2pCall* receive = matcher_.arrive(incoming)) return match(*receive, std::move(incoming));
  if (!incoming->buffer) incoming->place = offers_.insert(offers_.end(), incoming);
}

void PointToPoint::match(P2pCall& receive, std::shared_ptr<IncomingMessage> incoming) {
  receive.sender = incoming->peer;
  incoming->receiver = &receive;
  matched_.push_back(std::move(incoming));
}

void PointToPoint::finish(P2pCall& message, const std::exception_ptr& error) noexcept {
  if (message.began) {
    record_call(mesh_, *message.began, error, /*may_overlap=*/true, [&message] {
      return std::pair(message.is_send ? "send" : "recv", describe(message));
    });
  }
  if (message.is_send) --sends_;
  pending_.erase(message.place);
  message.finish(error);
}

bool PointToPoint::advance() {
  const bool is_thorough = std::exchange(is_thorough_, false);
  try {
    if (move_lines(is_thorough)) return true;
    if (is_thorough) check_for_deaths();
    return is_thorough && relieve_senders();
  } catch (const LinkError& error) {
    const auto concerned = std::ranges::find_if(pending_, [&error](const P2pCall* message) {
      return message->peer == error.peer || message->sender == error.peer;
    });
    if (concerned != pending_.end()) at_fault_ = *concerned;
    throw;
  }
}

// Writing comes last, so that grants and refunds have left before the caller does.
bool PointToPoint::move_lines(bool is_thorough) {
  bool has_moved = false;
  const auto note = [&](Correspondent& other) {
    other.last_moved = last_moved_ = Clock::now();
    has_moved = true;
  };
  const bool listens_to_all = is_thorough || matcher_.receives_from(kAnyRank) > 0;
  for (auto& [peer, other] : correspondents_) {
    if (other.channel.read(listens_to_all || matcher_.receives_from(peer) > 0)) note(other);
  }
  has_moved |= matched_.remove_if([this](const auto& incoming) { return deliver(incoming); }) > 0;
  for (auto& [peer, other] : correspondents_) {
    if (other.channel.write()) note(other);
    other.channel.check(matcher_.receives_from(peer) > 0);
  }
  return has_moved;
}

// True once there is nothing more to do here.
bool PointToPoint::deliver(const std::shared_ptr<IncomingMessage>& incoming) {
  P2pCall& receive = *incoming->receiver;
  if (incoming->size != receive.extent.bytes) {
    at_fault_ = &receive;
    throw Failure(Failure::Kind::mismatch,
                  concat("ranks disagree: ", mesh_.name(incoming->peer), " sent ", incoming->size,
                         " bytes with tag ", receive.tag, ", but ", mesh_.name(mesh_.group().rank),
                         " receives ", receive.extent.bytes));
  }
  if (!receive.are_buffers_ready()) return false;
  // The peer's receive may be waiting for its own send in the same way, so this takes the payload.
  if (is_sending() && pending_buffers_->is_being_sent(mesh_, receive.extent)) {
    if (!incoming->buffer) take_in(incoming);
    return false;
  }
  P2pChannel& channel = correspondents_.at(incoming->peer).channel;
  if (!incoming->buffer) {
    channel.send_cts(incoming);
    return true;
  }
  if (!incoming->is_complete || !unload(*incoming)) return false;
  if (incoming->rts) {
    relieved_bytes_ -= std::max(incoming->size, kLeastRelief);
  } else {
    channel.return_credit(*incoming);
  }
  on_done(receive);
  return true;
}

// Copies a held message to its receiver; to GPUs, one message at a time. True once it is there.
bool PointToPoint::unload(const IncomingMessage& incoming) {
  const P2pCall& receive = *incoming.receiver;
  if (!receive.device) {
    std::ranges::copy(*incoming.buffer, receive.extent.data);
    return true;
  }
  if (!unloader_) {
    unloader_.emplace(receive.extent, receive.device.get());
    unloading_ = &incoming;
    unloaded_ = 0;
  }
  while (unloading_ == &incoming && unloader_->is_settled()) {
    if (unloader_->is_at_end()) {
      unloader_.reset();
      return true;
    }
    const auto [data, size] = unloader_->chunk();
    std::copy_n(incoming.buffer->data() + unloaded_, size, data);
    unloaded_ += size;
    unloader_->store();
    unloader_->next();
  }
  return false;
}

void PointToPoint::take_in(const std::shared_ptr<IncomingMessage>& offer) {
  offer->buffer.emplace(offer->size);
  relieved_bytes_ += std::max(offer->size, kLeastRelief);
  ++filling_;
  correspondents_.at(offer->peer).channel.send_cts(offer);
}

// Ranks that all send before they receive would wait for each other for ever. So one that is kept
// waiting takes in messages unasked. It has room for as much as it is waiting to send, so of any
// circle of senders at least one gets through.
bool PointToPoint::relieve_senders() {
  if (offers_.empty()) return false;
  std::size_t room = 0;
  for (const auto& [peer, other] : correspondents_)
    room = std::max(room, other.channel.largest_awaited_offer(is_closing_));
  room += kMostRelief;
  return offers_.remove_if([&](const std::shared_ptr<IncomingMessage>& offer) {
    const std::size_t cost = std::max(offer->size, kLeastRelief);
    if (cost > room || relieved_bytes_ + cost > room) return false;
    take_in(offer);
    return true;
  }) > 0;
}

// Nobody can tell whether the message would have come from the rank that has died.
void PointToPoint::check_for_deaths() {
  if (!mesh_.dead_rank() || matcher_.receives_from(kAnyRank) == 0) return;
  at_fault_ = *std::ranges::find_if(pending_, [](const P2pCall* message) {
    return message->peer == kAnyRank && message->sender < 0;
  });
  throw mesh_.directory().loss_of(*mesh_.dead_rank());
}

void PointToPoint::name_awaited(std::vector<int>& ranks) const {
  if (matcher_.receives_from(kAnyRank) > 0) {
    for (const int peer : mesh_.group().others()) ranks.push_back(peer);
    return;
  }
  for (const auto& [peer, other] : correspondents_) {
    if (other.channel.is_busy() || matcher_.receives_from(peer) > 0) ranks.push_back(peer);
  }
}

// A rank that waits for anything reads all its lines, so that small messages never wait for it.
Deadline PointToPoint::watch(std::vector<pollfd>& events) {
  is_thorough_ = !correspondents_.empty() || !is_idle();
  bool awaits_gpu = std::ranges::any_of(
      matched_, [](const auto& incoming) { return incoming->receiver->device != nullptr; });
  for (auto& [peer, other] : correspondents_) {
    other.channel.watch(events);
    awaits_gpu |= other.channel.awaits_gpu();
  }
  if (is_idle()) next_timeout_ = Deadline::never();
  return awaits_gpu ? next_timeout_.at_most(gpu_polling_interval(last_moved_)) : next_timeout_;
}

void PointToPoint::unwatch(std::span<const pollfd> events) {
  for (auto& [peer, other] : correspondents_) other.channel.unwatch(events);
}

// A message may be in line behind others, and what moves ahead of it is progress.
void PointToPoint::check_timeouts() {
  if (!next_timeout_.has_passed()) return;
  next_timeout_ = Deadline::never();
  for (P2pCall* message : pending_) {
    const int peer = message->sender >= 0 ? message->sender : message->peer;
    if (message->overdue.has_passed()) {
      const Clock::time_point moved = message->is_send || message->sender >= 0
                                          ? correspondents_.at(peer).last_moved
                                          : matcher_.last_match_before(*message);
      message->overdue = Deadline::after(
          message->timeout - std::chrono::floor<std::chrono::milliseconds>(Clock::now() - moved));
    }
    next_timeout_ = std::min(next_timeout_, message->overdue);
    if (!message->overdue.has_passed()) continue;
    at_fault_ = message;
    const bool is_for_rank = peer != kAnyRank && message->are_buffers_ready();
    throw Overdue(
        concat("rank ", mesh_.group().rank, " waited ", describe(message->timeout), " in a ",
               message->is_send ? "send" : "recv", " with tag ", message->tag, " for ",
               is_for_rank                    ? mesh_.name(peer)
               : message->are_buffers_ready() ? "any rank"
                                              : kWaitsForGpu),
        is_for_rank                    ? std::vector{peer}
        : message->are_buffers_ready() ? mesh_.group().others()
                                       : std::vector<int>{},
        /*in_collective=*/false);
  }
}

bool PointToPoint::cancel_unmatched() {
  if (pending_.empty() || matcher_.receives() < pending_.size()) return false;
  const Error cause("the communicator was destroyed before a message came");
  while (!pending_.empty())
    finish(*pending_.front(), as_public(std::make_exception_ptr(cause), context()));
  matcher_ = {};
  offers_.clear();
  return true;
}

std::string PointToPoint::context() const {
  const P2pCall* message = at_fault_ != nullptr || pending_.empty() ? at_fault_ : pending_.front();
  return concat(message != nullptr ? describe(*message) : "a call", " failed on rank ",
                mesh_.group().rank);
}

void PointToPoint::abandon() noexcept {
  correspondents_.clear();
  matcher_ = {};
  unloader_.reset();
  matched_.clear();
  offers_.clear();
  filling_ = 0;
}

void PointToPoint::fail_all(const std::exception_ptr& error) noexcept {
  abandon();
  while (!pending_.empty()) finish(*pending_.front(), error);
}

}  // namespace gloo_rocm
