// The communicators behind one context, and the failure that they share.
#pragma once

#include <atomic>
#include <chrono>
#include <memory>
#include <mutex>
#include <optional>
#include <shared_mutex>
#include <string>

#include "gloo/common/error.h"
#include "gloo_rocm/communicator.h"

namespace gloo::compat {

inline constexpr const char* kIsClosed = "the context has been closed";

/// Unbound buffers have a communicator of their own, for two reasons. Their slots take all tags.
/// And a pending receive would keep the progress thread between a collective and its links.
struct Communicators {
  Communicators(gloo_rocm::UniqueIdBroadcast& broadcast, const gloo_rocm::Options& options)
      : main(broadcast, options), unbound(main.split(0)) {}

  gloo_rocm::Communicator main;
  gloo_rocm::Communicator unbound;
};

/// Thread-safe. It lets any thread fail or close the communicators while others use them.
class SharedCommunicators {
 public:
  void open(std::unique_ptr<Communicators> communicators);

  /// Calls `start`, which must not wait, with the communicators. They must be open or closed.
  /// Throws IoException if they have failed.
  template <class Start>
  auto use(Start start) {
    const std::shared_lock lock(users_mutex_);
    check();
    return start(*communicators_);
  }

  /// The same for a function that waits, and that close() therefore has to interrupt.
  template <class Run>
  void use_blocking(Run run) {
    ++blocking_users_;
    const std::unique_ptr<std::atomic<int>, Decrement> user(&blocking_users_);
    use(run);
  }

  void check() const;

  /// Fails both communicators on all ranks, unless they have failed already. Returns the exception
  /// for the first failure.
  IoException fail(const std::string& cause);

  /// The same, in the words that Gloo's programs look for.
  IoException time_out(std::chrono::milliseconds timeout, const std::string& call,
                       const std::string& detail);

  /// The exception for the error of a send or receive. Any error but a lost peer fails the context.
  IoException explain(const std::exception& error);

  /// Waits for a send or receive whose buffer is about to go. If the call outlasts `timeout`, it
  /// ends with the context.
  void release_buffer(const gloo_rocm::Work& work, std::chrono::milliseconds timeout) noexcept;

  void close();

 private:
  struct Decrement {
    void operator()(std::atomic<int>* count) const { --*count; }
  };

  void abort_communicators(const std::string& cause);

  std::shared_mutex users_mutex_;
  std::atomic<int> blocking_users_ = 0;

  mutable std::mutex mutex_;
  std::unique_ptr<Communicators> communicators_;
  std::optional<std::string> failure_;
  std::atomic<bool> has_failed_ = false;
};

}  // namespace gloo::compat
