#include "gloo_rocm/mesh/service_thread.h"

#include <algorithm>

#include "support/thread.h"

namespace gloo_rocm {

ServiceThread::ServiceThread() : thread_(start_thread("gloo_rocm links", [this] { run(); })) {}

ServiceThread::~ServiceThread() {
  {
    const Lock held = lock();
    is_stopping_ = true;
  }
  bell_.ring();
  thread_.join();
}

// A descriptor stays open for as long as poll() is looking at it.
void ServiceThread::settle(Lock& lock) {
  bell_.ring();
  has_woken_.wait(lock, [this, before = wake_ups_] { return wake_ups_ != before; });
}

void ServiceThread::run() {
  std::vector<pollfd> events;
  for (Lock held = lock(); !is_stopping_; ++wake_ups_, has_woken_.notify_all()) {
    serve(events);
    try {
      events.clear();
      const Deadline due = watch(events);
      bell_.watch(events);
      held.unlock();
      wait_for(events, bell_.take() ? Deadline::passed() : due);
      bell_.unwatch(events);
    } catch (const std::exception&) {
      // Memory has run out. The errands find that out for themselves, and report it.
      events.clear();
      std::this_thread::sleep_for(std::chrono::milliseconds(10));
    }
    if (!held) held.lock();
  }
}

void ServiceThread::serve(const std::vector<pollfd>& events) {
  const auto has_happened = [](const pollfd& event) { return event.revents != 0; };
  for (Entry& entry : entries_) {
    if (entry.errand == nullptr) continue;
    if (entry.due.has_passed() || entry.end_of_events > events.size() ||
        std::any_of(events.begin() + entry.first_event, events.begin() + entry.end_of_events,
                    has_happened)) {
      entry.due = Deadline::never();
      entry.errand->advance();
    }
  }
  entries_.remove_if([](const Entry& entry) { return entry.errand == nullptr; });
}

Deadline ServiceThread::watch(std::vector<pollfd>& events) {
  Deadline soonest = Deadline::never();
  for (Entry& entry : entries_) {
    entry.first_event = events.size();
    entry.due = std::min(entry.due, entry.errand->watch(events));
    entry.end_of_events = events.size();
    soonest = std::min(soonest, entry.due);
  }
  return soonest;
}

Errand::Errand(ServiceThread& thread)
    : thread_(thread), entry_(thread.entries_.emplace_back(ServiceThread::Entry{this})) {
  poke();
}

void Errand::poke() {
  entry_.due = Deadline::passed();
  if (std::this_thread::get_id() != thread_.thread_.get_id()) thread_.bell_.ring();
}

}  // namespace gloo_rocm
