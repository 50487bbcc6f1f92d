#include "gloo_rocm/engine/progress_thread.h"

#include <utility>

#include "gloo_rocm/core/backoff.h"
#include "support/thread.h"

namespace gloo_rocm {
namespace {

constexpr std::chrono::milliseconds kLongestBetweenWaits{10};

using Registration = ProgressThread::Registration;

template <class Test>
void deactivate_if(Registration*& first, Test test) {
  for (Registration** next = &first; *next != nullptr;) {
    Registration& registration = **next;
    registration.is_active = !test(registration);
    if (registration.is_active) {
      next = &registration.next_active;
    } else {
      *next = registration.next_active;
    }
  }
}

}  // namespace

ProgressThread::ProgressThread(const char* name) {
  events_.reserve(1);
  thread_ = start_thread(name, [this] { run(); });
}

ProgressThread::~ProgressThread() {
  {
    const std::lock_guard lock(mutex_);
    is_stopping_ = true;
  }
  notifier_.notify();
  thread_.join();
}

void ProgressThread::enqueue(Registration& registration) {
  if (!std::exchange(registration.is_queued, true))
    registration.next_queued = std::exchange(queued_, &registration);
  notifier_.notify();
}

void ProgressThread::add(Registration& registration) noexcept {
  const std::lock_guard lock(mutex_);
  if (!registration.is_removed) enqueue(registration);
}

void ProgressThread::remove(Registration& registration) noexcept {
  std::unique_lock lock(mutex_);
  registration.is_removed = true;
  enqueue(registration);
  has_drained_queue_.wait(lock, [&registration] { return !registration.is_queued; });
}

void ProgressThread::run() {
  // The user's threads need the cores, so the progress thread never spins without yielding.
  Backoff backoff(/*always_yields=*/true);
  Clock::time_point next_wait;
  while (!notifier_.take() || drain_queue()) {
    const auto [has_moved, is_worth_spinning] = poll_all();
    if (has_moved) backoff.reset();
    const bool may_sleep = !has_moved && !(is_worth_spinning && backoff.pause());
    if (const auto since = backoff.take_long_wait()) note_long_wait(*since);
    // Only await_events() finds timeouts and deaths, so a busy pollable must not postpone it.
    if (!may_sleep && Clock::now() < next_wait) continue;
    if (await_events(may_sleep)) backoff.reset();
    next_wait = Clock::now() + kLongestBetweenWaits;
  }
}

// Returns false if the thread must stop.
bool ProgressThread::drain_queue() {
  const std::lock_guard lock(mutex_);
  for (; queued_ != nullptr; queued_ = queued_->next_queued) {
    queued_->is_queued = false;
    if (!std::exchange(queued_->is_active, true))
      queued_->next_active = std::exchange(active_, queued_);
  }
  deactivate_if(active_, [](const Registration& each) { return each.is_removed; });
  has_drained_queue_.notify_all();
  return !is_stopping_;
}

// A pollable that another thread has acquired is dropped: that thread adds it again if it leaves
// work behind.
Pollable::Activity ProgressThread::poll_all() {
  Pollable::Activity all;
  deactivate_if(active_, [&](const Registration& registration) {
    if (!registration.pollable->try_acquire()) return true;
    const Pollable::Activity activity = registration.pollable->poll();
    all.has_moved |= activity.has_moved;
    all.is_worth_spinning |= activity.is_worth_spinning;
    return !registration.pollable->release();
  });
  return all;
}

void ProgressThread::note_long_wait(Clock::time_point since) {
  deactivate_if(active_, [since](const Registration& registration) {
    if (!registration.pollable->try_acquire()) return true;
    registration.pollable->on_long_wait(since);
    return !registration.pollable->release();
  });
}

bool ProgressThread::await_events(bool may_sleep) {
  deactivate_if(active_, [](const Registration& each) { return !each.pollable->try_acquire(); });
  events_.clear();
  notifier_.watch(events_);
  const bool has_moved = await_pollables(
      [this](auto visit) {
        for (Registration* each = active_; each != nullptr; each = each->next_active)
          visit(*each->pollable);
      },
      events_, may_sleep && !notifier_.is_notified() ? Deadline::never() : Deadline::passed());
  notifier_.unwatch(events_);
  deactivate_if(active_, [](const Registration& each) { return !each.pollable->release(); });
  return has_moved;
}

}  // namespace gloo_rocm
