// One call of torch.distributed that is queued on a GPU stream. Waiting for it makes the current
// stream wait, and its future is complete from the start and carries the order of the streams.
//
// The library does not say which queued call has failed, so each call reports the group's error.
#pragma once

#include <c10/util/FunctionRef.h>

#include <list>
#include <memory>
#include <optional>
#include <torch/csrc/distributed/c10d/Work.hpp>
#include <vector>

#include "python/backend/call_queues.h"
#include "python/backend/tensor_work.h"

namespace gloo_rocm::pytorch {

class QueuedWork final : public c10d::Work {
 public:
  /// `message` is empty for a collective.
  QueuedWork(const std::shared_ptr<Group>& group, std::shared_ptr<CallQueue> queue, OpKind kind,
             const std::optional<Envelope>& message, const Tensors& inputs, Tensors outputs,
             const CallStart& start);
  QueuedWork(const QueuedWork&) = delete;
  QueuedWork& operator=(const QueuedWork&) = delete;
  ~QueuedWork() override;

  const Tensors& outputs() const { return outputs_; }

  /// Runs `enqueue` with the call's stream as the current stream. That is the queue's stream if
  /// the call `is_async`, and otherwise the caller's.
  void launch(const Tensors& inputs, bool is_async, c10::function_ref<void()> enqueue);

  /// Waits on the host, unless the call has been captured. False at the deadline.
  bool await(Deadline deadline);

  /// With a timeout, the host waits too.
  bool wait(std::chrono::milliseconds timeout = kNoTimeout) override;
  void synchronize() override;
  void blockCurrentStream() override { synchronize(); }

  /// Throws the error of a failed call, since a program that polls need not call wait().
  bool isCompleted() override;
  bool isSuccess() const override { return !exception(); }
  std::exception_ptr exception() const override;
  void abort() override;
  int sourceRank() const override;
  Tensors result() override;
  c10::intrusive_ptr<c10::ivalue::Future> getFuture() override;
  std::uint64_t getSequencenumber() const override { return start_.sequence; }
  float getDuration() const override;

  // NOLINTNEXTLINE(modernize-use-override): older releases of PyTorch lack it.
  virtual std::chrono::milliseconds getTimeout() const { return start_.timeout; }

 private:
  void hold(const Tensors& tensors);
  void release(bool is_ordered);
  void require_success() const;

  const std::weak_ptr<Group> group_;
  const std::shared_ptr<CallQueue> queue_;
  const unsigned generation_ = ForkLock::generation();
  const char* const title_;
  const std::optional<Envelope> message_;
  const Tensors outputs_;
  const CallStart start_;
  const c10::Stream caller_;
  const std::shared_ptr<RecordedCall> record_;
  const bool is_timed_;
  std::vector<c10::Event> marks_;  // Before and after a call that is timed and not captured.
  CallQueue::Entry entry_;

  // Under the base's mutex.
  std::list<StorageHold> holds_;
  c10::intrusive_ptr<c10::ivalue::Future> future_;
};

/// The calls of a coalescing block in which some calls are queued.
class QueuedBatch final : public c10d::Work {
 public:
  QueuedBatch(std::vector<c10::intrusive_ptr<c10d::Work>> parts, c10::Device gpu);

  bool wait(std::chrono::milliseconds timeout = kNoTimeout) override;
  void synchronize() override { wait(); }
  void blockCurrentStream() override { wait(); }
  bool isCompleted() override;
  bool isSuccess() const override { return !exception(); }
  std::exception_ptr exception() const override;
  void abort() override;
  Tensors result() override;

  /// The host first waits for the parts that are not queued.
  c10::intrusive_ptr<c10::ivalue::Future> getFuture() override;

 private:
  const std::vector<c10::intrusive_ptr<c10d::Work>> parts_;
  const c10::Device gpu_;
};

}  // namespace gloo_rocm::pytorch
