// Starts a process group's calls, and drives them to completion even if nobody waits for them.
#pragma once

#include <array>
#include <atomic>
#include <chrono>
#include <map>
#include <memory>
#include <mutex>
#include <optional>
#include <string_view>
#include <vector>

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

  TensorWork& work;
  Operands& operands;
  Calls<gloo_rocm::Work>& calls;
  CallOptions options;
};

/// How the caller wants a call to run.
struct CallMode {
  CallMode() = default;
  template <class TorchOptions>
  CallMode(const TorchOptions& options) : timeout(options.timeout), is_async(options.asyncOp) {}

  std::chrono::milliseconds timeout = c10d::kUnsetTimeout;
  bool is_async = true;
};

/// PyTorch's zero means no limit.
inline std::chrono::milliseconds library_timeout(std::chrono::milliseconds timeout) {
  return timeout == kNoTimeout ? std::chrono::milliseconds::max() : timeout;
}

/// Thread-safe.
class Runner : public std::enable_shared_from_this<Runner> {
 public:
  static std::shared_ptr<Runner> make(std::shared_ptr<Group> group,
                                      std::chrono::milliseconds timeout);

  /// Drains all of this process's runners, and ends their use of the interpreter.
  static void prepare_for_exit(bool has_failed);

  TensorWork::Pointer run(OpKind kind, const Tensors& inputs, Tensors outputs, CallMode mode,
                          c10::function_ref<void(CallContext&)> start);

  /// The pending collectives whose results may be incomplete when a later collective with this tag
  /// ends.
  std::vector<TensorWork::Pointer> unordered_collectives(CallerTag tag) const;

  /// end_batch() returns the calls that have been started since begin_batch().
  void begin_batch();
  std::vector<TensorWork::Pointer> end_batch();

  /// Throws after close().
  std::shared_ptr<Group> group() const;

  c10d::ErrorType state() const;
  std::uint64_t sequence() const { return sequences_.front(); }
  void set_timeout(std::chrono::milliseconds timeout) { timeout_ = timeout; }

  /// Fails all pending calls.
  void abort(std::string_view reason);

  /// Waits for pending collectives and for their callbacks, which may start further collectives.
  void await_callbacks();

  /// Lets pending calls end, cancels receives that have no message by then, and leaves the group.
  void close();

 private:
  struct Process;
  enum class DrainReason : std::uint8_t { closing, exit, failed_exit };

  Runner(std::shared_ptr<Group> group, std::chrono::milliseconds timeout);

  std::shared_ptr<Group> group_if_open() const;
  std::vector<TensorWork::Pointer> pending() const;
  void watch(const TensorWork::Pointer& work);
  void advance(TensorWork* key);
  void drain(DrainReason reason);

  const unsigned generation_ = ForkLock::generation();
  const std::shared_ptr<Process> process_;
  std::atomic<std::chrono::milliseconds> timeout_;
  std::array<std::atomic<std::uint64_t>, kCallerTags> sequences_{};

  mutable std::mutex mutex_;
  std::shared_ptr<Group> group_;
  std::map<TensorWork*, TensorWork::Pointer> pending_;
  std::optional<std::vector<TensorWork::Pointer>> batch_;
};

}  // namespace gloo_rocm::pytorch
