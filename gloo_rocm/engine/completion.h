// The end of an asynchronous operation: the state behind a Work, and the thread that runs
// callbacks.
#pragma once

#include <atomic>
#include <condition_variable>
#include <exception>
#include <functional>
#include <list>
#include <memory>
#include <mutex>
#include <optional>
#include <thread>
#include <type_traits>

#include "gloo_rocm/core/operation.h"
#include "gloo_rocm/engine/ended_calls.h"
#include "gloo_rocm/engine/waiters.h"
#include "gloo_rocm/work.h"
#include "support/deadline.h"

namespace gloo_rocm {

class Engine;
class PointToPoint;

/// A change to a pending send or receive, which only the thread that drives the engine may make.
struct MessageChange : Operation {
  using Function = std::function<bool(PointToPoint&, P2pCall&)>;

  // The caller keeps these alive until this operation has ended.
  detail::Completion* target = nullptr;
  bool* result = nullptr;

  Function function;
};

struct DueCallback {
  Work::Callback callback;
  std::exception_ptr error;
};

/// Runs all the user's callbacks of a process, so that no callback can hold up an engine.
class CallbackThread {
 public:
  CallbackThread();
  CallbackThread(const CallbackThread&) = delete;
  CallbackThread& operator=(const CallbackThread&) = delete;

  /// The thread ends once it has run the callbacks that are due.
  ~CallbackThread();

  /// Moves `callbacks` to the thread's queue.
  void run(std::list<DueCallback>& callbacks) noexcept;

 private:
  struct Queue;

  std::shared_ptr<Queue> queue_;
  std::thread thread_;
};

namespace detail {

/// Thread-safe.
class Completion : public CompletionHandler, public std::enable_shared_from_this<Completion> {
 public:
  /// Counts its thread as waiting, if the operation is a send or a receive.
  class Waiter {
   public:
    explicit Waiter(Completion& completion) : completion_(completion) {
      if (completion_.is_message_) entered_ = completion_.waiters_.enter();
    }
    Waiter(const Waiter&) = delete;
    Waiter& operator=(const Waiter&) = delete;
    ~Waiter();

   private:
    Completion& completion_;
    Clock::time_point entered_;
  };

  Completion(const Completion&) = delete;
  Completion& operator=(const Completion&) = delete;

  /// Destroys the operation first, and then wakes the waiting threads and queues the callbacks.
  void finish(const std::exception_ptr& error) noexcept final;

  const std::atomic<bool>& is_done() const { return is_done_; }
  bool is_awaited() const final { return is_awaited_; }
  Deadline awaited_until() final;

  /// Returns whether the engine has to be told: this is the first wait for a send or a receive.
  bool set_awaited() { return !is_awaited_.exchange(true) && is_message_; }

  /// An engine outlives its operations, so if the engine is gone the operation is done.
  const std::weak_ptr<Engine>& engine() const { return engine_; }

  /// For the thread that drives the engine. Null unless the operation is a pending send or receive.
  virtual P2pCall* message() = 0;

  /// Both return false if the deadline passes first. Only wait() throws the operation's error.
  bool await(Deadline deadline);
  bool wait(Deadline deadline);

  /// Valid once it is done. Only a receive has a sender (else -1), and only a split a continuation.
  int sender() const { return sender_; }
  std::size_t message_bytes() const { return message_bytes_; }
  Continuation* continuation() const { return continuation_.get(); }

  void on_done(Work::Callback callback);

  /// Has the end reported to `calls`, unless it has come already. Returns whether it will be.
  /// Throws InvalidArgument if it is reported elsewhere.
  bool report_to(std::shared_ptr<EndedCalls> calls, EndedCalls::Place place);

  /// Has the engine apply `change` to the operation, if that is a pending send or receive. Returns
  /// what `change` returns, or else false.
  bool change_message(MessageChange::Function change);

 protected:
  Completion(bool is_message, std::weak_ptr<Engine> engine)
      : is_message_(is_message), engine_(std::move(engine)) {}
  ~Completion() = default;

 private:
  virtual Operation& operation() = 0;
  virtual void destroy_operation() noexcept = 0;

  const bool is_message_;
  const std::weak_ptr<Engine> engine_;

  std::mutex mutex_;
  std::condition_variable has_ended_;
  std::atomic<bool> is_done_ = false;
  std::atomic<bool> is_awaited_ = false;
  Waiters waiters_;
  std::exception_ptr error_;
  int sender_ = -1;
  std::size_t message_bytes_ = 0;
  std::shared_ptr<Continuation> continuation_;
  std::list<DueCallback> callbacks_;
  CallbackThread* callback_thread_ = nullptr;
  std::shared_ptr<EndedCalls> ended_calls_;
  EndedCalls::Place place_;
};

/// A completion with its operation, in one allocation.
template <class Op>
class CompletionOf final : public Completion {
 public:
  CompletionOf(Op&& operation, std::weak_ptr<Engine> engine)
      : Completion(kIsMessage, std::move(engine)), operation_(std::move(operation)) {}

  Op& operation() override { return *operation_; }

  P2pCall* message() override {
    if constexpr (kIsMessage) {
      if (operation_) return &*operation_;
    }
    return nullptr;
  }

 private:
  static constexpr bool kIsMessage = std::is_same_v<Op, P2pCall>;

  void destroy_operation() noexcept override { operation_.reset(); }

  std::optional<Op> operation_;
};

}  // namespace detail
}  // namespace gloo_rocm
