#include "gloo_rocm/engine/progress_thread.h"

#include <utility>

#include "gloo_rocm/core/backoff.h"
#include "support/thread.h"

namespace gloo_rocm {
namespace {

constexpr std::chrono::milliseconds kLongestWithoutDoze{10};

using Seat = ProgressThread::Seat;

template <class Test>
void unseat_if(Seat*& first, Test test) {
  for (Seat** link = &first; *link != nullptr;) {
    Seat& seat = **link;
    seat.is_served = !test(seat);
    if (seat.is_served) {
      link = &seat.next_served;
    } else {
      *link = seat.next_served;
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
  bell_.ring();
  thread_.join();
}

void ProgressThread::enqueue(Seat& seat) {
  if (!std::exchange(seat.is_waiting, true)) seat.next_waiting = std::exchange(waiting_, &seat);
  bell_.ring();
}

void ProgressThread::serve(Seat& seat) noexcept {
  const std::lock_guard lock(mutex_);
  if (!seat.is_leaving) enqueue(seat);
}

void ProgressThread::dismiss(Seat& seat) noexcept {
  std::unique_lock lock(mutex_);
  seat.is_leaving = true;
  enqueue(seat);
  has_taken_seats_.wait(lock, [&seat] { return !seat.is_waiting; });
}

void ProgressThread::run() {
  // The user's threads have work for the cores, so this one never spins without yielding.
  Backoff backoff(/*is_crowded=*/true);
  Clock::time_point next_doze;
  while (!bell_.take() || take_seats()) {
    bool is_worth_spinning = false;
    const bool has_moved = take_turns(is_worth_spinning);
    if (has_moved) backoff.reset();
    const bool may_sleep = !has_moved && !(is_worth_spinning && backoff.pause());
    // Only a doze finds timeouts and deaths, so a busy engine must not keep the others from one.
    if (!may_sleep && Clock::now() < next_doze) continue;
    if (doze(may_sleep)) backoff.reset();
    next_doze = Clock::now() + kLongestWithoutDoze;
  }
}

// False if it is time to stop.
bool ProgressThread::take_seats() {
  const std::lock_guard lock(mutex_);
  for (; waiting_ != nullptr; waiting_ = waiting_->next_waiting) {
    waiting_->is_waiting = false;
    if (!std::exchange(waiting_->is_served, true))
      waiting_->next_served = std::exchange(served_, waiting_);
  }
  unseat_if(served_, [](const Seat& seat) { return seat.is_leaving; });
  has_taken_seats_.notify_all();
  return !is_stopping_;
}

// A thread that has taken a charge over hands it back if it leaves work behind.
bool ProgressThread::take_turns(bool& is_worth_spinning) {
  bool has_moved = false;
  unseat_if(served_, [&](const Seat& seat) {
    if (!seat.charge->try_to_own()) return true;
    const Charge::Turn turn = seat.charge->take_turn();
    has_moved |= turn.has_moved;
    is_worth_spinning |= turn.is_worth_spinning;
    return !seat.charge->disown();
  });
  return has_moved;
}

bool ProgressThread::doze(bool may_sleep) {
  unseat_if(served_, [](const Seat& seat) { return !seat.charge->try_to_own(); });
  events_.clear();
  bell_.watch(events_);
  const bool has_moved = gloo_rocm::doze(
      [this](auto visit) {
        for (Seat* seat = served_; seat != nullptr; seat = seat->next_served) visit(*seat->charge);
      },
      events_, may_sleep && !bell_.has_rung() ? Deadline::never() : Deadline::passed());
  bell_.unwatch(events_);
  unseat_if(served_, [](const Seat& seat) { return !seat.charge->disown(); });
  return has_moved;
}

}  // namespace gloo_rocm
