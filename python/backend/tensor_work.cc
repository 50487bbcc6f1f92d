#include "python/backend/tensor_work.h"

#include <c10/core/StreamGuard.h>
#include <c10/util/ScopeExit.h>

#include <algorithm>
#include <utility>

#include "python/backend/errors.h"
#include "python/backend/interpreter.h"

namespace gloo_rocm::pytorch {
namespace {

std::vector<c10::Device> gpus_of(const Tensors& tensors) {
  std::vector<c10::Device> gpus;
  for (const at::Tensor& tensor : tensors) {
    if (!tensor.is_cpu() && std::ranges::count(gpus, tensor.device()) == 0)
      gpus.push_back(tensor.device());
  }
  return gpus;
}

}  // namespace

TensorWork::TensorWork(const std::shared_ptr<Group>& group, Kind kind, const Tensors& inputs,
                       Tensors outputs, std::uint64_t sequence)
    : c10d::Work(group->communicator.rank(), kind.type, kind.title, inputs),
      group_(group),
      title_(kind.title),
      outputs_(std::move(outputs)),
      sequence_(sequence) {
  // The library waits for no stream if there is no data. Callbacks still count on coming after it:
  // PowerSGD hangs its first on an empty tensor.
  if (std::ranges::any_of(outputs_, [](const at::Tensor& each) { return each.numel() > 0; }))
    return;
  for (const c10::Device& gpu : gpus_of(outputs_))
    queued_before_.emplace_back(gpu.type()).record(current_stream(gpu));
}

void TensorWork::fail(const std::exception_ptr& error) {
  if (!error_) error_ = error;
}

void TensorWork::note_failure() {
  if (error_) return;
  const std::shared_ptr<Group> group = group_.lock();
  error_ = group ? group->note_failure(std::current_exception())
                 : as_torch_error(std::current_exception());
}

void TensorWork::publish() {
  modes_ = std::make_unique<at::ThreadLocalState>();
  has_sequel_ = !stages_.empty() || operands_.must_write_back();
}

std::optional<TensorWork::Step> TensorWork::advance() {
  for (const Pointer& work : earlier_) {
    if (std::optional<Step> step = work->advance()) return step;
  }
  // These outlive the lock.
  std::optional<at::ThreadLocalStateGuard> modes;
  Operands spent;
  std::vector<Stage> spent_stages;

  std::unique_lock lock(advancing_);
  if (isCompleted()) return std::nullopt;
  if (modes_ && has_sequel_) modes.emplace(*modes_);
  if (std::optional<Step> step = run_stages()) return step;
  std::swap(spent, operands_);
  spent_stages.swap(stages_);

  finish(error_);
  lock.unlock();
  if (future_if_made()) {
    if (modes_ && !modes) modes.emplace(*modes_);
    complete_future();
  }
  return std::nullopt;
}

std::optional<TensorWork::Step> TensorWork::run_stages() {
  for (const Pointer& work : earlier_) fail(work->exception());
  for (;;) {
    try {
      while (steps_done_ < steps_.size()) {
        if (!steps_[steps_done_].is_done()) return steps_[steps_done_];
        steps_[steps_done_++].wait();
      }
      if (error_) return std::nullopt;
      if (stages_run_ == stages_.size()) {
        operands_.write_back();
        return std::nullopt;
      }
      const std::shared_ptr<Group> group = group_.lock();
      if (!group) throw Error("the process group was destroyed during a call");
      stages_[stages_run_++](*this, group->communicator);
    } catch (const std::exception&) {
      note_failure();
    }
  }
}

// The future records an event on the current streams, for its readers to wait for. The result is
// complete by now, so those should be streams with nothing else on them.
void TensorWork::complete_future() {
  if (is_future_complete_.exchange(true)) return;
  if (const std::exception_ptr error = exception()) return future_->setError(error);
  std::vector<c10::Stream> streams;
  for (const c10::Device& gpu : future_->devices()) streams.push_back(side_stream(gpu));
  for (std::size_t i = 0; i < queued_before_.size(); ++i) queued_before_[i].block(streams[i]);
  const c10::MultiStreamGuard current(streams);
  future_->markCompleted(outputs_);
}

c10::ivalue::Future* TensorWork::future_if_made() const {
  const std::lock_guard lock(mutex_);
  return future_.get();
}

c10::intrusive_ptr<c10::ivalue::Future> TensorWork::getFuture() {
  if (const std::lock_guard lock(mutex_); !future_) {
    future_ =
        c10::make_intrusive<c10::ivalue::Future>(c10::ListType::ofTensors(), gpus_of(outputs_));
  }
  if (isCompleted()) complete_future();
  return future_;
}

bool TensorWork::await(Deadline deadline) {
  if (isCompleted()) return true;
  birthplace_.require_here();
  const WithoutGil unlocked;
  ++waiters_;
  const auto end = c10::make_scope_exit([this] { --waiters_; });
  while (const std::optional<Step> step = advance()) {
    const auto has_ended = [&step](std::chrono::milliseconds time) {
      try {
        return step->wait_for(time);
      } catch (const Error&) {
        return true;  // advance() takes the error.
      }
    };
    auto giving_up = c10::make_scope_exit([this] { is_given_up_ = true; });
    if (!wait_interruptibly(has_ended, deadline)) return false;
    giving_up.release();
  }
  return true;
}

bool TensorWork::wait(std::chrono::milliseconds timeout) {
  if (!await(timeout > kNoTimeout ? Deadline::after(timeout) : Deadline::never())) {
    throw torch_error("timeout error",
                      c10::str(title_, " has not ended within the ", timeout.count(),
                               " ms given to wait(). It goes on."));
  }
  // Another thread may be just about to complete it.
  if (c10::ivalue::Future* future = future_if_made(); future && !future->completed()) {
    const WithoutGil unlocked;
    future->wait();
  }
  return c10d::Work::wait();
}

// The library cannot take back one call.
void TensorWork::abort() {
  const std::shared_ptr<Group> group = group_.lock();
  if (group && birthplace_.is_here() && !isCompleted())
    group->communicator.abort("one of its calls was aborted");
}

int TensorWork::sourceRank() const {
  if (opType_ != c10d::OpType::RECV && opType_ != c10d::OpType::RECVANYSOURCE)
    refuse_call("only a receive has a source rank");
  require_success();
  return steps_.front().sender();
}

Tensors TensorWork::result() {
  require_success();
  return outputs_;
}

void TensorWork::require_success() const {
  const std::lock_guard lock(mutex_);
  if (!completed_) refuse_call(title_, " has no result yet; wait for it first");
  if (exception_) std::rethrow_exception(exception_);
}

}  // namespace gloo_rocm::pytorch
