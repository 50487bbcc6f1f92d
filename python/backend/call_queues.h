// The streams on which a process group queues its GPU calls, and how far the GPU has come on them.
//
// A queued message holds its stream until its peer takes part. So the collectives have one stream,
// and the sends to a peer and the receives from a peer have streams of their own.
//
// Nothing here asks the GPU about an event unless the host is to wait for a call, since such a
// query would ruin a capture on any thread.
#pragma once

#include <c10/core/Event.h>

#include <cstdint>
#include <exception>
#include <map>
#include <memory>
#include <mutex>
#include <optional>
#include <tuple>
#include <vector>

#include "support/deadline.h"

namespace gloo_rocm::pytorch {

/// The point on a stream at which a queued call has ended.
struct Completion {
  using Pointer = std::shared_ptr<const Completion>;

  /// The present end of the stream.
  static Pointer of(c10::Stream stream);

  /// Makes `waiter` wait for this point, unless one of them is in a graph and the other is not.
  void block(c10::Stream waiter) const;

  /// Waits on the host. False at the deadline. Throws what a signal handler raises.
  bool await(Deadline deadline = Deadline::never()) const;

  c10::Stream stream;
  c10::Event event;
  bool is_captured;
};

/// What a message is matched by.
struct Envelope {
  bool is_receive;
  int peer;
  std::uint32_t tag;
};

/// Calls that end in the order in which they were added. Thread-safe.
class CallQueue {
 public:
  /// A call's place in the queue.
  struct Entry {
    Completion::Pointer completion;
    std::uint64_t number = 0;
  };

  explicit CallQueue(c10::Stream stream) : stream_(stream) {}

  /// The stream of the asynchronous calls. A blocking collective runs on its caller's stream.
  c10::Stream stream() const { return stream_; }

  Entry add(Completion::Pointer completion);

  /// Null if there is no such call.
  Completion::Pointer last() const;
  Completion::Pointer last_uncaptured() const;
  Completion::Pointer last_required() const;
  Completion::Pointer abandoned() const;

  bool has_captured() const;

  /// The group must not leave before this call has ended.
  void require(const Entry& call);

  /// A wait for this call has timed out or has been interrupted.
  void abandon(const Entry& call);

  /// The group has left, with this error if any. That cancels the calls that were not required.
  void close(const std::exception_ptr& failure);

  /// After close(), the call's error. Null if the call has succeeded.
  std::exception_ptr outcome(const Entry& call) const;

 private:
  const c10::Stream stream_;

  mutable std::mutex mutex_;
  Entry last_;
  Entry last_required_;
  Completion::Pointer last_uncaptured_;
  Completion::Pointer abandoned_;
  bool has_captured_ = false;
  bool is_closed_ = false;
  std::exception_ptr failure_;
};

/// A process group's queues, which are all on one GPU. Thread-safe.
class CallQueues {
 public:
  /// Whether calls on this GPU can be queued. The first GPU that is asked about is the only one.
  bool claim(c10::Device gpu);

  /// Nothing until a GPU has been claimed.
  std::optional<c10::Device> gpu() const;

  /// The queue of a message, or without an envelope that of the collectives. The GPU must have
  /// been claimed.
  std::shared_ptr<CallQueue> queue_for(const std::optional<Envelope>& message);

  /// Waits for the queued messages that could be matched in place of a message that starts now.
  /// A queued message is posted only when its stream reaches it.
  void await_earlier(const Envelope& message) const;

  /// The ends of the calls that have yet to end before the group may leave. If calls have been
  /// captured, that includes the current stream, on which their graph is likely to be replayed.
  std::vector<Completion::Pointer> unfinished() const;

  /// Whether a call is still running that the program has given up waiting for.
  bool has_abandoned_call() const;

  void close(const std::exception_ptr& failure) const;

 private:
  // Whether it is for receives, the peer, and the tag's remainder.
  using Key = std::tuple<bool, int, std::uint32_t>;

  static Key key_of(const Envelope& message);
  std::vector<std::shared_ptr<CallQueue>> all() const;

  mutable std::mutex mutex_;
  std::optional<c10::Device> gpu_;
  std::shared_ptr<CallQueue> collectives_;
  std::map<Key, std::shared_ptr<CallQueue>> messages_;
};

}  // namespace gloo_rocm::pytorch
