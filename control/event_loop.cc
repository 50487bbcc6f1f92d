#include "control/event_loop.h"

#include <algorithm>

#include "support/thread.h"

namespace gloo_rocm {

EventLoop::EventLoop() : thread_(start_thread("gloo_rocm links", [this] { run(); })) {}

EventLoop::~EventLoop() {
  {
    const Lock held = lock();
    is_stopping_ = true;
  }
  notifier_.notify();
  thread_.join();
}

void EventLoop::sync(Lock& lock) {
  notifier_.notify();
  has_woken_.wait(lock, [this, before = wake_ups_] { return wake_ups_ != before; });
}

void EventLoop::run() {
  std::vector<pollfd> events;
  for (Lock held = lock(); !is_stopping_; ++wake_ups_, has_woken_.notify_all()) {
    dispatch(events);
    try {
      events.clear();
      const Deadline due = watch(events);
      notifier_.watch(events);
      unlocked(held, [&] {
        wait_for(events, notifier_.take() ? Deadline::passed() : due);
        notifier_.unwatch(events);
      });
    } catch (const std::exception&) {
      // Memory has run out. The handlers find that out for themselves, and report it.
      events.clear();
      unlocked(held, [] { std::this_thread::sleep_for(std::chrono::milliseconds(10)); });
    }
  }
}

void EventLoop::dispatch(const std::vector<pollfd>& events) {
  const auto has_happened = [](const pollfd& event) { return event.revents != 0; };
  for (Entry& entry : entries_) {
    if (entry.handler == nullptr) continue;
    if (entry.due.has_passed() || entry.end_of_events > events.size() ||
        std::any_of(events.begin() + entry.first_event, events.begin() + entry.end_of_events,
                    has_happened)) {
      entry.due = Deadline::never();
      entry.handler->advance();
      if (entry.handler != nullptr) entry.handler->has_advanced_.notify_all();
    }
  }
  entries_.remove_if([](const Entry& entry) { return entry.handler == nullptr; });
}

Deadline EventLoop::watch(std::vector<pollfd>& events) {
  Deadline soonest = Deadline::never();
  for (Entry& entry : entries_) {
    entry.first_event = events.size();
    entry.due = std::min(entry.due, entry.handler->watch(events));
    entry.end_of_events = events.size();
    soonest = std::min(soonest, entry.due);
  }
  return soonest;
}

Handler::Handler(EventLoop& loop)
    : loop_(loop), entry_(loop.entries_.emplace_back(EventLoop::Entry{this})) {
  wake();
}

// The loop must leave poll(), or the handler's sockets would stay open.
Handler::~Handler() {
  entry_.handler = nullptr;
  if (entry_.end_of_events > entry_.first_event) wake();
}

void Handler::wake() noexcept {
  entry_.due = Deadline::passed();
  if (std::this_thread::get_id() != loop_.thread_.get_id()) loop_.notifier_.notify();
}

bool Handler::wait(EventLoop::Lock& lock, Deadline deadline, const std::function<bool()>& is_done) {
  while (!is_done()) {
    if (deadline.has_passed()) return false;
    // The longest timeouts would overflow the clock inside wait_for.
    has_advanced_.wait_for(lock, deadline.at_most(std::chrono::hours(1)).remaining());
  }
  return true;
}

}  // namespace gloo_rocm
