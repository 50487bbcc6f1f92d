// An operation is a call whose arguments have been checked: a collective, a send or a receive. It
// lives from the start of the call to its end.
#pragma once

#include <algorithm>
#include <chrono>
#include <cstdint>
#include <exception>
#include <map>
#include <memory>
#include <optional>
#include <utility>
#include <vector>

#include "gloo_rocm/buffer.h"
#include "gloo_rocm/core/call_header.h"
#include "gloo_rocm/core/chunk_stager.h"
#include "gloo_rocm/core/device.h"
#include "gloo_rocm/core/pending_buffers.h"
#include "gloo_rocm/core/task.h"
#include "support/intrusive_list.h"

namespace gloo_rocm {

/// What a timeout's message says that a call has waited for, if that was not a rank.
inline constexpr const char* kWaitsForGpu = "its GPU, where earlier work may still be running";

inline Extent extent_of(const Buffer& buffer) {
  return {static_cast<std::byte*>(buffer.data()), buffer.count() * size_of(buffer.type())};
}

inline std::uintptr_t address_of(const Extent& extent) {
  return reinterpret_cast<std::uintptr_t>(extent.data);
}

/// Owns an operation that may outlast its caller's stay in the engine, and is told how it ends.
class CompletionHandler {
 public:
  /// Keeps the operation's `sender` and `continuation`, and destroys the operation.
  virtual void finish(const std::exception_ptr& error) noexcept = 0;
  virtual bool is_awaited() const = 0;
  virtual Deadline awaited_until() = 0;

 protected:
  ~CompletionHandler() = default;
};

struct Operation {
  std::chrono::milliseconds timeout{};

  /// The GPU that does the work; null if the call has no device memory.
  Device* device = nullptr;

  /// The work that was on the caller's streams at the start of the call, and may still be running.
  std::vector<std::shared_ptr<StreamMark>> marks;

  /// Null if the caller drives the engine itself until the operation ends.
  std::shared_ptr<CompletionHandler> completion;

  /// Set for a split. It holds the split's result, so `completion` takes it over at the end.
  std::shared_ptr<Continuation> continuation;

  /// Set if this call is asynchronous, or if any asynchronous call is pending.
  PendingBuffers::Claim claim;

  // The outcome. With a `completion`, finish() passes it there.
  bool is_done = false;
  int sender = -1;  ///< For a receive, the rank whose message it has matched.
  std::exception_ptr error;

  /// The host waits for the caller's GPU work, and the library's streams never do. So if that work
  /// never ends, the call times out with nothing queued that could touch the buffers later.
  bool are_buffers_ready() {
    while (!marks.empty() && marks.back()->has_passed()) marks.pop_back();
    return marks.empty();
  }

  /// Whether some thread has begun to wait for the operation to end, even if it has since given up.
  bool is_awaited() const { return !completion || completion->is_awaited(); }

  /// For a send or a receive: when the threads that are waiting for it stop counting as such.
  Deadline awaited_until() const {
    return completion ? completion->awaited_until() : Deadline::never();
  }

  /// Ends the operation, which may destroy it.
  void finish(const std::exception_ptr& failure = nullptr) noexcept {
    if (completion) return complete(failure);
    error = failure;
    is_done = true;
  }

 private:
  // Not inlined, so that a blocking call does not pay for its stack frame.
  [[gnu::noinline]] void complete(const std::exception_ptr& failure) noexcept {
    std::exchange(completion, nullptr)->finish(failure);
  }
};

/// Until it runs, it may be in a list of Collectives or of TaggedCollectives.
struct CollectiveCall : Operation, ListHook {
  CallHeader header;  ///< The sequence number is set when the call starts to run.

  /// How many calls with this tag were refused since the last call that was accepted.
  std::uint32_t refused_before = 0;
  std::uint64_t tag = 0;

  CallTraits traits;
  Reduction reduction;
  Layout layout;
  bool is_in_place = false;  ///< Set only for an all-to-all, whose plan depends on it.

  /// The tensors of a fused call, or the replicas. Such calls do not use `layout`.
  std::vector<Buffer> tensors;

  bool spans_gpus = false;  ///< Only replicas may.

  /// In bytes, with all the shares that this rank knows of.
  std::uint64_t size(int ranks) const {
    if (!layout.has_shares) return traits.bytes;
    if (!traits.is_uneven) return traits.bytes * ranks;
    const Side& all = layout.input.table.empty() ? layout.output : layout.input;
    std::uint64_t bytes = all.table.empty() ? traits.bytes : 0;
    for (const Extent& share : all.table) bytes += share.bytes;
    return bytes;
  }

  PlanKey plan_key() const {
    return {.traits = traits,
            .algorithm = header.signature.algorithm,
            .is_in_place = is_in_place,
            .root = header.signature.root};
  }

  Arithmetic arithmetic(int inputs) const {
    return {header.signature.type, reduction.op(), inputs, reduction.factor().value_or(1),
            reduction.function()};
  }
};

/// A send or a receive. While it is pending, it is in a list of PointToPoint.
struct P2pCall : Operation, ListHook {
  std::uint64_t tag = 0;
  int peer = 0;  ///< A receive may have kAnyRank.
  bool is_send = false;

  /// Set for an enqueued message without a tag. Neighbours' kernels match such messages themselves,
  /// so the host too matches them only with each other.
  bool is_stream_ordered = false;

  bool is_enqueued = false;  ///< It can report an error only by failing the communicator.

  // As in CallOptions.
  bool is_timed_from_wait = false;
  bool accepts_shorter = false;
  bool is_synchronous = false;
  bool may_overlap = false;

  // For the Matcher, while a receive is unmatched. They lie beside the tag, to share its cache
  // line.
  P2pCall* next_queue = nullptr;
  P2pCall* earlier = nullptr;
  P2pCall* later = nullptr;

  /// For a receive that `accepts_shorter`, it shrinks from `capacity` to the message that matches.
  Extent extent;
  std::size_t capacity = 0;

  /// In ascending order. Empty unless a receive from kAnyRank names its senders.
  std::vector<int> senders;

  std::optional<std::chrono::milliseconds> linger;
  std::vector<std::byte> copy;  ///< What `extent` points to, once a send's buffer is detached.

  DataType type = DataType::uint8;
  QueuedPayload* queued = nullptr;  ///< Set for an enqueued message, unless it is empty.

  bool is_on_device() const { return device != nullptr || queued != nullptr; }
  bool accepts(int rank) const {
    return senders.empty() || std::ranges::binary_search(senders, rank);
  }

  // Set while the call is pending.
  std::optional<Deadline> deadline;  ///< Unset until the timeout starts.
  std::optional<std::multimap<Deadline, P2pCall*>::iterator> timer;
  std::optional<std::multimap<int, P2pCall*>::iterator> among_blocking;
  std::uint64_t place_among_awaited = 0;  ///< From 1, while it is in AwaitedMessages.
  bool is_withdrawn = false;  ///< It can no longer be matched, and only waits for its error.
  bool is_blocking = false;   ///< The engine has seen that a thread waits for it.
  bool is_eager = false;      ///< A send's payload goes with its first frame.

  /// A send's number on its channel, or a receive's place in the order of posting. Both count
  /// from 1.
  std::uint64_t number = 0;

  /// For the first receive of a queue in the Matcher: when a receive ahead of it was last matched.
  Clock::time_point last_match;
  std::optional<RealClock::time_point> began;  ///< Set only if calls are traced or logged.
};

}  // namespace gloo_rocm
