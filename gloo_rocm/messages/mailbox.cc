#include "gloo_rocm/messages/mailbox.h"

#include <algorithm>
#include <utility>

#include "gloo_rocm/calls.h"
#include "gloo_rocm/engine/patience.h"
#include "rendezvous/failure.h"
#include "support/text.h"

namespace gloo_rocm {
namespace {

// What a rank that is blocked in a send takes in of others that are blocked too, and the least that
// it counts for one.
constexpr std::size_t kMostRelief = 8 << 20;
constexpr std::size_t kLeastRelief = 256;

bool accepts(const Message& receive, const Arrival& arrival) {
  return receive.peer == kAnyRank || receive.peer == arrival.peer;
}

// Removes and returns the first element that passes a test; null if none does.
template <class Pointer, class Test>
Pointer take_first(std::list<Pointer>& list, Test test) {
  const auto found = std::ranges::find_if(list, test);
  if (found == list.end()) return nullptr;
  Pointer taken = std::move(*found);
  list.erase(found);
  return taken;
}

}  // namespace

std::string describe(const Message& message) {
  return concat(message.is_send ? "send (" : "recv (", name_of(message.type), " x ",
                message.extent.bytes / size_of(message.type), message.is_send ? ", to " : ", from ",
                message.peer == kAnyRank ? "any rank" : concat("rank ", message.peer), ", tag ",
                message.tag, ")");
}

Mailbox::~Mailbox() {
  const Deadline deadline = Deadline::after(last_timeout_);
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
  last_timeout_ = message.timeout;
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
  Queues& queues = by_tag_[message.tag];
  const auto is_accepted = [&](const auto& arrival) { return accepts(message, *arrival); };
  if (auto arrival = take_first(queues.arrivals, is_accepted))
    return match(message, std::move(arrival));
  queues.receives.push_back(&message);
  ++unmatched_for(message.peer);
  ++unmatched_;
}

std::size_t& Mailbox::unmatched_for(int peer) {
  return peer == kAnyRank ? unmatched_from_anyone_ : correspondents_.at(peer).unmatched_receives;
}

void Mailbox::arrive(std::shared_ptr<Arrival> arrival) {
  Queues& queues = by_tag_[arrival->tag];
  const auto wants_it = [&](const Message* receive) { return accepts(*receive, *arrival); };
  if (Message* receive = take_first(queues.receives, wants_it)) {
    --unmatched_for(receive->peer);
    --unmatched_;
    return match(*receive, std::move(arrival));
  }
  if (arrival->is_sender_blocked) blocked_.push_back(arrival);
  queues.arrivals.push_back(std::move(arrival));
}

void Mailbox::match(Message& receive, std::shared_ptr<Arrival> arrival) {
  const auto queues = by_tag_.find(receive.tag);
  if (queues->second.receives.empty() && queues->second.arrivals.empty()) by_tag_.erase(queues);
  if (arrival->is_sender_blocked) blocked_.remove(arrival);
  receive.sender = arrival->peer;
  arrival->receiver = &receive;
  matched_.push_back(std::move(arrival));
}

void Mailbox::end(Message& message) {
  pending_.erase(message.place);
  message.finish();
}

bool Mailbox::advance() {
  const bool is_thorough = std::exchange(is_thorough_, false);
  try {
    return move_lines(is_thorough) || (is_thorough && relieve_blocked_senders());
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
  for (auto& [peer, other] : correspondents_) {
    if (other.line.read(is_thorough || unmatched_from_anyone_ + other.unmatched_receives > 0))
      note(other);
  }
  has_moved |= matched_.remove_if([this](const auto& arrival) { return deliver(arrival); }) > 0;
  for (auto& [peer, other] : correspondents_) {
    if (other.line.write()) note(other);
    other.line.check(other.unmatched_receives > 0);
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

// Ranks that all send before they receive would wait for each other for ever. So one that is
// blocked in a send takes in such messages unasked: up to a limit, or a single one of any size from
// the very rank that it is sending to.
bool Mailbox::relieve_blocked_senders() {
  if (blocked_.empty()) return false;
  const auto send = std::ranges::find_if(
      pending_, [](const Message* message) { return message->is_send && message->is_blocking; });
  if (send == pending_.end()) return false;
  const auto arrival = take_first(blocked_, [&](const std::shared_ptr<Arrival>& offer) {
    return (offer->size < kMostRelief && relieved_bytes_ + offer->size < kMostRelief) ||
           (relieved_bytes_ < kMostRelief && offer->peer == (*send)->peer);
  });
  if (!arrival) return false;
  arrival->held.emplace(arrival->size);
  relieved_bytes_ += std::max(arrival->size, kLeastRelief);
  correspondents_.at(arrival->peer).line.grant(arrival);
  return true;
}

// A rank that waits for anything reads all its lines, so that small messages never wait for it.
Deadline Mailbox::watch(std::vector<pollfd>& events) {
  is_thorough_ = !correspondents_.empty();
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

// A message may be in line behind others, so whatever moves between the two ranks is progress.
void Mailbox::check_timeouts() {
  if (!next_timeout_.has_passed()) return;
  next_timeout_ = Deadline::never();
  for (Message* message : pending_) {
    const int peer = message->sender >= 0 ? message->sender : message->peer;
    if (message->overdue.has_passed() && peer != kAnyRank) {
      const Clock::duration quiet = Clock::now() - correspondents_.at(peer).last_moved;
      message->overdue =
          Deadline::after(message->timeout - std::chrono::floor<std::chrono::milliseconds>(quiet));
    }
    next_timeout_ = std::min(next_timeout_, message->overdue);
    if (!message->overdue.has_passed()) continue;
    at_fault_ = message;
    const std::string whom = !message->are_buffers_ready() ? kWaitsForGpu
                             : peer == kAnyRank            ? "any rank"
                                                           : mesh_.name(peer);
    throw Failure(
        Failure::Kind::timeout,
        concat("rank ", mesh_.group().rank, " waited ", describe(message->timeout), " in a ",
               message->is_send ? "send" : "recv", " with tag ", message->tag, " for ", whom));
  }
}

bool Mailbox::cancel_unmatched() {
  if (is_idle() || unmatched_ < pending_.size()) return false;
  const Error cause("the communicator was destroyed before a message came");
  for (; !pending_.empty(); pending_.pop_front()) {
    pending_.front()->finish(as_public(std::make_exception_ptr(cause), context()));
  }
  by_tag_.clear();
  unmatched_ = unmatched_from_anyone_ = 0;
  for (auto& [peer, other] : correspondents_) other.unmatched_receives = 0;
  return true;
}

std::string Mailbox::context() const {
  const Message* message = at_fault_ != nullptr || is_idle() ? at_fault_ : pending_.front();
  return concat(message != nullptr ? describe(*message) : "a call", " failed on rank ",
                mesh_.group().rank);
}

void Mailbox::abandon() noexcept {
  correspondents_.clear();
  by_tag_.clear();
  unloader_.reset();
  matched_.clear();
  blocked_.clear();
}

void Mailbox::fail_all(const std::exception_ptr& error) noexcept {
  abandon();
  for (; !pending_.empty(); pending_.pop_front()) pending_.front()->finish(error);
}

}  // namespace gloo_rocm
