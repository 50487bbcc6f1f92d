#include "gloo_rocm/engine/ended_calls.h"

#include <utility>

#include "gloo_rocm/engine/engine.h"

namespace gloo_rocm::detail {

void EndedCalls::add(std::shared_ptr<Completion> completion, std::uint64_t id) {
  std::list<Call> added{{std::move(completion), id}};
  Completion* const call = added.front().completion.get();
  const std::lock_guard lock(mutex_);
  const bool has_pending = !unawaited_.empty() || !awaited_.empty();
  const std::shared_ptr<Engine> engine = has_pending || drivers_ > 0 ? engine_.lock() : nullptr;
  if (call != nullptr && !call->is_done() && has_pending && call->engine().lock() != engine)
    throw InvalidArgument("add: this queue has pending calls of another communicator");
  const bool is_pending = call != nullptr && call->report_to(shared_from_this(), added.begin());
  if (is_pending) engine_ = call->engine();
  std::list<Call>& calls = is_pending ? unawaited_ : ended_;
  calls.splice(calls.end(), added);
  has_news_ = true;
  has_changed_.notify_all();
  if (engine && drivers_ > 0) engine->interrupt_sleep();
}

// Only the thread that drives the engine ends a call, so no thread is asleep in the engine.
void EndedCalls::end(Place place) noexcept {
  const std::lock_guard lock(mutex_);
  ended_.splice(ended_.end(), place->is_awaited ? awaited_ : unawaited_, place);
  has_news_ = true;
  has_changed_.notify_all();
}

std::optional<CompletionQueue::Entry> EndedCalls::wait(Deadline deadline) {
  std::unique_lock lock(mutex_);
  if (ended_.empty()) await_end(lock, deadline);
  if (ended_.empty()) return std::nullopt;
  CompletionQueue::Entry entry{Work(std::move(ended_.front().completion)), ended_.front().id};
  ended_.pop_front();
  return entry;
}

void EndedCalls::await_end(std::unique_lock<std::mutex>& lock, Deadline deadline) {
  const Clock::time_point entered = waiters_.enter();
  bool has_slept = false;
  for (bool has_driven = false; ended_.empty();) {
    if (!unawaited_.empty() || (!awaited_.empty() && !has_driven)) {
      drive(lock, deadline);
      has_driven = true;
    } else if (deadline.has_passed()) {
      break;
    } else {
      has_changed_.wait_for(lock, deadline.longest_sleep());
      has_slept = true;
    }
  }
  ended_.empty() ? waiters_.time_out(entered) : waiters_.leave();
  // Another thread may be asleep in the engine, and take the other calls for awaited.
  const bool is_stale = !awaited_.empty() && (has_slept || ended_.empty());
  if (const std::shared_ptr<Engine> engine = is_stale ? engine_.lock() : nullptr)
    engine->interrupt_sleep();
}

void EndedCalls::drive(std::unique_lock<std::mutex>& lock, Deadline deadline) {
  std::vector<std::shared_ptr<Completion>> news;
  news.reserve(unawaited_.size());
  for (Call& call : unawaited_) {
    call.is_awaited = true;
    if (call.completion->set_awaited()) news.push_back(call.completion);
  }
  awaited_.splice(awaited_.end(), unawaited_);
  has_news_ = false;
  const std::shared_ptr<Engine> engine = engine_.lock();
  if (!engine) return;
  engine->require_own();
  ++drivers_;
  lock.unlock();
  engine->try_to_drive(has_news_, news, deadline);
  lock.lock();
  --drivers_;
}

}  // namespace gloo_rocm::detail
