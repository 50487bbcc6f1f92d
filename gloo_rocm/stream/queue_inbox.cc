#include "gloo_rocm/stream/queue_inbox.h"

namespace gloo_rocm {

void QueueInbox::publish(QueueControl* control) {
  const std::lock_guard lock(mutex_);
  control_ = control;
  write_refusals();
  if (is_aborted_) write_abort();
}

void QueueInbox::publish(const Neighbourhood* neighbourhood) {
  const std::lock_guard lock(mutex_);
  neighbourhood_ = neighbourhood;
  if (is_aborted_) write_abort();
}

// The engine looks at the items only now and then, unless a kernel is going to need it.
template <class Add>
void QueueInbox::post(bool needs_host, Add add) {
  std::unique_lock lock(mutex_);
  add();
  if (is_aborted_) return;
  has_items_ = true;
  const bool was_watched = is_watched_.exchange(true);
  lock.unlock();
  if (needs_host || !was_watched) wake_engine_();
}

void QueueInbox::post(LaunchRecord launch, bool is_on_stream_of_last) {
  post(launch.proxied != nullptr, [&] {
    if ((launch.id & LaunchRecord::kCaptured) == 0) {
      // Until the engine hears of a launch's end, it applies that launch's timeout.
      const bool has_same_timeout = std::exchange(last_timeout_, launch.timeout) == launch.timeout;
      if (!is_on_stream_of_last || !has_same_timeout || !first_turn_on_stream_)
        first_turn_on_stream_ = launch.turn;
      write_followed_turns(launch.turn - *first_turn_on_stream_);
    }
    last_serial_ = launch.serial;
    items_.launches.push_back(std::move(launch));
  });
}

void QueueInbox::post(MessageRecord message) {
  post(/*needs_host=*/!message.neighbour, [&] {
    last_serial_ = message.serial;
    items_.messages.push_back(std::move(message));
  });
}

void QueueInbox::post(const std::exception_ptr& error) {
  post(/*needs_host=*/true, [&] { items_.error = error; });
}

void QueueInbox::count_refusal() {
  const std::lock_guard lock(mutex_);
  ++refusals_;
  if (control_ != nullptr) write_refusals();
}

void QueueInbox::write_refusals() const {
  for (QueueControl::Steps& steps : control()->steps)
    std::atomic_ref(steps.refusals).store(refusals_);
}

void QueueInbox::write_followed_turns(std::uint32_t count) const {
  std::atomic_ref(control()->followed_turns)
      .store(std::uint64_t{count} << 32 | first_turn_on_stream_.value_or(0),
             std::memory_order_relaxed);
}

std::uint64_t QueueInbox::request_reports() {
  const std::lock_guard lock(mutex_);
  if (std::exchange(first_turn_on_stream_, std::nullopt)) write_followed_turns(0);
  return last_serial_;
}

void QueueInbox::take(Items& items) {
  const std::lock_guard lock(mutex_);
  std::swap(items, items_);
  has_items_ = false;
}

void QueueInbox::try_to_stop_watching() {
  const std::lock_guard lock(mutex_);
  is_watched_ = has_items_ && !is_aborted_;
}

void QueueInbox::abort_kernels() noexcept {
  const std::lock_guard lock(mutex_);
  is_aborted_ = true;
  write_abort();
}

void QueueInbox::stop_replays() const noexcept {
  if (QueueControl* control = control_) std::atomic_ref(control->are_replays_stopped).store(1);
}

void QueueInbox::write_abort() const noexcept {
  stop_replays();
  if (const Neighbourhood* near = neighbourhood_) near->set_gates_open(true);
  QueueControl* control = control_;
  if (control == nullptr) return;
  std::atomic_ref(control->heartbeat).store(QueueControl::kAbort);
  std::atomic_ref(control->turns.is_open).store(1);
  for (QueueControl::Steps& steps : control->steps) std::atomic_ref(steps.moved.is_open).store(1);
}

void QueueInbox::beat(std::uint32_t heartbeat) {
  const std::lock_guard lock(mutex_);
  if (!is_aborted_) std::atomic_ref(control()->heartbeat).store(heartbeat);
}

void QueueInbox::set_gates_open(bool is_open) {
  const std::lock_guard lock(mutex_);
  if (!is_aborted_) neighbourhood()->set_gates_open(is_open);
}

}  // namespace gloo_rocm
