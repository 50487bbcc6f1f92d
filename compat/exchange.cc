#include "compat/exchange.h"

#include <algorithm>
#include <span>
#include <thread>
#include <utility>

#include "compat/memory.h"
#include "gloo/compat/deadline.h"

namespace gloo::compat {
namespace {

using namespace std::chrono_literals;

// A waiter that looks for itself saves the wake-ups of two threads.
constexpr auto kPolling = 200us;

// How long a context that closes waits for the receives of sends that nobody has waited for.
constexpr auto kLinger = 1s;

}  // namespace

// Takes a step and all that follow from it, and releases the lock.
template <class Step>
void Exchange::act(Lock& lock, Step step) noexcept {
  try {
    step();
    if (!failure_ && group_ != nullptr) advance();
  } catch (const gloo_rocm::Error& error) {
    // Collectives are left to find out for themselves: one may need nothing more of a lost rank.
    if (!failure_) group_->messages.abort(error.what());
    stop(error.what());
  } catch (const std::exception& error) {
    fail(error.what());
  }
  const auto calls = std::exchange(unfollowed_, {});
  lock.unlock();
  has_changed_.notify_all();
  // A callback runs at once if its call has ended, so it cannot be added under the lock.
  for (const auto& [work, sequel] : calls) follow(work, sequel);
}

template <class Step>
void Exchange::post(Step step) {
  Lock lock(mutex_);
  if (failure_) throw IoException(*failure_);
  act(lock, step);
}

void Exchange::follow(const gloo_rocm::Work& work, const Sequel& sequel) noexcept {
  const auto go_on = [self = shared_from_this(), sequel](const std::exception_ptr& error) {
    Lock lock(self->mutex_);
    self->act(lock, [&] {
      sequel(!error);
      if (!error || self->failure_) return;
      self->advance();  // What had come before the failure still counts.
      std::rethrow_exception(error);
    });
  };
  try {
    work.on_done(go_on);
  } catch (const std::exception& error) {  // There is no thread or memory for it.
    Lock lock(mutex_);
    fail(error.what());
    lock.unlock();
    while (!work.is_done()) std::this_thread::yield();
    go_on(std::current_exception());
  }
}

void Exchange::track(gloo_rocm::Work work, Sequel sequel) {
  unfollowed_.emplace_back(std::move(work), [this, sequel = std::move(sequel)](bool is_well) {
    --under_way_;
    sequel(is_well);
  });
  ++under_way_;
}

void Exchange::open(Group& group) {
  const Lock lock(mutex_);
  group_ = &group;
  if (failure_) group.abort(*failure_);
}

void Exchange::send(Region region, int peer, std::uint64_t slot) {
  post([&] { announce({.kind = Notice::Kind::offer, .slot = slot}, std::move(region), peer); });
}

void Exchange::write(Region region, int peer, std::uint64_t slot, std::size_t offset) {
  const Notice notice{.kind = Notice::Kind::write, .slot = slot, .offset = offset};
  post([&] { announce(notice, std::move(region), peer); });
}

void Exchange::receive(Region region, std::vector<int> sources, std::uint64_t slot) {
  post([&] { accept(matcher_.post(std::move(region), std::move(sources), slot)); });
}

void Exchange::open_window(const Region& region, int peer, std::uint64_t slot) {
  bool is_free = false;
  post([&] {
    is_free = !matcher_.has_window(peer, slot);
    if (!is_free) return;
    for (Match& match : matcher_.open_window(region, peer, slot)) accept(std::move(match));
  });
  GLOO_ENFORCE(is_free, "Rank ", peer, " and slot ", slot, " have a receive buffer already.");
}

void Exchange::announce(Notice notice, Region region, int peer) {
  const auto now = std::chrono::system_clock::now().time_since_epoch();
  notice.number = last_number_ = std::max<std::int64_t>(last_number_ + 1, now / 1ns);
  notice.bytes = region.bytes;
  if (notice.carries_payload()) {
    copy_bytes(notice.payload.data(), std::exchange(region.data, nullptr), region.bytes);
    if (notice.kind == Notice::Kind::write) {
      return tell(peer, notice, [account = region.account, peer](bool is_well) {
        if (is_well) account->sends.completed.push_back(peer);
      });
    }
  }
  ++region.account->unmatched;
  peers_[peer].unanswered[notice.number] = {std::move(region)};
  tell(peer, notice);
}

void Exchange::tell(int peer, const Notice& notice, Sequel sequel) {
  const auto kept = std::make_shared<const Notice>(notice);
  track(group_->messages.async().send(std::as_bytes(std::span(kept.get(), 1)), peer, kNoticeTag,
                                      {.timeout = kUnlimited}),
        [kept, sequel = std::move(sequel)](bool is_well) {
          if (sequel) sequel(is_well);
        });
}

void Exchange::take_answer(int peer, std::int64_t number) {
  const auto entry = peers_[peer].unanswered.extract(number);
  if (!entry) throw IoException(MakeString("rank ", peer, " answered a send that was not made"));
  const Unanswered& send = entry.mapped();
  const auto& [account, data, bytes] = send.region;
  --account->unmatched;
  if (data == nullptr) return account->sends.completed.push_back(peer);
  track(group_->messages.async().send({data, bytes}, peer, kPayloadTag, {.timeout = kUnlimited}),
        [send, peer](bool is_well) {
          --send.region.account->transfers;
          if (is_well) send.region.account->sends.completed.push_back(peer);
        });
  ++account->transfers;
}

void Exchange::advance() {
  std::vector<Announcement> heard;
  do {
    heard.clear();
    std::exception_ptr error;
    try {
      listen();
      listeners_.collect(heard);
    } catch (const gloo_rocm::Error&) {
      error = std::current_exception();
    }
    for (const Announcement& each : heard) hear(each);
    if (error) std::rethrow_exception(error);
  } while (!heard.empty());
}

// A window listens to any rank, because its peer may leave while it exists.
void Exchange::listen() {
  const auto listen_to = [this](int peer) {
    if (auto listener = listeners_.listen_to(group_->messages, peer))
      unfollowed_.emplace_back(listener->work, [kept = listener->notice](bool /*is_well*/) {});
  };
  if (awaits_marker_ || matcher_.has_choice_of_sources() || matcher_.has_windows())
    return listen_to(gloo_rocm::kAnyRank);
  if (listeners_.listens_to_any()) {
    // A receive cannot be cancelled, only satisfied.
    awaits_marker_ = true;
    return tell(group_->messages.rank(), {});
  }
  for (const auto& [peer, count] : matcher_.awaited()) listen_to(peer);
  for (const auto& [peer, state] : peers_) {
    if (!state.unanswered.empty()) listen_to(peer);
  }
}

void Exchange::hear(const Announcement& message) {
  switch (message.notice->kind) {
    case Notice::Kind::answer: return take_answer(message.peer, message.notice->number);
    case Notice::Kind::write: return accept(matcher_.announce(message));
    case Notice::Kind::offer:
      // The communicator reads its links in the order of the ranks, so an earlier offer may be just
      // behind this one. It is ahead of a marker that is sent now.
      if (matcher_.has_choice_of_sources() && !std::exchange(awaits_marker_, true))
        tell(group_->messages.rank(), {});
      return awaits_marker_ ? held_.push_back(message) : accept(matcher_.announce(message));
    case Notice::Kind::marker:
      awaits_marker_ = false;
      std::ranges::sort(held_, {}, [](const Announcement& each) { return each.notice->number; });
      for (const Announcement& each : std::exchange(held_, {})) accept(matcher_.announce(each));
      return;
  }
  throw IoException(MakeString("rank ", message.peer, " sent a damaged notice"));
}

void Exchange::accept(std::optional<Match> match) {
  if (!match) return;
  const auto [peer, notice] = match->message;
  Region& region = match->region;
  if (notice->offset > region.bytes || notice->bytes > region.bytes - notice->offset) {
    throw IoException(MakeString("rank ", peer, " sent ", notice->bytes, " bytes in slot ",
                                 notice->slot, " for offset ", notice->offset, ", but rank ",
                                 group_->messages.rank(), " has room for ", region.bytes));
  }
  region.data += notice->offset;
  region.bytes = notice->bytes;
  ++peers_[peer].matched.emplace_back(std::move(*match)).region.account->transfers;
  take_in(peer);
}

void Exchange::take_in(int peer) {
  Peer& from = peers_[peer];
  while (!from.is_receiving && !from.matched.empty()) {
    const auto [message, region] = from.matched.front();
    const auto end = [account = region.account, peer](bool is_well) {
      --account->transfers;
      if (is_well) account->receives.completed.push_back(peer);
    };
    const Notice& notice = *message.notice;
    if (notice.carries_payload()) {
      copy_bytes(region.data, notice.payload.data(), region.bytes);
      end(true);
    } else {
      track(group_->messages.async().recv({region.data, region.bytes}, peer, kPayloadTag,
                                          {.timeout = kUnlimited}),
            [this, peer, end](bool is_well) {
              end(is_well);
              if (!is_well || failure_) return;
              peers_[peer].is_receiving = false;
              take_in(peer);
            });
      from.is_receiving = true;
    }
    from.matched.pop_front();
    if (from.is_receiving || notice.kind == Notice::Kind::offer)
      tell(peer, {.kind = Notice::Kind::answer, .number = notice.number});
  }
}

std::optional<int> Exchange::wait(Account& account, Side side, std::chrono::milliseconds timeout) {
  auto& [completed, is_aborted] = account.*side;
  const auto is_over = [&] {
    return (account.*side).is_aborted || !(account.*side).completed.empty() || failure_;
  };
  const Clock::time_point deadline = deadline_after(timeout);
  const Clock::time_point end_of_polling = std::min(deadline, Clock::now() + kPolling);
  Lock lock(mutex_);
  while (!is_over() && Clock::now() < end_of_polling) {
    act(lock, [] {});
    std::this_thread::yield();
    lock.lock();
  }
  const bool is_in_time = has_changed_.wait_until(lock, deadline, is_over);
  if (!is_in_time) time_out(account, side, timeout);
  if (std::exchange(is_aborted, false)) return std::nullopt;
  // The caller may free the memory as soon as this has thrown.
  if (completed.empty()) has_changed_.wait(lock, [&account] { return account.transfers == 0; });
  if (completed.empty() || !is_in_time) throw IoException(*failure_);
  const int peer = completed.front();
  completed.pop_front();
  return peer;
}

void Exchange::abort_wait(Account& account, Side side) {
  const Lock lock(mutex_);
  (account.*side).is_aborted = true;
  has_changed_.notify_all();
}

void Exchange::time_out(const Account& account, Side side, std::chrono::milliseconds timeout) {
  const bool is_send = side == &Account::sends;
  std::set<int> late = is_send ? std::set<int>() : matcher_.sources_of(account);
  for (const auto& [peer, state] : peers_) {
    for (const auto& [number, send] : state.unanswered) {
      if (is_send && send.region.account.get() == &account) late.insert(peer);
    }
  }
  const std::string ranks = MakeString(late.size() > 1 ? "ranks " : "rank ",
                                       MakeString(std::vector(late.begin(), late.end()), ", "));
  fail(MakeString("Timed out waiting ", timeout.count(), "ms for ", is_send ? "send" : "recv",
                  " operation to complete: ",
                  !late.empty()
                      ? (is_send ? "no receive was posted by " : "nothing was sent by ") + ranks
                  : account.transfers > 0 ? "the transfer has begun, but not ended"
                                          : "the buffer has none that waits for a peer"));
}

void Exchange::withdraw(Account& account, std::chrono::milliseconds patience) noexcept {
  Lock lock(mutex_);
  if (account.unmatched > 0 && !failure_) {
    act(lock, [&] {
      matcher_.withdraw(account);
      hand_over_sends(account);
    });
    lock.lock();
  }
  const auto is_free = [&account] { return account.transfers == 0; };
  if (has_changed_.wait_until(lock, deadline_after(patience), is_free)) return;
  fail("a buffer was destroyed during a transfer that did not end");
  has_changed_.wait(lock, is_free);
}

// Their notices have left, so the peers count on them.
void Exchange::hand_over_sends(const Account& account) {
  const auto heir = std::make_shared<Account>();
  for (auto& [peer, state] : peers_) {
    for (auto& [number, send] : state.unanswered) {
      auto& [owner, data, bytes] = send.region;
      if (owner.get() != &account) continue;
      owner = heir;
      ++heir->unmatched;
      if (data == nullptr) continue;
      send.copy = std::make_shared<std::vector<std::byte>>(data, data + bytes);
      data = send.copy->data();
    }
  }
}

void Exchange::close(std::chrono::milliseconds patience) noexcept {
  Lock lock(mutex_);
  has_changed_.wait_for(lock, kLinger, [this] {
    return std::ranges::all_of(peers_,
                               [](const auto& peer) { return peer.second.unanswered.empty(); });
  });
  const auto is_quiet = [this] { return under_way_ == 0; };
  if (!has_changed_.wait_until(lock, deadline_after(patience), is_quiet)) {
    fail(kIsClosed);
    has_changed_.wait(lock, is_quiet);
  }
  stop(kIsClosed);
  group_ = nullptr;
}

void Exchange::fail(const std::string& cause) noexcept {
  if (!failure_ && group_ != nullptr) group_->abort(cause);
  stop(cause);
}

void Exchange::stop(const std::string& cause) noexcept {
  if (!failure_) failure_ = cause;
  for (const auto& [peer, state] : std::exchange(peers_, {})) {
    for (const Match& match : state.matched) --match.region.account->transfers;
  }
  matcher_ = {};
  listeners_.clear();
  has_changed_.notify_all();
}

}  // namespace gloo::compat
