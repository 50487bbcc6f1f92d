// A group of ranks. calls.h has the collectives and messages that it runs.
#pragma once

#include <cstdint>
#include <string_view>
#include <vector>

#include "gloo_rocm/calls.h"
#include "gloo_rocm/error.h"
#include "gloo_rocm/export.h"
#include "gloo_rocm/options.h"
#include "gloo_rocm/status.h"
#include "gloo_rocm/store.h"

namespace gloo_rocm {

namespace detail {
class Access;
}

/// In Communicator::parent_ranks(), a rank that has come through join().
inline constexpr int kNewcomer = -1;

/// One rank's handle on a group. Ranks may be processes or threads.
///
/// Any thread may use it at any time, short of moving or destroying it. Collectives run in the
/// order in which they were started, so threads that share a communicator must see to it that this
/// order is the same on all ranks. Different communicators are independent of each other.
class GLOO_ROCM_API Communicator : public Calls<void> {
 public:
  /// Joins the group that the launcher's variables describe: `Communicator(Options{})`.
  static Communicator from_environment();

  /// Joins a group. Returns once all ranks have arrived.
  explicit Communicator(const Options& options);

  /// Joins a group that meets in the caller's own store. `options.store` is not used.
  Communicator(Store& store, const Options& options);

  /// Joins a group that meets through the caller's own broadcast. `options.store` is not used.
  Communicator(UniqueIdBroadcast& broadcast, const Options& options);

  /// Joins a running group as a newcomer, once that group calls grow() with the same store. It
  /// waits up to the timeout. `options.rank` and `options.size` are not used.
  static Communicator join(const Options& options = {});
  static Communicator join(Store& store, const Options& options = {});

  Communicator(Communicator&& other) noexcept;
  Communicator& operator=(Communicator&& other) noexcept;

  /// Lets this rank's asynchronous and enqueued calls end, cancels receives that have no message by
  /// then, and leaves without waiting for the other ranks. What this rank has sent is still
  /// delivered; over a socket, only to a rank that reads it within a few minutes.
  ~Communicator();

  /// False for the result of a split with kNoColor, and for a communicator that was moved from.
  explicit operator bool() const noexcept { return impl_ != nullptr; }

  /// This rank's number, from 0 to size() - 1.
  int rank() const;

  /// The number of ranks.
  int size() const;

  /// The same calls, returning at once. The result is valid for as long as this communicator is.
  Calls<Work> async() { return Calls<Work>(impl_); }

  /// The same calls for device buffers, queued on the buffers' stream: a call returns at once, and
  /// later work on that stream sees its result. It may be captured in a graph. Only the first
  /// collective waits, for all ranks to make theirs. A call that fails fills its output with NaN,
  /// or with an extreme integer, and every later call throws. docs/streams.md has the rules.
  Calls<Enqueued> enqueue() { return Calls<Enqueued>(impl_); }

  /// A collective that does now what the first enqueued collective would have to wait for, and ties
  /// the communicator's enqueued calls to the GPU with this number. It queues nothing.
  void prepare_gpu(int gpu);

  /// Whether an enqueued call has yet to end, or a replay is waiting for another rank. False once
  /// the communicator has failed. It does not wait.
  bool has_enqueued_calls();

  /// Waits until the calls that have been enqueued so far have ended, and then does check(). It
  /// does not wait for the replays of a graph.
  void synchronize();

  /// Throws the error with which this communicator has failed, if it has. Once a stream has passed
  /// an enqueued call or a replay, this tells whether that call has succeeded.
  void check();

  /// Counts a collective with this `tag` as refused on this rank, and sends nothing. A wrapper
  /// calls it when its own checks reject a collective. Unless all ranks skip or refuse that
  /// collective, the next one is a MismatchError, instead of being paired with the wrong call.
  void skip_collective(std::uint64_t tag = 0);

  /// Tells the other ranks that this rank only waits for its pending calls, and starts no more.
  /// Calls of theirs that need a further call of this rank's then fail at once. The destructor
  /// does this; it is for a wrapper that waits by itself before it leaves.
  void set_leaving(bool is_leaving);

  /// Fails this communicator on purpose. Every call that is pending here ends at once, with an
  /// AbortError, as do all later calls. The other ranks get a PeerError. Both show the `reason`. If
  /// the communicator has failed already, that error stays.
  void abort(std::string_view reason = {});

  /// After a failure, gives the survivors a new communicator, numbered in their old order. Each
  /// survivor calls it, which aborts this communicator. It leaves out ranks that are dead, do not
  /// answer or do not call it in time; a rank that calls it later gets an ExcludedError. It throws
  /// PeerError unless it reaches a majority of the ranks that may be alive, so that at most one
  /// group survives.
  Communicator shrink(const ShrinkOptions& options = {});

  /// The same for exactly these `members`, a majority or not. All give the same list, in any order.
  /// Unlike split(), it needs no call of the other ranks, even with `options.keeps_parent`.
  Communicator shrink_to(std::vector<int> members, const ShrinkOptions& options = {});

  /// A collective that waits for `count` newcomers to call join(), and returns a new communicator
  /// in which the members keep their numbers. A newcomer that dies on the way is replaced by the
  /// next to come. If too few come in time, all members get a TimeoutError. This communicator stays
  /// usable either way.
  Communicator grow(int count, const GrowOptions& options = {});

  /// The same in the caller's own store. `options.store` is not used.
  Communicator grow(Store& store, int count, const GrowOptions& options = {});

  /// Each rank's number in the communicator that this one was split, shrunk or grown from, or
  /// kNewcomer. Empty if there is no such communicator.
  const std::vector<int>& parent_ranks() const;

  /// The algorithm of the last collective that began to run; `automatic` before the first.
  Algorithm last_algorithm() const;

  /// This rank's calls, their bytes, and the time that it has spent waiting for each other rank.
  Statistics statistics() const;

  /// Asks every rank for its current call and its statistics, and names the ranks that hold up the
  /// group. It is no collective: the library's own threads answer, also while the group hangs or
  /// after it has failed. It returns once all have answered, or after `timeout`.
  GroupStatus status(std::chrono::milliseconds timeout = kStatusTimeout) const;

 private:
  friend class detail::Access;

  explicit Communicator(detail::CommunicatorImpl* impl) noexcept : Calls(impl) {}
};

}  // namespace gloo_rocm
