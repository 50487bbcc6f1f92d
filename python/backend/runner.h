// Starts a process group's calls. It queues those on GPU tensors on a stream where it can, and
// drives the others to completion even if nobody waits for them.
#pragma once

#include <array>
#include <atomic>
#include <chrono>
#include <map>
#include <memory>
#include <mutex>
#include <optional>
#include <string_view>
#include <utility>
#include <vector>

#include "python/backend/call_queues.h"
#include "python/backend/queued_work.h"
#include "python/backend/tensor_work.h"

namespace gloo_rocm::pytorch {

/// The tags of the backend's own messages lie beyond the 32 bits of the user's.
inline constexpr std::uint64_t kMonitorTag = std::uint64_t{1} << 32;
inline constexpr std::uint64_t kFirstSparseTag = std::uint64_t{2} << 32;

/// What Runner::run() passes to the function that starts a call.
struct CallContext {
  void add(TensorWork::Step step) {
    // Once a step has not ended in time, no later step blocks. The caller then waits interruptibly.
    if (!step.is_done()) options.block_for = {};
    work.add(std::move(step));
  }

  void note_operator(const Reduction& op) { work.note_operator(op); }

  TensorWork& work;
  Operands& operands;
  Calls<gloo_rocm::Work>& calls;
  CallOptions options;
};

/// What takes the place of a CallContext for a queued call.
struct QueuedContext {
  /// The stream keeps the steps in order, so there is nothing to keep.
  static void add(Enqueued /*step*/) {}

  /// Autograd is told of every output on a GPU, whatever the operator.
  static void note_operator(const Reduction& /*op*/) {}

  Operands& operands;
  Calls<Enqueued>& calls;
  CallOptions options;
};

/// How the caller wants a call to run.
struct CallMode {
  CallMode() = default;
  template <class TorchOptions>
  CallMode(const TorchOptions& options) : timeout(options.timeout), is_async(options.asyncOp) {}

  std::chrono::milliseconds timeout = c10d::kUnsetTimeout;
  bool is_async = true;
  bool may_be_queued = true;
  std::optional<Envelope> message;
};

/// PyTorch's zero means no limit.
inline std::chrono::milliseconds library_timeout(std::chrono::milliseconds timeout) {
  return timeout == kNoTimeout ? std::chrono::milliseconds::max() : timeout;
}

/// Thread-safe.
class Runner : public std::enable_shared_from_this<Runner> {
 public:
  static std::shared_ptr<Runner> make(std::shared_ptr<Group> group,
                                      std::chrono::milliseconds timeout, bool blocking_wait);

  /// Drains all of this process's runners, and ends their use of the interpreter. A failure that
  /// close() would return is printed, and fails the process.
  static void prepare_for_exit(bool has_failed);

  /// Queues the call if it can, and otherwise does run(). `start` takes either kind of context.
  template <class Start>
  c10::intrusive_ptr<c10d::Work> enqueue_or_run(OpKind kind, const Tensors& inputs, Tensors outputs,
                                                const CallMode& mode, const Start& start) {
    if (can_enqueue(inputs, outputs, mode))
      return enqueue(kind, inputs, std::move(outputs), mode, start);
    return run(kind, inputs, std::move(outputs), mode, start);
  }

  /// Starts a call that the host drives.
  TensorWork::Pointer run(OpKind kind, const Tensors& inputs, Tensors outputs, const CallMode& mode,
                          c10::function_ref<void(CallContext&)> start);

  /// The pending collectives whose results may be incomplete when a later collective with this tag
  /// ends.
  std::vector<TensorWork::Pointer> unordered_collectives(CallerTag tag) const;

  CallQueues& queues() { return queues_; }

  /// end_batch() returns one Work for the calls that have been started since begin_batch().
  void begin_batch();
  c10::intrusive_ptr<c10d::Work> end_batch();

  /// Throws after close().
  std::shared_ptr<Group> group() const;

  c10d::ErrorType state() const;
  std::uint64_t sequence() const { return sequences_.front(); }
  void set_timeout(std::chrono::milliseconds timeout) { timeout_ = timeout; }

  /// Fails all pending calls.
  void abort(std::string_view reason);

  /// Waits for pending collectives and for their callbacks, which may start further collectives.
  void await_callbacks();

  /// For a program that is leaving on an exception: aborts the group unless its sends end soon.
  void give_up_sends();

  /// Lets pending sends and collectives end. Returns the group's error if it has queued calls and
  /// the program does not know of the error.
  std::exception_ptr flush();

  /// The same, but it then cancels receives that have no message, and leaves the group.
  std::exception_ptr close();

 private:
  struct Process;
  enum class DrainReason : std::uint8_t { closing, exit, failed_exit };

  struct Batch {
    std::vector<TensorWork::Pointer> driven;
    std::vector<c10::intrusive_ptr<c10d::Work>> queued;
  };

  Runner(std::shared_ptr<Group> group, std::chrono::milliseconds timeout, bool blocking_wait);

  bool can_enqueue(const Tensors& inputs, const Tensors& outputs, const CallMode& mode);
  c10::intrusive_ptr<c10d::Work> enqueue(OpKind kind, const Tensors& inputs, Tensors outputs,
                                         const CallMode& mode,
                                         c10::function_ref<void(QueuedContext&)> start);
  std::chrono::milliseconds timeout_of(const CallMode& mode) const;
  void require_uncaptured(const Tensors& tensors) const;
  void prepare_message(const Envelope& message, const Tensors& tensors) const;

  std::shared_ptr<Group> group_if_open() const;
  std::vector<TensorWork::Pointer> pending() const;
  void watch(const TensorWork::Pointer& work);
  void advance(TensorWork* key);
  void drain(DrainReason reason, bool awaits_sends);
  void drain_queues(DrainReason reason);
  static auto announce_leaving(std::vector<std::shared_ptr<Runner>> runners);
  bool is_sending() const;
  std::exception_ptr take_unknown_failure();

  const unsigned generation_ = ForkLock::generation();
  const std::shared_ptr<Process> process_;
  const std::uint64_t group_id_;
  const bool blocking_wait_;
  std::atomic<std::chrono::milliseconds> timeout_;
  std::atomic<bool> is_aborted_ = false;
  CallQueues queues_;
  std::array<std::atomic<std::uint64_t>, kCallerTags> sequences_{};

  mutable std::mutex mutex_;
  std::shared_ptr<Group> group_;
  std::map<TensorWork*, TensorWork::Pointer> pending_;
  std::optional<Batch> batch_;
};

}  // namespace gloo_rocm::pytorch
