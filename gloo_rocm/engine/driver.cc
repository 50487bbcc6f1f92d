#include "gloo_rocm/engine/driver.h"

#include <thread>

#include "support/thread.h"

namespace gloo_rocm {

Driver::Driver(std::shared_ptr<Switchboard> switchboard, Directory directory)
    : engine_(std::move(switchboard), std::move(directory)),
      is_crowded_(engine_.mesh().directory().self().is_crowded()) {}

ProgressThread& Driver::progress_thread() {
  if (has_progress_thread_) return *progress_thread_;
  const std::lock_guard lock(threads_mutex_);
  if (!progress_thread_) progress_thread_ = per_process<ProgressThread>();
  has_progress_thread_ = true;
  return *progress_thread_;
}

Charge::Turn Driver::take_turn() noexcept {
  int steps = 0;
  while (steps < kStepsPerTurn && engine_.advance()) ++steps;
  engine_.wake_peers();
  return {steps > 0, engine_.is_worth_spinning() && !engine_.is_idle()};
}

void Driver::have_served() noexcept try {
  progress_thread().serve(seat_);
} catch (const std::exception&) {
  // Without the thread no asynchronous call has been started. What a blocking one has left, a
  // message that it was taking in unasked, waits for the next call.
}

CallbackThread& Driver::callback_thread() {
  const std::lock_guard lock(threads_mutex_);
  if (!callback_thread_) callback_thread_ = per_process<CallbackThread>();
  return *callback_thread_;
}

// The first step is taken here, which is all that a small send needs.
void Driver::launch(Engine::Posted operation, detail::Completion& completion,
                    std::chrono::milliseconds block_for) {
  const bool blocks = block_for.count() > 0;
  if (blocks) completion.set_awaited();
  if (try_to_own()) {
    std::visit([this](auto* each) { engine_.add(*each); }, operation);
    if (blocks) return drive_for(completion, Deadline::after(block_for));
    engine_.advance();
    engine_.wake_peers();
    return hand_over();
  }
  try {
    engine_.post(operation);
  } catch (const std::exception&) {
    std::visit([](auto* each) { each->completion.reset(); }, operation);
    throw;
  }
  have_served();
  if (blocks) completion.await(Deadline::after(block_for));
}

// Ends this thread's ownership.
void Driver::drive_for(const detail::Completion& completion, Deadline deadline) {
  drive_until([&] { return completion.is_done() || deadline.has_passed(); }, deadline);
  engine_.wake_peers();
  hand_over();
}

// The progress thread lets go of the engine between its turns, but not while it sleeps.
void Driver::help(const detail::Completion& completion, Deadline deadline) {
  for (Backoff backoff(/*is_crowded=*/true); !try_to_own();) {
    // That a send is awaited may be just what lets the engine go on.
    if (completion.is_done() || deadline.has_passed() || !backoff.pause()) return engine_.nudge();
  }
  drive_for(completion, deadline);
}

bool Driver::doze_alone(Deadline deadline) {
  events_.clear();
  return doze([this](auto visit) { visit(static_cast<Charge&>(*this)); }, events_, deadline);
}

void Driver::flush() noexcept {
  engine_.wind_down();
  // A thread of the user's that is in a call keeps the engine, and gets no help.
  for (const Deadline end = Deadline::after(std::chrono::milliseconds(500)); !try_to_own();) {
    if (end.has_passed()) return;
    engine_.nudge();
    std::this_thread::yield();
  }
  drive_until([this] { return !engine_.is_sending(); }, Deadline::never());
  engine_.linger();
  hand_over();
}

void Driver::close() noexcept {
  engine_.wind_down();
  if (std::unique_lock lock(threads_mutex_); progress_thread_) {
    lock.unlock();
    progress_thread_->dismiss(seat_);
  } else {
    seat_.is_leaving = true;
  }
  // Another thread may be waiting for a Work.
  while (!try_to_own()) std::this_thread::sleep_for(std::chrono::microseconds(100));
  drive_until([this] { return engine_.is_idle() && engine_.try_to_close(); }, Deadline::never());
}

}  // namespace gloo_rocm
