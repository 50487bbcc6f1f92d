// The state behind a CompletionQueue. It lives until the queue and all its pending calls are gone.
#pragma once

#include <atomic>
#include <condition_variable>
#include <list>
#include <memory>
#include <mutex>
#include <optional>
#include <vector>

#include "gloo_rocm/completion_queue.h"
#include "gloo_rocm/engine/waiters.h"
#include "support/deadline.h"

namespace gloo_rocm {

class Engine;

namespace detail {

/// Thread-safe.
class EndedCalls : public std::enable_shared_from_this<EndedCalls> {
 public:
  struct Call {
    std::shared_ptr<Completion> completion;  ///< Null for a call that has never been pending.
    std::uint64_t id = 0;
    bool is_awaited = false;
  };

  /// A call moves from list to list, so its end allocates nothing.
  using Place = std::list<Call>::iterator;

  void add(std::shared_ptr<Completion> completion, std::uint64_t id);
  void end(Place place) noexcept;
  std::optional<CompletionQueue::Entry> wait(Deadline deadline);

  /// As in Operation, for all the pending calls. It takes no lock.
  Deadline awaited_until() const { return waiters_.until(); }

 private:
  void await_end(std::unique_lock<std::mutex>& lock, Deadline deadline);
  void drive(std::unique_lock<std::mutex>& lock, Deadline deadline);

  std::mutex mutex_;
  std::condition_variable has_changed_;
  std::list<Call> unawaited_;
  std::list<Call> awaited_;
  std::list<Call> ended_;
  std::weak_ptr<Engine> engine_;  // That of the pending calls.
  int drivers_ = 0;               // The threads in drive().
  Waiters waiters_;

  // Whether there is an ended or an unawaited call, for which a driving thread must come back.
  std::atomic<bool> has_news_ = false;
};

}  // namespace detail
}  // namespace gloo_rocm
