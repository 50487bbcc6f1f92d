// One call of torch.distributed that the host drives, until its tensors hold the result.
//
// It consists of steps, which are the library's asynchronous calls, and of stages, which run once
// all steps so far are done and may add more. It has no thread: any thread may advance it.
#pragma once

#include <ATen/ThreadLocalState.h>
#include <c10/core/Event.h>

#include <atomic>
#include <cstring>
#include <functional>
#include <memory>
#include <mutex>
#include <optional>
#include <string>
#include <torch/csrc/distributed/c10d/Work.hpp>
#include <vector>

#include "python/backend/group.h"
#include "python/backend/operands.h"
#include "support/deadline.h"

namespace gloo_rocm::pytorch {

/// What PyTorch calls an operation, and its name in the profiler.
struct OpKind {
  /// Tools that read profiles look for the name that the program has asked for.
  std::string title_as_gloo() const { return std::string("gloo").append(std::strchr(title, ':')); }

  c10d::OpType type;
  const char* title;
};

inline bool is_collective(c10d::OpType type) {
  return !c10d::isP2POp(type) && type != c10d::OpType::COALESCED;
}

inline Usage::Call call_of(c10d::OpType type) {
  if (!c10d::isP2POp(type)) return Usage::Call::collective;
  return type == c10d::OpType::SEND ? Usage::Call::send : Usage::Call::receive;
}

class TensorWork final : public c10d::Work {
 public:
  using Step = gloo_rocm::Work;
  using Stage = std::function<void(TensorWork&, Communicator&)>;
  using Pointer = c10::intrusive_ptr<TensorWork>;

  TensorWork(const std::shared_ptr<Group>& group, OpKind kind, const Tensors& inputs,
             Tensors outputs, const CallStart& start);

  // For the thread that starts the call, and for the call's stages.

  const Tensors& outputs() const { return outputs_; }
  Operands& operands() { return operands_; }
  void add(Step step) { steps_.push_back(std::move(step)); }
  void then(Stage stage) { stages_.push_back(std::move(stage)); }

  /// Ends with this error once its steps have let go of the tensors.
  void fail(const std::exception_ptr& error);

  // For the thread that starts the call.

  /// This call ends only after `earlier`, and shares their errors.
  void follow(std::vector<Pointer> earlier) { earlier_ = std::move(earlier); }

  /// Stock Gloo divides an average in place, which autograd notices.
  void note_operator(const Reduction& op) { is_average_ = op.op() == ReduceOp::average; }

  /// Lets other threads advance this call, in this thread's grad and inference mode.
  void publish();

  // For any thread.

  /// Goes as far as it can without waiting. Returns the step to wait for, or nothing once it has
  /// ended.
  std::optional<Step> advance();

  /// False at the deadline. Throws only what a signal handler raises.
  bool await(Deadline deadline);

  /// If the call has ended, waits for the thread that is about to complete its future.
  void await_future();

  CallerTag tag() const { return start_.tag; }

  /// For the AttachedCallback of its future.
  std::uint64_t origin() const { return origin_; }
  std::vector<c10::Device> gpus() const;

  /// Whether a stage or a copy has to run after the steps, before the result is complete.
  bool has_continuation() const { return has_continuation_; }

  /// Whether a wait for this call has been interrupted or has timed out.
  bool is_abandoned() const { return is_abandoned_; }

  /// Whether some thread is waiting for this call.
  bool is_awaited() const { return waiters_ > 0; }

  bool wait(std::chrono::milliseconds timeout = kNoTimeout) override;
  void blockCurrentStream() override { wait(); }
  void abort() override;
  int sourceRank() const override;
  Tensors result() override;
  c10::intrusive_ptr<c10::ivalue::Future> getFuture() override;
  std::uint64_t getSequencenumber() const override { return start_.sequence; }
  float getDuration() const override;

  /// Unlike getFuture(), it starts no timeout, since PyTorch's flight recorder asks every call.
  c10::intrusive_ptr<c10::ivalue::Future> getFutureResult() override;

  // NOLINTBEGIN(*-use-override,*-naming,*-to-static): older releases of PyTorch lack these.
  bool hasFutureResult() const { return true; }
  std::chrono::milliseconds getTimeout() const { return start_.timeout; }
  // NOLINTEND(*-use-override,*-naming,*-to-static)

 private:
  std::optional<Step> run_stages();
  void note_failure(const std::exception& error);
  void start_timeouts();
  void require_success() const;
  void note_report() const;
  c10::ivalue::Future* future_if_made() const;
  bool extend_timeouts(std::chrono::milliseconds timeout);
  void complete_future();
  void complete_outcome();
  void note_overwriting() const;

  const std::weak_ptr<Group> group_;
  const unsigned generation_ = ForkLock::generation();
  const char* const title_;
  const Tensors outputs_;
  const CallStart start_;
  const std::uint64_t origin_;
  const std::shared_ptr<RecordedCall> record_;
  const std::optional<RealClock::time_point> started_;  // Only if the group is timed.
  std::vector<Pointer> earlier_;
  std::vector<c10::Event> queued_before_;  // By GPU, and only if the outputs are empty.
  std::unique_ptr<at::ThreadLocalState> modes_;
  bool has_continuation_ = false;
  bool is_average_ = false;
  std::atomic<bool> is_abandoned_ = false;
  std::atomic<int> waiters_ = 0;

  // The GIL is never taken under this mutex, so no tensor of the caller's is freed under it.
  std::mutex advancing_;
  Operands operands_;
  c10::SmallVector<Step, 1> steps_;
  std::size_t steps_done_ = 0;
  std::vector<Stage> stages_;
  std::size_t stages_run_ = 0;
  std::exception_ptr error_;
  bool has_timed_out_ = false;
  std::optional<float> milliseconds_;

  c10::intrusive_ptr<c10::ivalue::Future> future_;  // Made on demand, under the base's mutex.
  std::atomic<bool> is_future_claimed_ = false;
  c10::intrusive_ptr<c10::ivalue::Future> outcome_;  // The same, for getFutureResult().
  std::atomic<bool> has_outcome_ = false;
  std::atomic<bool> is_outcome_claimed_ = false;
};

}  // namespace gloo_rocm::pytorch
