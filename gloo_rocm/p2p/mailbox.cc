#include "gloo_rocm/p2p/mailbox.h"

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

std::string describe(const Message& message) {
  return concat(message.is_send ? "send (" : "recv (", name_of(message.type), " x ",
                message.extent.bytes / size_of(message.type), message.is_send ? ", to " : ", from ",
                message.peer == kAnyRank ? "any rank" : concat("rank ", message.peer), ", tag ",
                message.tag, ")");
}

Mailbox::Mailbox(Mesh& mesh) : mesh_(mesh), pending_buffers_(per_process<PendingBuffers>()) {}

void Mailbox::linger() noexcept {
  const Deadline deadline = Deadline::after(mesh_.timeout());
  try {
    for (auto& [peer, each] : correspondents_) each.line.linger(deadline);
  } catch (const Error&) {
    return;  // It is no worse than a process that exits.
  }
}

Mailbox::Correspondent& Mailbox::correspondent(int peer) {
  const auto [entry, is_new] =
      correspondents_.try_emplace(peer, peer, static_cast<Line::Office&>(*this));
  if (Links* links = mesh_.links().to(Traffic::messages, peer)) entry->second.line.open(*links);
  return entry->second;
}

void Mailbox::open_line(int peer) {
  correspondent(peer);
}

void Mailbox::add(Message& message) {
  std::list<Message*> entry{&message};
  post(message);
  message.place = entry.begin();
  pending_.splice(pending_.end(), entry);
  if (message.is_send) ++sends_;
  if (is_observed(mesh_.settings())) message.began = Clock::now();
  message.overdue = Deadline::after(message.timeout);
  next_timeout_ = std::min(next_timeout_, message.overdue);
}

// A receive wants its link too, or it would not notice that the peer has gone.
void Mailbox::post(Message& message) {
  if (message.peer != kAnyRank) {
    Correspondent& other = correspondent(message.peer);
    if (!other.line.is_open() && !std::exchange(other.is_wanted, true))
      mesh_.want(Traffic::messages, {&message.peer, 1}, message.timeout);
    if (message.is_send) return other.line.send(message);
  }
  std::shared_ptr<Arrival> arrival = matcher_.post(message);
  if (!arrival) return;
  if (!arrival->held) offers_.erase(arrival->place);
  match(message, std::move(arrival));
}

void Mailbox::arrive(std::shared_ptr<Arrival> arrival) {
  if (Message* receive = matcher_.arrive(arrival)) return match(*receive, std::move(arrival));
  if (!arrival->held) arrival->place = offers_.insert(offers_.end(), arrival);
}

void Mailbox::match(Message& receive, std::shared_ptr<Arrival> arrival) {
  receive.sender = arrival->peer;
  arrival->receiver = &receive;
  matched_.push_back(std::move(arrival));
}

void Mailbox::finish(Message& message, const std::exception_ptr& error) noexcept {
  if (message.began) {
    record_call(mesh_, *message.began, error, /*may_overlap=*/true, [&message] {
      return std::pair(message.is_send ? "send" : "recv", describe(message));
    });
  }
  if (message.is_send) --sends_;
  pending_.erase(message.place);
  message.finish(error);
}

bool Mailbox::advance() {
  const bool is_thorough = std::exchange(is_thorough_, false);
  try {
    if (move_lines(is_thorough)) return true;
    if (is_thorough) check_for_deaths();
    return is_thorough && relieve_senders();
  } catch (const LinkError& error) {
    const auto concerned = std::ranges::find_if(pending_, [&error](const Message* message) {
      return message->peer == error.peer || message->sender == error.peer;
    });
    if (concerned != pending_.end()) at_fault_ = *concerned;
    throw;
  }
}

// Writing comes last, so that grants and refunds have left before the caller does.
bool Mailbox::move_lines(bool is_thorough) {
  bool has_moved = false;
  const auto note = [&](Correspondent& other) {
    other.last_moved = last_moved_ = Clock::now();
    has_moved = true;
  };
  const bool listens_to_all = is_thorough || matcher_.receives_from(kAnyRank) > 0;
  for (auto& [peer, other] : correspondents_) {
    if (other.line.read(listens_to_all || matcher_.receives_from(peer) > 0)) note(other);
  }
  has_moved |= matched_.remove_if([this](const auto& arrival) { return deliver(arrival); }) > 0;
  for (auto& [peer, other] : correspondents_) {
    if (other.line.write()) note(other);
    other.line.check(matcher_.receives_from(peer) > 0);
  }
  return has_moved;
}

// True once there is nothing more to do here.
bool Mailbox::deliver(const std::shared_ptr<Arrival>& arrival) {
  Message& receive = *arrival->receiver;
  if (arrival->size != receive.extent.bytes) {
    at_fault_ = &receive;
    throw Failure(Failure::Kind::mismatch,
                  concat("ranks disagree: ", mesh_.name(arrival->peer), " sent ", arrival->size,
                         " bytes with tag ", receive.tag, ", but ", mesh_.name(mesh_.group().rank),
                         " receives ", receive.extent.bytes));
  }
  if (!receive.are_buffers_ready()) return false;
  // The peer's receive may be waiting for its own send in the same way, so this takes the payload.
  if (is_sending() && pending_buffers_->is_being_sent(mesh_, receive.extent)) {
    if (!arrival->held) take_in(arrival);
    return false;
  }
  Line& line = correspondents_.at(arrival->peer).line;
  if (!arrival->held) {
    line.grant(arrival);
    return true;
  }
  if (!arrival->is_whole || !unload(*arrival)) return false;
  if (arrival->offer) {
    relieved_bytes_ -= std::max(arrival->size, kLeastRelief);
  } else {
    line.refund(*arrival);
  }
  end(receive);
  return true;
}

// Copies a held message to its receiver; to GPUs, one message at a time. True once it is there.
bool Mailbox::unload(const Arrival& arrival) {
  const Message& receive = *arrival.receiver;
  if (!receive.device) {
    std::ranges::copy(*arrival.held, receive.extent.data);
    return true;
  }
  if (!unloader_) {
    unloader_.emplace(receive.extent, receive.device.get());
    unloading_ = &arrival;
    unloaded_ = 0;
  }
  while (unloading_ == &arrival && unloader_->is_settled()) {
    if (unloader_->is_at_end()) {
      unloader_.reset();
      return true;
    }
    const auto [data, size] = unloader_->chunk();
    std::copy_n(arrival.held->data() + unloaded_, size, data);
    unloaded_ += size;
    unloader_->store();
    unloader_->next();
  }
  return false;
}

void Mailbox::take_in(const std::shared_ptr<Arrival>& offer) {
  offer->held.emplace(offer->size);
  relieved_bytes_ += std::max(offer->size, kLeastRelief);
  ++filling_;
  correspondents_.at(offer->peer).line.grant(offer);
}

// Ranks that all send before they receive would wait for each other for ever. So one that is kept
// waiting takes in messages unasked. It has room for as much as it is waiting to send, so of any
// circle of senders at least one gets through.
bool Mailbox::relieve_senders() {
  if (offers_.empty()) return false;
  std::size_t room = 0;
  for (const auto& [peer, other] : correspondents_)
    room = std::max(room, other.line.largest_awaited_offer(is_closing_));
  room += kMostRelief;
  return offers_.remove_if([&](const std::shared_ptr<Arrival>& offer) {
    const std::size_t cost = std::max(offer->size, kLeastRelief);
    if (cost > room || relieved_bytes_ + cost > room) return false;
    take_in(offer);
    return true;
  }) > 0;
}

// Nobody can tell whether the message would have come from the rank that has died.
void Mailbox::check_for_deaths() {
  if (!mesh_.dead_rank() || matcher_.receives_from(kAnyRank) == 0) return;
  at_fault_ = *std::ranges::find_if(pending_, [](const Message* message) {
    return message->peer == kAnyRank && message->sender < 0;
  });
  throw mesh_.directory().loss_of(*mesh_.dead_rank());
}

void Mailbox::name_awaited(std::vector<int>& ranks) const {
  if (matcher_.receives_from(kAnyRank) > 0) {
    for (const int peer : mesh_.group().others()) ranks.push_back(peer);
    return;
  }
  for (const auto& [peer, other] : correspondents_) {
    if (other.line.is_busy() || matcher_.receives_from(peer) > 0) ranks.push_back(peer);
  }
}

// A rank that waits for anything reads all its lines, so that small messages never wait for it.
Deadline Mailbox::watch(std::vector<pollfd>& events) {
  is_thorough_ = !correspondents_.empty() || !is_idle();
  bool awaits_gpu = std::ranges::any_of(
      matched_, [](const auto& arrival) { return arrival->receiver->device != nullptr; });
  for (auto& [peer, other] : correspondents_) {
    other.line.watch(events);
    awaits_gpu |= other.line.awaits_gpu();
  }
  if (is_idle()) next_timeout_ = Deadline::never();
  return awaits_gpu ? next_timeout_.at_most(gpu_polling_interval(last_moved_)) : next_timeout_;
}

void Mailbox::unwatch(std::span<const pollfd> events) {
  for (auto& [peer, other] : correspondents_) other.line.unwatch(events);
}

// A message may be in line behind others, and what moves ahead of it is progress.
void Mailbox::check_timeouts() {
  if (!next_timeout_.has_passed()) return;
  next_timeout_ = Deadline::never();
  for (Message* message : pending_) {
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

bool Mailbox::cancel_unmatched() {
  if (pending_.empty() || matcher_.receives() < pending_.size()) return false;
  const Error cause("the communicator was destroyed before a message came");
  while (!pending_.empty())
    finish(*pending_.front(), as_public(std::make_exception_ptr(cause), context()));
  matcher_ = {};
  offers_.clear();
  return true;
}

std::string Mailbox::context() const {
  const Message* message = at_fault_ != nullptr || pending_.empty() ? at_fault_ : pending_.front();
  return concat(message != nullptr ? describe(*message) : "a call", " failed on rank ",
                mesh_.group().rank);
}

void Mailbox::abandon() noexcept {
  correspondents_.clear();
  matcher_ = {};
  unloader_.reset();
  matched_.clear();
  offers_.clear();
  filling_ = 0;
}

void Mailbox::fail_all(const std::exception_ptr& error) noexcept {
  abandon();
  while (!pending_.empty()) finish(*pending_.front(), error);
}

}  // namespace gloo_rocm
