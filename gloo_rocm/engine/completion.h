// What a Work is a handle on: an asynchronous operation, and how it has ended.
#pragma once

#include <atomic>
#include <condition_variable>
#include <exception>
#include <memory>
#include <mutex>

#include "gloo_rocm/engine/callback_thread.h"
#include "support/deadline.h"

namespace gloo_rocm {

class Driver;
class Continuation;

namespace detail {

/// Thread-safe.
class Completion {
 public:
  Completion(std::shared_ptr<void> operation, std::weak_ptr<Driver> driver)
      : operation_(std::move(operation)), driver_(std::move(driver)) {}

  /// Destroys the operation, and then lets everyone know.
  void finish(std::exception_ptr error, int sender,
              std::shared_ptr<Continuation> continuation) noexcept;

  bool is_done() const { return is_done_; }
  bool is_awaited() const { return is_awaited_; }
  void set_awaited() { is_awaited_ = true; }

  /// Each is false at the deadline. The second throws the operation's error.
  bool await(Deadline deadline);
  bool wait(Deadline deadline);

  /// Once it is done: -1 unless it was a receive, and null unless it was a split.
  int sender() const { return sender_; }
  Continuation* continuation() const { return continuation_.get(); }

  void on_done(Work::Callback callback);

 private:
  std::shared_ptr<void> operation_;
  const std::weak_ptr<Driver> driver_;

  std::mutex mutex_;
  std::condition_variable has_ended_;
  std::atomic<bool> is_done_ = false;
  std::atomic<bool> is_awaited_ = false;
  std::exception_ptr error_;
  int sender_ = -1;
  std::shared_ptr<Continuation> continuation_;
  std::list<DueCallback> callbacks_;
  CallbackThread* callback_thread_ = nullptr;
};

}  // namespace detail
}  // namespace gloo_rocm
