#include "gloo_rocm/engine/completion.h"

#include <algorithm>
#include <utility>

#include "gloo_rocm/engine/engine.h"
#include "support/log.h"
#include "support/thread.h"

namespace gloo_rocm {

struct CallbackThread::Queue {
  // Blocks for callbacks. Returns none once the queue is closed and empty.
  std::list<DueCallback> take() {
    std::unique_lock lock(mutex);
    is_waiting = true;
    has_changed.wait(lock, [this] { return is_closed || !due.empty(); });
    is_waiting = false;
    return std::exchange(due, {});
  }

  void run() {
    for (std::list<DueCallback> taken = take(); !taken.empty(); taken = take()) {
      for (; !taken.empty(); taken.pop_front()) {
        try {
          taken.front().callback(taken.front().error);
        } catch (const std::exception& error) {
          log(LogLevel::error, "a callback has thrown: ", error.what());
        } catch (...) {
          log(LogLevel::error, "a callback has thrown what is not a std::exception");
        }
      }
    }
  }

  std::mutex mutex;
  std::condition_variable has_changed;
  std::list<DueCallback> due;
  bool is_waiting = true;
  bool is_closed = false;
};

CallbackThread::CallbackThread()
    : queue_(std::make_shared<Queue>()),
      thread_(start_thread("gloo_rocm done", [queue = queue_] { queue->run(); })) {}

// A busy thread is detached and not joined: its callback may need a lock that the destructor's
// caller holds, or may itself be that caller.
CallbackThread::~CallbackThread() {
  std::unique_lock lock(queue_->mutex);
  queue_->is_closed = true;
  const bool is_idle = queue_->is_waiting && queue_->due.empty();
  lock.unlock();
  queue_->has_changed.notify_one();
  is_idle ? thread_.join() : thread_.detach();
}

void CallbackThread::run(std::list<DueCallback>& callbacks) noexcept {
  {
    const std::lock_guard lock(queue_->mutex);
    queue_->due.splice(queue_->due.end(), callbacks);
  }
  queue_->has_changed.notify_one();
}

namespace detail {

void Completion::finish(const std::exception_ptr& error) noexcept {
  sender_ = operation().sender;
  if (const P2pCall* call = message()) message_bytes_ = call->extent.bytes;
  continuation_ = std::move(operation().continuation);
  destroy_operation();
  std::shared_ptr<EndedCalls> ended_calls;
  {
    const std::lock_guard lock(mutex_);
    error_ = error;
    is_done_ = true;
    for (DueCallback& due : callbacks_) due.error = error_;
    if (!callbacks_.empty()) callback_thread_->run(callbacks_);
    ended_calls.swap(ended_calls_);
  }
  has_ended_.notify_all();
  if (ended_calls) ended_calls->end(place_);
}

// Once the operation is done, nobody asks for its waiters.
Completion::Waiter::~Waiter() {
  if (!completion_.is_message_ || completion_.is_done_) return;
  completion_.waiters_.time_out(entered_);
  if (const std::shared_ptr<Engine> engine = completion_.engine_.lock()) engine->interrupt_sleep();
}

Deadline Completion::awaited_until() {
  const std::lock_guard lock(mutex_);
  return std::max(waiters_.until(),
                  ended_calls_ ? ended_calls_->awaited_until() : Deadline::passed());
}

bool Completion::await(Deadline deadline) {
  if (is_done_) return true;
  std::shared_ptr<Engine> engine = engine_.lock();
  if (engine) engine->require_own();
  const Waiter waiter(*this);
  const std::shared_ptr<Completion> news = set_awaited() ? shared_from_this() : nullptr;
  if (engine)
    std::exchange(engine, nullptr)->try_to_drive(is_done_, {&news, news ? 1U : 0U}, deadline);
  if (is_done_) return true;
  std::unique_lock lock(mutex_);
  while (!is_done_) {
    if (deadline.has_passed()) return false;
    has_ended_.wait_for(lock, deadline.longest_sleep());
  }
  return true;
}

bool Completion::wait(Deadline deadline) {
  if (!await(deadline)) return false;
  if (error_) std::rethrow_exception(error_);
  return true;
}

void Completion::on_done(Work::Callback callback) {
  if (const std::shared_ptr<Engine> engine = is_done_ ? nullptr : engine_.lock()) {
    engine->require_own();
    CallbackThread& thread = engine->callback_thread();
    if (const std::lock_guard lock(mutex_); !is_done_) {
      callback_thread_ = &thread;
      return callbacks_.push_back({std::move(callback), nullptr});
    }
  }
  callback(error_);
}

bool Completion::report_to(std::shared_ptr<EndedCalls> calls, EndedCalls::Place place) {
  const std::lock_guard lock(mutex_);
  if (is_done_) return false;
  if (ended_calls_) throw InvalidArgument("add: this call is in a CompletionQueue already");
  ended_calls_ = std::move(calls);
  place_ = place;
  return true;
}

bool Completion::change_message(MessageChange::Function change) {
  const std::shared_ptr<Engine> engine = is_message_ && !is_done_ ? engine_.lock() : nullptr;
  if (!engine) return false;
  engine->require_own();
  bool result = false;
  MessageChange operation;
  operation.target = this;
  operation.result = &result;
  operation.function = std::move(change);
  if (engine->try_to_run(operation)) {
    if (operation.error) std::rethrow_exception(operation.error);
    return result;
  }
  try {
    engine->start(std::move(operation), {})->wait(Deadline::never());
  } catch (const InvalidArgument&) {
    return false;  // The engine has closed, so all its operations have ended.
  }
  return result;
}

}  // namespace detail
}  // namespace gloo_rocm
