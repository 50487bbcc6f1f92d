#include "gloo_rocm/engine/driver.h"

#include <thread>

#include "support/thread.h"

namespace gloo_rocm {

Driver::Driver(std::shared_ptr<Switchboard> switchboard, Directory directory)
    : engine_(std::move(switchboard), std::move(directory)),
      is_crowded_(engine_.mesh().directory().self().is_crowded) {}

void Driver::hire_progress_thread() {
  const std::lock_guard lock(threads_mutex_);
  if (!progress_thread_) progress_thread_ = per_process<ProgressThread>();
}

CallbackThread& Driver::callback_thread() {
  const std::lock_guard lock(threads_mutex_);
  if (!callback_thread_) callback_thread_ = per_process<CallbackThread>();
  return *callback_thread_;
}

// The first step is taken here, which is all that a small send needs.
void Driver::launch(Engine::Posted operation) {
  if (try_to_own()) {
    std::visit([this](auto* each) { engine_.add(*each); }, operation);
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
  progress_thread_->serve(seat_);
}

int Driver::wait_for_result(detail::Completion& completion) {
  completion.wait(Deadline::never());
  return completion.sender();
}

// The progress thread lets go of the engine between its turns, but not while it sleeps.
void Driver::help(const detail::Completion& completion, Deadline deadline) {
  const auto is_over = [&] { return completion.is_done() || deadline.has_passed(); };
  for (Patience patience(/*is_crowded=*/true); !try_to_own();) {
    if (is_over() || !patience.pause()) return;
  }
  drive_until(is_over, deadline);
  engine_.wake_peers();
  hand_over();
}

bool Driver::doze_alone(Deadline deadline) {
  events_.clear();
  return doze([this](auto visit) { visit(engine_); }, events_, deadline);
}

void Driver::close() noexcept {
  engine_.wind_down();
  if (progress_thread_) progress_thread_->dismiss(seat_);
  // Another thread may be waiting for a Work.
  while (!try_to_own()) std::this_thread::sleep_for(std::chrono::microseconds(100));
  drive_until([this] { return engine_.is_idle() && !engine_.has_posted(); }, Deadline::never());
}

}  // namespace gloo_rocm
