#include "gloo_rocm/stream/queue_news.h"

namespace gloo_rocm {

void QueueNews::publish(QueueControl* control) {
  const std::lock_guard lock(mutex_);
  control_ = control;
  if (is_aborted_) write_abort();
}

void QueueNews::publish(const Neighbourhood* neighbourhood) {
  const std::lock_guard lock(mutex_);
  neighbourhood_ = neighbourhood;
  if (is_aborted_) write_abort();
}

// The engine looks at the items only now and then, unless a kernel is going to need it.
template <class Add>
void QueueNews::post(bool needs_host, Add add) {
  std::unique_lock lock(mutex_);
  add();
  if (is_aborted_) return;
  has_items_ = true;
  const bool was_watched = is_watched_.exchange(true);
  lock.unlock();
  if (needs_host || !was_watched) wake_engine_();
}

void QueueNews::post(LaunchRecord launch) {
  post(launch.proxied != nullptr, [&] { items_.launches.push_back(std::move(launch)); });
}

void QueueNews::post(MessageRecord message) {
  post(/*needs_host=*/true, [&] { items_.messages.push_back(std::move(message)); });
}

void QueueNews::post(const std::exception_ptr& error) {
  post(/*needs_host=*/true, [&] { items_.error = error; });
}

void QueueNews::take(Items& items) {
  const std::lock_guard lock(mutex_);
  std::swap(items, items_);
  has_items_ = false;
}

void QueueNews::try_to_stop_watching() {
  const std::lock_guard lock(mutex_);
  is_watched_ = has_items_ && !is_aborted_;
}

void QueueNews::abort_kernels() noexcept {
  const std::lock_guard lock(mutex_);
  is_aborted_ = true;
  write_abort();
}

void QueueNews::write_abort() const noexcept {
  if (const Neighbourhood* near = neighbourhood_) near->set_gates_open(true);
  QueueControl* control = control_;
  if (control == nullptr) return;
  std::atomic_ref(control->heartbeat).store(QueueControl::kAbort);
  std::atomic_ref(control->turns.is_open).store(1);
  for (QueueControl::Steps& steps : control->steps) std::atomic_ref(steps.moved.is_open).store(1);
}

void QueueNews::beat(std::uint32_t heartbeat) {
  const std::lock_guard lock(mutex_);
  if (!is_aborted_) std::atomic_ref(control()->heartbeat).store(heartbeat);
}

void QueueNews::set_gates_open(bool is_open) {
  const std::lock_guard lock(mutex_);
  if (!is_aborted_) neighbourhood()->set_gates_open(is_open);
}

}  // namespace gloo_rocm
