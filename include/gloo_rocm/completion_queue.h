// Waiting for whichever of several asynchronous calls ends first.
#pragma once

#include <cstdint>
#include <memory>
#include <optional>

#include "gloo_rocm/chrono.h"
#include "gloo_rocm/export.h"
#include "gloo_rocm/work.h"

namespace gloo_rocm {

namespace detail {
class EndedCalls;
}

/// Hands out calls in the order in which they end. A wait costs the same however many calls are
/// pending, and counts as a wait for each of them. Thread-safe.
class GLOO_ROCM_API CompletionQueue {
 public:
  struct Entry {
    Work work;  ///< It is done. Its wait() throws the call's error, if any.
    std::uint64_t id = 0;
  };

  CompletionQueue();
  CompletionQueue(const CompletionQueue&) = delete;
  CompletionQueue& operator=(const CompletionQueue&) = delete;

  /// Pending calls go on.
  ~CompletionQueue();

  /// `id` is the caller's own. A call that is done already is ready at once, so adding `Work()`
  /// wakes a waiting thread. Throws InvalidArgument for a pending call that is in a queue already,
  /// or whose communicator is not that of this queue's other pending calls.
  void add(const Work& work, std::uint64_t id = 0);

  /// Removes and returns a call that has ended. Returns none if the time runs out first.
  std::optional<Entry> wait_for(std::chrono::milliseconds timeout);

 private:
  std::shared_ptr<detail::EndedCalls> calls_;
};

}  // namespace gloo_rocm
