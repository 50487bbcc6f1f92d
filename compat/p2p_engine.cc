#include "compat/p2p_engine.h"

#include <algorithm>
#include <span>
#include <thread>
#include <utility>

#include "compat/memory.h"
#include "gloo/compat/deadline.h"
#include "support/deadline.h"

namespace gloo::compat {
namespace {

using namespace std::chrono_literals;

// A waiter polls for this long before it sleeps, which saves the wake-ups of two threads.
constexpr auto kPolling = 200us;

// How long a context that closes waits for the receives of sends that nobody has waited for.
constexpr auto kLinger = 1s;

}  // namespace

// Runs `step`, makes all the progress that it allows, and releases the lock.
template <class Step>
void P2pEngine::run_step(Lock& lock, Step step) noexcept {
  try {
    step();
    if (!failure_ && communicators_ != nullptr) advance();
  } catch (const gloo_rocm::Error& error) {
    // The communicator of the collectives is not aborted: a collective may need nothing more from
    // the lost rank.
    if (!failure_) communicators_->messages.abort(error.what());
    stop(error.what());
  } catch (const std::exception& error) {
    fail(error.what());
  }
  const auto calls = std::exchange(awaiting_callback_, {});
  lock.unlock();
  has_changed_.notify_all();
  // A callback runs at once if its call has ended, so it cannot be added under the lock.
  for (const auto& [work, continuation] : calls) attach_callback(work, continuation);
}

template <class Step>
void P2pEngine::post(Step step) {
  Lock lock(mutex_);
  if (failure_) throw IoException(*failure_);
  run_step(lock, step);
}

void P2pEngine::attach_callback(const gloo_rocm::Work& work,
                                const Continuation& continuation) noexcept {
  const auto callback = [self = shared_from_this(), continuation](const std::exception_ptr& error) {
    Lock lock(self->mutex_);
    self->run_step(lock, [&] {
      continuation(!error);
      if (!error || self->failure_) return;
      self->advance();  // Messages that arrived before the failure are still delivered.
      std::rethrow_exception(error);
    });
  };
  try {
    work.on_done(callback);
  } catch (const std::exception& error) {  // There is no thread or memory for the callback.
    Lock lock(mutex_);
    fail(error.what());
    lock.unlock();
    while (!work.is_done()) std::this_thread::yield();
    callback(std::current_exception());
  }
}

void P2pEngine::track(gloo_rocm::Work work, Continuation continuation) {
  awaiting_callback_.emplace_back(std::move(work),
                                  [this, continuation = std::move(continuation)](bool succeeded) {
                                    --in_flight_;
                                    continuation(succeeded);
                                  });
  ++in_flight_;
}

void P2pEngine::open(Communicators& communicators) {
  const Lock lock(mutex_);
  communicators_ = &communicators;
  if (failure_) communicators.abort(*failure_);
}

void P2pEngine::send(Region region, int peer, std::uint64_t slot) {
  post(
      [&] { send_rts({.kind = MessageHeader::Kind::rts, .slot = slot}, std::move(region), peer); });
}

void P2pEngine::write(Region region, int peer, std::uint64_t slot, std::size_t offset) {
  const MessageHeader header{.kind = MessageHeader::Kind::write, .slot = slot, .offset = offset};
  post([&] { send_rts(header, std::move(region), peer); });
}

void P2pEngine::receive(Region region, std::vector<int> sources, std::uint64_t slot) {
  post([&] { accept(matcher_.post(std::move(region), std::move(sources), slot)); });
}

void P2pEngine::open_window(const Region& region, int peer, std::uint64_t slot) {
  bool is_free = false;
  post([&] {
    is_free = !matcher_.has_window(peer, slot);
    if (!is_free) return;
    for (Match& match : matcher_.open_window(region, peer, slot)) accept(std::move(match));
  });
  GLOO_ENFORCE(is_free, "Rank ", peer, " and slot ", slot, " have a receive buffer already.");
}

void P2pEngine::send_rts(MessageHeader header, Region region, int peer) {
  const auto now = std::chrono::system_clock::now().time_since_epoch();
  header.number = last_number_ = std::max<std::int64_t>(last_number_ + 1, now / 1ns);
  header.bytes = region.bytes;
  if (header.carries_payload()) {
    copy_bytes(header.payload.data(), std::exchange(region.data, nullptr), region.bytes);
    if (header.kind == MessageHeader::Kind::write) {
      return send_header(peer, header, [buffer = region.buffer, peer](bool succeeded) {
        if (succeeded) buffer->sends.completed.push_back(peer);
      });
    }
  }
  ++region.buffer->unmatched;
  peers_[peer].pending_sends[header.number] = {std::move(region)};
  send_header(peer, header);
}

void P2pEngine::send_header(int peer, const MessageHeader& header, Continuation continuation) {
  const auto kept = std::make_shared<const MessageHeader>(header);
  track(communicators_->messages.async().send(std::as_bytes(std::span(kept.get(), 1)), peer,
                                              kHeaderTag, {.timeout = kUnlimited}),
        [kept, continuation = std::move(continuation)](bool succeeded) {
          if (continuation) continuation(succeeded);
        });
}

void P2pEngine::on_cts(int peer, std::int64_t number) {
  const auto entry = peers_[peer].pending_sends.extract(number);
  if (!entry) throw IoException(MakeString("rank ", peer, " answered a send that was not made"));
  const PendingSend& send = entry.mapped();
  const auto& [buffer, data, bytes] = send.region;
  --buffer->unmatched;
  if (data == nullptr) return buffer->sends.completed.push_back(peer);
  track(communicators_->messages.async().send({data, bytes}, peer, kPayloadTag,
                                              {.timeout = kUnlimited}),
        [send, peer](bool succeeded) {
          --send.region.buffer->transfers;
          if (succeeded) send.region.buffer->sends.completed.push_back(peer);
        });
  ++buffer->transfers;
}

void P2pEngine::advance() {
  std::vector<ReceivedHeader> arrived;
  do {
    arrived.clear();
    std::exception_ptr error;
    try {
      post_header_receives();
      header_receives_.collect(arrived);
    } catch (const gloo_rocm::Error&) {
      error = std::current_exception();
    }
    for (const ReceivedHeader& each : arrived) on_header(each);
    if (error) std::rethrow_exception(error);
  } while (!arrived.empty());
}

// A window needs a wildcard receive, because its peer may leave while the window exists.
void P2pEngine::post_header_receives() {
  const auto post_for = [this](int peer) {
    if (auto receive = header_receives_.post_for(communicators_->messages, peer))
      awaiting_callback_.emplace_back(receive->work,
                                      [kept = receive->header](bool /*succeeded*/) {});
  };
  if (awaits_marker_ || matcher_.has_multi_source_receives() || matcher_.has_windows())
    return post_for(gloo_rocm::kAnyRank);
  if (header_receives_.has_wildcard()) {
    // A receive cannot be cancelled, only satisfied.
    awaits_marker_ = true;
    return send_header(communicators_->messages.rank(), {});
  }
  for (const auto& [peer, count] : matcher_.awaited()) post_for(peer);
  for (const auto& [peer, state] : peers_) {
    if (!state.pending_sends.empty()) post_for(peer);
  }
}

void P2pEngine::on_header(const ReceivedHeader& message) {
  switch (message.header->kind) {
    case MessageHeader::Kind::cts: return on_cts(message.peer, message.header->number);
    case MessageHeader::Kind::write: return accept(matcher_.match(message));
    case MessageHeader::Kind::rts:
      // The communicator reads its links in rank order, so an RTS that was sent earlier may arrive
      // just after this RTS. The earlier RTS still arrives before a marker that is sent now.
      if (matcher_.has_multi_source_receives() && !std::exchange(awaits_marker_, true))
        send_header(communicators_->messages.rank(), {});
      return awaits_marker_ ? held_.push_back(message) : accept(matcher_.match(message));
    case MessageHeader::Kind::marker:
      awaits_marker_ = false;
      std::ranges::sort(held_, {}, [](const ReceivedHeader& each) { return each.header->number; });
      for (const ReceivedHeader& each : std::exchange(held_, {})) accept(matcher_.match(each));
      return;
  }
  throw IoException(MakeString("rank ", message.peer, " sent a damaged header"));
}

void P2pEngine::accept(std::optional<Match> match) {
  if (!match) return;
  const auto [peer, header] = match->message;
  Region& region = match->region;
  if (header->offset > region.bytes || header->bytes > region.bytes - header->offset) {
    throw IoException(MakeString("rank ", peer, " sent ", header->bytes, " bytes in slot ",
                                 header->slot, " for offset ", header->offset, ", but rank ",
                                 communicators_->messages.rank(), " has room for ", region.bytes));
  }
  region.data += header->offset;
  region.bytes = header->bytes;
  ++peers_[peer].matched.emplace_back(std::move(*match)).region.buffer->transfers;
  receive_payloads(peer);
}

void P2pEngine::receive_payloads(int peer) {
  Peer& from = peers_[peer];
  while (!from.is_receiving && !from.matched.empty()) {
    const auto [message, region] = from.matched.front();
    const auto end = [buffer = region.buffer, peer](bool succeeded) {
      --buffer->transfers;
      if (succeeded) buffer->receives.completed.push_back(peer);
    };
    const MessageHeader& header = *message.header;
    if (header.carries_payload()) {
      copy_bytes(region.data, header.payload.data(), region.bytes);
      end(true);
    } else {
      track(communicators_->messages.async().recv({region.data, region.bytes}, peer, kPayloadTag,
                                                  {.timeout = kUnlimited}),
            [this, peer, end](bool succeeded) {
              end(succeeded);
              if (!succeeded || failure_) return;
              peers_[peer].is_receiving = false;
              receive_payloads(peer);
            });
      from.is_receiving = true;
    }
    from.matched.pop_front();
    if (from.is_receiving || header.kind == MessageHeader::Kind::rts)
      send_header(peer, {.kind = MessageHeader::Kind::cts, .number = header.number});
  }
}

std::optional<int> P2pEngine::wait(BufferState& buffer, Side side,
                                   std::chrono::milliseconds timeout) {
  auto& [completed, is_aborted] = buffer.*side;
  const auto is_over = [&] {
    return (buffer.*side).is_aborted || !(buffer.*side).completed.empty() || failure_;
  };
  const auto end_of_polling = gloo_rocm::Deadline::after(timeout).at_most(kPolling);
  Lock lock(mutex_);
  while (!is_over() && !end_of_polling.has_passed()) {
    run_step(lock, [] {});
    std::this_thread::yield();
    lock.lock();
  }
  const bool is_in_time = wait_within(has_changed_, lock, timeout, is_over);
  if (!is_in_time) time_out(buffer, side, timeout);
  if (std::exchange(is_aborted, false)) return std::nullopt;
  // The caller may free the memory as soon as this has thrown.
  if (completed.empty()) has_changed_.wait(lock, [&buffer] { return buffer.transfers == 0; });
  if (completed.empty() || !is_in_time) throw IoException(*failure_);
  const int peer = completed.front();
  completed.pop_front();
  return peer;
}

void P2pEngine::abort_wait(BufferState& buffer, Side side) {
  const Lock lock(mutex_);
  (buffer.*side).is_aborted = true;
  has_changed_.notify_all();
}

void P2pEngine::time_out(const BufferState& buffer, Side side, std::chrono::milliseconds timeout) {
  const bool is_send = side == &BufferState::sends;
  std::set<int> late = is_send ? std::set<int>() : matcher_.sources_of(buffer);
  for (const auto& [peer, state] : peers_) {
    for (const auto& [number, send] : state.pending_sends) {
      if (is_send && send.region.buffer.get() == &buffer) late.insert(peer);
    }
  }
  const std::string ranks = MakeString(late.size() > 1 ? "ranks " : "rank ",
                                       MakeString(std::vector(late.begin(), late.end()), ", "));
  fail(MakeString("Timed out waiting ", timeout.count(), "ms for ", is_send ? "send" : "recv",
                  " operation to complete: ",
                  !late.empty()
                      ? (is_send ? "no receive was posted by " : "nothing was sent by ") + ranks
                  : buffer.transfers > 0 ? "the transfer has begun, but not ended"
                                         : "the buffer has none that waits for a peer"));
}

void P2pEngine::withdraw(BufferState& buffer, std::chrono::milliseconds drain_timeout) noexcept {
  Lock lock(mutex_);
  if (buffer.unmatched > 0 && !failure_) {
    run_step(lock, [&] {
      matcher_.withdraw(buffer);
      copy_pending_sends(buffer);
    });
    lock.lock();
  }
  const auto is_free = [&buffer] { return buffer.transfers == 0; };
  if (wait_within(has_changed_, lock, drain_timeout, is_free)) return;
  fail("a buffer was destroyed during a transfer that did not end");
  has_changed_.wait(lock, is_free);
}

// The sends of a destroyed buffer go on from a copy, because the peers already have their RTS.
void P2pEngine::copy_pending_sends(const BufferState& buffer) {
  const auto new_owner = std::make_shared<BufferState>();
  for (auto& [peer, state] : peers_) {
    for (auto& [number, send] : state.pending_sends) {
      auto& [owner, data, bytes] = send.region;
      if (owner.get() != &buffer) continue;
      owner = new_owner;
      ++new_owner->unmatched;
      if (data == nullptr) continue;
      send.copy = std::make_shared<std::vector<std::byte>>(data, data + bytes);
      data = send.copy->data();
    }
  }
}

void P2pEngine::close(std::chrono::milliseconds drain_timeout) noexcept {
  Lock lock(mutex_);
  wait_within(has_changed_, lock, kLinger, [this] {
    return std::ranges::all_of(peers_,
                               [](const auto& peer) { return peer.second.pending_sends.empty(); });
  });
  const auto is_quiet = [this] { return in_flight_ == 0; };
  if (!wait_within(has_changed_, lock, drain_timeout, is_quiet)) {
    fail(kIsClosed);
    has_changed_.wait(lock, is_quiet);
  }
  stop(kIsClosed);
  communicators_ = nullptr;
}

void P2pEngine::fail(const std::string& cause) noexcept {
  if (!failure_ && communicators_ != nullptr) communicators_->abort(cause);
  stop(cause);
}

void P2pEngine::stop(const std::string& cause) noexcept {
  if (!failure_) failure_ = cause;
  for (const auto& [peer, state] : std::exchange(peers_, {})) {
    for (const Match& match : state.matched) --match.region.buffer->transfers;
  }
  matcher_ = {};
  header_receives_.clear();
  has_changed_.notify_all();
}

}  // namespace gloo::compat
