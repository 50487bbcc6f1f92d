#include "python/backend/tensor_work.h"

#include <c10/core/StreamGuard.h>
#include <c10/util/ScopeExit.h>

#include <algorithm>
#include <utility>

#include "python/backend/callback_threads.h"
#include "python/backend/errors.h"
#include "python/backend/interpreter.h"
#include "python/backend/streams.h"
#include "support/thread.h"

namespace gloo_rocm::pytorch {
namespace {

// Stock Gloo lets autograd know where it copies a result to its output, which on a GPU is always.
// Programs count on autograd not being told elsewhere, as when they reduce a saved activation in
// place.
bool tells_autograd(c10d::OpType type, const Tensors& outputs) {
  if (is_collective(type) && !outputs.empty() && !outputs.front().is_cpu()) return true;
  using enum c10d::OpType;
  switch (type) {
    case BROADCAST: return outputs.size() > 1;
    case ALLREDUCE:
    case REDUCE:
    case SCATTER:
    case ALLTOALL_BASE: return false;
    default: return is_collective(type);
  }
}

}  // namespace

TensorWork::TensorWork(const std::shared_ptr<Group>& group, OpKind kind, const Tensors& inputs,
                       Tensors outputs, const CallStart& start)
    : c10d::Work(group->communicator.rank(), kind.type,
                 group->is_gloo ? kind.title_as_gloo().c_str() : kind.title, inputs),
      group_(group),
      title_(kind.title),
      outputs_(std::move(outputs)),
      start_(start),
      origin_(is_collective(kind.type) ? group->id : kMessageOrigin),
      record_(is_collective(kind.type) ? group->record(kind.type, start, inputs, outputs_)
                                       : nullptr),
      started_(group->is_timed ? std::optional(RealClock::now()) : std::nullopt),
      operands_({call_of(kind.type), group->id, start.tag}) {
  // The library waits for no stream if there is no data. But callbacks still expect to come after
  // the stream's work: PowerSGD attaches its first callback to the allreduce of an empty tensor.
  if (std::ranges::any_of(outputs_, [](const at::Tensor& each) { return each.numel() > 0; }))
    return;
  for (const c10::Device& gpu : gpus())
    queued_before_.emplace_back(gpu.type()).record(current_stream(gpu));
}

std::vector<c10::Device> TensorWork::gpus() const {
  std::vector<c10::Device> gpus;
  for (const at::Tensor& tensor : outputs_) {
    if (!tensor.is_cpu() && std::ranges::count(gpus, tensor.device()) == 0)
      gpus.push_back(tensor.device());
  }
  return gpus;
}

// The outputs change at any time between the start and the end, so this runs at both times.
void TensorWork::note_overwriting() const {
  if (is_average_ || tells_autograd(opType_, outputs_)) tell_autograd(outputs_);
}

void TensorWork::fail(const std::exception_ptr& error) {
  if (!error_) error_ = error;
}

void TensorWork::note_failure(const std::exception& error) {
  if (error_) return;
  const std::shared_ptr<Group> group = group_.lock();
  error_ =
      group ? group->explain(std::current_exception()) : as_torch_error(std::current_exception());
  has_timed_out_ = dynamic_cast<const TimeoutError*>(&error) != nullptr;
  const bool is_of_peer = has_timed_out_ || dynamic_cast<const PeerError*>(&error) != nullptr;
  if (group && is_of_peer && is_collective(opType_)) group->abort_for_message(error);
}

void TensorWork::note_report() const {
  if (!exception() || generation_ != ForkLock::generation()) return;
  if (const std::shared_ptr<Group> group = group_.lock()) group->report_failure();
}

void TensorWork::publish() {
  note_overwriting();
  modes_ = std::make_unique<at::ThreadLocalState>();
  has_continuation_ = !stages_.empty() || operands_.has_staged_outputs();
  operands_.publish(Pointer::reclaim_copy(this));
}

std::optional<TensorWork::Step> TensorWork::advance() {
  for (const Pointer& work : earlier_) {
    if (std::optional<Step> step = work->advance()) return step;
  }
  // These are destroyed after the lock is released.
  std::optional<at::ThreadLocalStateGuard> modes;
  Operands released;
  std::vector<Stage> released_stages;

  std::unique_lock lock(advancing_);
  if (isCompleted()) return std::nullopt;
  if (modes_ && has_continuation_) modes.emplace(*modes_);
  if (std::optional<Step> step = run_stages()) return step;
  operands_.release();
  note_overwriting();
  std::swap(released, operands_);
  released_stages.swap(stages_);

  if (started_)
    milliseconds_ = std::chrono::duration<float, std::milli>(RealClock::now() - *started_).count();
  using enum RecordedCall::Outcome;
  if (record_) record_->end(!error_ ? succeeded : steps_.empty() ? refused : failed, milliseconds_);
  finish(error_);
  lock.unlock();
  if (future_if_made() && !is_future_claimed_.exchange(true)) {
    if (modes_ && !modes) modes.emplace(*modes_);
    per_process<CallbackThreads>()->post(
        [self = Pointer::reclaim_copy(this)] { self->complete_future(); });
  }
  if (has_outcome_) complete_outcome();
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
    } catch (const std::exception& error) {
      note_failure(error);
    }
  }
}

// The future records an event on the current streams, for its readers to wait for. The result is
// complete by now, so the current streams should be idle ones.
void TensorWork::complete_future() {
  note_report();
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

// A message's timeout runs from the first wait, and nothing shows when a future is waited for.
void TensorWork::start_timeouts() {
  if (is_collective(opType_) || isCompleted() || generation_ != ForkLock::generation()) return;
  for (const Pointer& work : earlier_) work->start_timeouts();
  try {
    for (const Step& step : steps_) step.wait_for({});
  } catch (const Error&) {
    return;  // advance() takes the error.
  }
}

c10::intrusive_ptr<c10::ivalue::Future> TensorWork::getFuture() {
  start_timeouts();
  if (const std::lock_guard lock(mutex_); !future_) {
    future_ = c10::make_intrusive<c10::ivalue::Future>(c10::ListType::ofTensors(), gpus());
  }
  if (isCompleted() && !is_future_claimed_.exchange(true)) complete_future();
  return future_;
}

void TensorWork::complete_outcome() {
  if (is_outcome_claimed_.exchange(true)) return;
  using enum c10d::WorkResult;
  const c10d::WorkResult outcome = !error_ ? SUCCESS : has_timed_out_ ? TIMEOUT : COMM_ERROR;
  outcome_->markCompleted(static_cast<std::int64_t>(outcome));
}

c10::intrusive_ptr<c10::ivalue::Future> TensorWork::getFutureResult() {
  if (const std::lock_guard lock(mutex_); !outcome_) {
    outcome_ = c10::make_intrusive<c10::ivalue::Future>(c10::IntType::get());
    has_outcome_ = true;
  }
  if (isCompleted()) complete_outcome();
  return outcome_;
}

float TensorWork::getDuration() const {
  if (!started_) refuse_untimed(title_);
  require_success();
  return milliseconds_.value_or(0);
}

bool TensorWork::await(Deadline deadline) {
  if (isCompleted()) return true;
  require_same_process(generation_);
  const WithoutGil unlocked;
  for (const Pointer& work : earlier_) work->start_timeouts();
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
    auto on_interruption = c10::make_scope_exit([this] { is_abandoned_ = true; });
    if (!wait_interruptibly(has_ended, deadline)) return false;
    on_interruption.release();
  }
  return true;
}

// As in stock Gloo, a longer timeout of a wait replaces a message's own. Returns whether it has.
bool TensorWork::extend_timeouts(std::chrono::milliseconds timeout) {
  if (is_collective(opType_) || isCompleted() || generation_ != ForkLock::generation())
    return false;
  for (const Pointer& work : earlier_) work->extend_timeouts(timeout);
  if (steps_.empty() || start_.timeout == kNoTimeout || timeout <= start_.timeout) return false;
  const WithoutGil unlocked;
  return steps_.front().set_timeout(timeout);
}

// A message that times out by itself tells more than a wait that gives up.
bool TensorWork::wait(std::chrono::milliseconds timeout) {
  const bool has_limit = timeout > kNoTimeout && !extend_timeouts(timeout);
  if (!await(has_limit ? Deadline::after(timeout) : Deadline::never()))
    give_up_waiting(title_, timeout);
  await_future();
  note_report();
  return c10d::Work::wait();
}

void TensorWork::await_future() {
  for (c10::ivalue::Future* future : {future_if_made(), has_outcome_ ? outcome_.get() : nullptr}) {
    if (future == nullptr || !isCompleted() || future->completed()) continue;
    const WithoutGil unlocked;
    future->wait();
  }
}

// The library cannot cancel a single call, so this aborts the whole group.
void TensorWork::abort() {
  const std::shared_ptr<Group> group = group_.lock();
  if (group && generation_ == ForkLock::generation() && !isCompleted())
    group->abort("one of its calls was aborted");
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
