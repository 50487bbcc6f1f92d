#include "python/backend/callback_threads.h"

#include <ATen/ThreadLocalState.h>
#include <c10/util/ScopeExit.h>

#include <utility>

#include "gloo_rocm/error.h"
#include "support/thread.h"

namespace gloo_rocm::pytorch {
namespace {

// Beyond this many running tasks, a thread is added only if none has started for a while. So a
// burst of short callbacks does not take a thread each.
constexpr int kEagerThreads = 4;
constexpr std::chrono::milliseconds kStall{5};

constexpr std::chrono::seconds kLongestIdle{5};

}  // namespace

void CallbackThreads::post(std::function<void()> task) {
  std::unique_lock lock(mutex_);
  if (is_closed_ || (idle_ == 0 && !add_thread())) {
    lock.unlock();
    return task();
  }
  tasks_.emplace_back([task = std::move(task), modes = at::ThreadLocalState()] {
    const at::ThreadLocalStateGuard guard(modes);
    task();
  });
  has_tasks_.notify_one();
}

void CallbackThreads::run_unless_closed(const std::function<void()>& task) {
  std::unique_lock lock(mutex_);
  if (is_closed_) return;
  ++running_;
  lock.unlock();
  const auto end = c10::make_scope_exit([&] {
    lock.lock();
    --running_;
    has_finished_.notify_all();
  });
  task();
}

bool CallbackThreads::close_within(std::chrono::milliseconds time) {
  std::unique_lock lock(mutex_);
  is_closed_ =
      has_finished_.wait_for(lock, time, [this] { return running_ == 0 && tasks_.empty(); });
  return is_closed_;
}

bool CallbackThreads::add_thread() try {
  start_thread("gloo_rocm then", [self = shared_from_this()] { self->serve(); }).detach();
  ++idle_;
  return true;
} catch (const Error&) {
  return false;
}

void CallbackThreads::serve() {
  std::unique_lock lock(mutex_);
  while (has_tasks_.wait_for(lock, kLongestIdle, [this] { return !tasks_.empty(); })) {
    if (idle_ == 1 && running_ >= kEagerThreads && RealClock::now() < last_start_ + kStall) {
      has_tasks_.wait_until(lock, last_start_ + kStall);
      continue;
    }
    std::function<void()> task = std::move(tasks_.front());
    tasks_.pop_front();
    last_start_ = RealClock::now();
    ++running_;
    if (--idle_ == 0) add_thread();
    if (!tasks_.empty()) has_tasks_.notify_one();
    lock.unlock();
    std::exchange(task, nullptr)();  // Freeing what the task holds may take the GIL.
    lock.lock();
    --running_;
    ++idle_;
    has_finished_.notify_all();
  }
  --idle_;
}

}  // namespace gloo_rocm::pytorch
