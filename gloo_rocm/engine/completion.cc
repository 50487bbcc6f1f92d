#include "gloo_rocm/engine/completion.h"

#include <utility>

#include "gloo_rocm/engine/driver.h"

namespace gloo_rocm {

void Operation::finish(const std::exception_ptr& failure) noexcept {
  if (completion)
    return std::exchange(completion, nullptr)->finish(failure, sender, std::move(continuation));
  error = failure;
  is_done = true;
}

bool Operation::is_awaited() const {
  return !completion || completion->is_awaited();
}

namespace detail {

void Completion::finish(std::exception_ptr error, int sender,
                        std::shared_ptr<Continuation> continuation) noexcept {
  operation_.reset();
  {
    const std::lock_guard lock(mutex_);
    error_ = std::move(error);
    sender_ = sender;
    continuation_ = std::move(continuation);
    is_done_ = true;
    for (DueCallback& due : callbacks_) due.error = error_;
    if (!callbacks_.empty()) callback_thread_->run(callbacks_);
  }
  has_ended_.notify_all();
}

bool Completion::await(Deadline deadline) {
  if (!is_done_) {
    set_awaited();
    if (const std::shared_ptr<Driver> driver = driver_.lock()) driver->help(*this, deadline);
  }
  if (!is_done_) {
    std::unique_lock lock(mutex_);
    while (!is_done_) {
      if (deadline.has_passed()) return false;
      has_ended_.wait_for(lock, deadline.at_most(std::chrono::hours(1)).remaining());
    }
  }
  return true;
}

bool Completion::wait(Deadline deadline) {
  if (!await(deadline)) return false;
  if (error_) std::rethrow_exception(error_);
  return true;
}

void Completion::on_done(Work::Callback callback) {
  // A driver outlives its operations.
  if (const std::shared_ptr<Driver> driver = is_done_ ? nullptr : driver_.lock()) {
    CallbackThread& thread = driver->callback_thread();
    if (const std::lock_guard lock(mutex_); !is_done_) {
      callback_thread_ = &thread;
      return callbacks_.push_back({std::move(callback), nullptr});
    }
  }
  callback(error_);
}

}  // namespace detail
}  // namespace gloo_rocm
