// The handle on an asynchronous call.
#pragma once

#include <cstddef>
#include <exception>
#include <functional>
#include <memory>
#include <utility>

#include "gloo_rocm/chrono.h"
#include "gloo_rocm/export.h"

namespace gloo_rocm {

class Communicator;

namespace detail {
class Completion;
}

/// A call goes on whether or not anyone waits or keeps its handle, and owns its buffers until it is
/// done. Copies of a handle stand for the same call. All of it is thread-safe, and a handle may
/// outlive its communicator.
class GLOO_ROCM_API Work {
 public:
  /// Gets the call's error, or null.
  using Callback = std::function<void(std::exception_ptr error)>;

  /// A call that has succeeded.
  Work() noexcept = default;

  explicit Work(std::shared_ptr<detail::Completion> completion) noexcept
      : completion_(std::move(completion)) {}

  /// Whether the call has ended, with or without an error. Does not wait.
  bool is_done() const noexcept;

  /// Waits until the call has ended, and throws its error, if any. May be called any number of
  /// times.
  void wait() const;

  /// The same, but returns false if the time runs out first. The call then goes on.
  bool wait_for(std::chrono::milliseconds timeout) const;
  bool wait_until(std::chrono::steady_clock::time_point deadline) const;

  /// Waits for a recv(), and returns the rank that sent the message.
  int sender() const;

  /// Waits for a recv(), and returns the size of the message.
  std::size_t received_bytes() const;

  /// Ends a recv() that has no message yet with an AbortError, and returns true. The communicator
  /// stays usable. For any other call it does nothing, and returns false.
  bool cancel() const;

  /// Lets a send() from host memory go on from a copy of its data, unless the transfer has begun.
  /// Returns whether the call has no more use for the caller's buffer, as is so once it is done.
  bool detach_buffer() const;

  /// Gives a pending send() or recv() another timeout, which starts afresh if the old one had
  /// begun. Returns false for any other call. Throws InvalidArgument unless `timeout` is positive.
  bool set_timeout(std::chrono::milliseconds timeout) const;

  /// Waits for a split(), and hands over its Communicator (communicator.h), once among all copies
  /// of this handle. If it is never taken, it lasts as long as the call or any handle does.
  Communicator take_part() const;

  /// Has `callback` run once the call is done: here and now if it is done already, and otherwise on
  /// a thread that all callbacks of this process share, in the order in which their calls end. On
  /// that thread, what it throws is only logged, and while it blocks, other callbacks wait, but
  /// calls do not. It may start further calls. Destroying a communicator does not wait for its
  /// callbacks.
  void on_done(Callback callback) const;

 private:
  friend class CompletionQueue;

  std::shared_ptr<detail::Completion> completion_;
};

}  // namespace gloo_rocm
