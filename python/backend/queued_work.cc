#include "python/backend/queued_work.h"

#include <c10/core/StreamGuard.h>
#include <c10/util/ScopeExit.h>

#include <algorithm>
#include <utility>

#include "python/backend/errors.h"
#include "python/backend/streams.h"

namespace gloo_rocm::pytorch {
namespace {

// BACKEND_DEFAULT, which later releases deprecate and call TIMING.
constexpr c10::EventFlag kTimedEvent{1};

// A complete future, whose readers will wait for what is on `stream` once `value` has returned.
c10::intrusive_ptr<c10::ivalue::Future> future_on(c10::Stream stream,
                                                  c10::function_ref<Tensors()> value) {
  auto future = c10::make_intrusive<c10::ivalue::Future>(c10::ListType::ofTensors(),
                                                         std::vector{stream.device()});
  const c10::StreamGuard current(stream);
  try {
    future->markCompleted(value());
  } catch (const c10::DistError&) {
    future->setError(std::current_exception());
  }
  return future;
}

// A copy-on-write tensor gets memory of its own, which must belong to the caller's stream.
void materialize(const Tensors& tensors) {
  for (const at::Tensor& tensor : tensors) {
    if (tensor.has_storage()) tensor.storage().mutable_data();
  }
}

}  // namespace

QueuedWork::QueuedWork(const std::shared_ptr<Group>& group, std::shared_ptr<CallQueue> queue,
                       OpKind kind, const std::optional<Envelope>& message, const Tensors& inputs,
                       Tensors outputs, const CallStart& start)
    : c10d::Work(group->communicator.rank(), kind.type,
                 group->is_gloo ? kind.title_as_gloo().c_str() : kind.title, inputs),
      group_(group),
      queue_(std::move(queue)),
      title_(kind.title),
      message_(message),
      outputs_(std::move(outputs)),
      start_(start),
      caller_(current_stream(queue_->stream().device())),
      record_(message ? nullptr : group->record(kind.type, start, inputs, outputs_)),
      is_timed_(group->is_timed) {}

QueuedWork::~QueuedWork() {
  try {
    if (generation_ == ForkLock::generation()) release(/*is_ordered=*/false);
  } catch (const c10::Error&) {
    // Some allocators refuse memory that is not theirs, and that they will thus not reuse.
  }
}

void QueuedWork::launch(const Tensors& inputs, bool is_async, c10::function_ref<void()> enqueue) {
  const c10::Stream stream = is_async ? queue_->stream() : caller_;
  const bool is_captured = is_capturing(caller_);
  c10::Event event(stream.device_type());
  if (stream != caller_) {
    materialize(inputs);
    materialize(outputs_);
    event.record(caller_);
    event.block(stream);
  } else if (const Completion::Pointer last = queue_->last();
             last && last->stream == queue_->stream()) {
    // The library orders the collectives, but not the copies to and from their staging tensors.
    last->block(stream);
  }
  const auto mark = [&] {
    if (is_timed_ && !is_captured)
      marks_.emplace_back(stream.device_type(), kTimedEvent).record(stream);
  };
  try {
    const c10::StreamGuard current(stream);
    mark();
    enqueue();
    mark();
  } catch (const std::exception&) {
    if (record_) record_->end(RecordedCall::Outcome::refused);
    // The first steps of a collective may have been queued, and a capture must end on one stream.
    if (!message_ || is_captured) Completion::of(stream)->block(caller_);
    throw;
  }
  event.record(stream);
  entry_ = queue_->add(
      std::make_shared<const Completion>(Completion{stream, std::move(event), is_captured}));
  if (record_) record_->end_at(entry_.completion);
  if (!message_ || !message_->is_receive) queue_->require(entry_);
  if (stream != caller_) {
    hold(inputs);
    hold(outputs_);
  }
  if (!message_) tell_autograd(outputs_);
  finish();  // Ends the profiler's range.
}

void QueuedWork::hold(const Tensors& tensors) {
  for (const at::Tensor& tensor : tensors) {
    if (tensor.numel() > 0) holds_.emplace_back(tensor);
  }
}

// The allocator reuses memory in the order of the caller's stream. Telling it of another stream
// delays that until the host has seen the call end, which costs memory when the host runs ahead.
// So it is told only if the caller's stream `is_ordered` after the call in no other way.
void QueuedWork::release(bool is_ordered) {
  std::list<StorageHold> holds;
  {
    const std::lock_guard lock(mutex_);
    holds.swap(holds_);
  }
  if (is_ordered) return;
  for (const StorageHold& each : holds) each.record_stream(queue_->stream());
}

void QueuedWork::synchronize() {
  require_same_process(generation_);
  const c10::Stream waiter = current_stream(caller_.device());
  entry_.completion->block(waiter);
  queue_->require(entry_);
  release(waiter == caller_);
  c10d::Work::synchronize();
  require_success();
}

bool QueuedWork::await(Deadline deadline) {
  require_same_process(generation_);
  if (entry_.completion->is_captured) return true;
  auto on_interruption = c10::make_scope_exit([this] { queue_->abandon(entry_); });
  if (!entry_.completion->await(deadline)) return false;
  on_interruption.release();
  return true;
}

bool QueuedWork::wait(std::chrono::milliseconds timeout) {
  if (timeout > kNoTimeout && !await(Deadline::after(timeout))) give_up_waiting(title_, timeout);
  synchronize();
  return true;
}

bool QueuedWork::isCompleted() {
  require_same_process(generation_);
  if (entry_.completion->is_captured)
    refuse_call(title_, " is part of a graph, so the host cannot tell when it ends");
  if (!entry_.completion->event.query()) return false;
  queue_->require(entry_);
  release(/*is_ordered=*/true);
  require_success();
  return true;
}

std::exception_ptr QueuedWork::exception() const {
  require_same_process(generation_);
  const std::shared_ptr<Group> group = group_.lock();
  return group ? group->report_failure() : queue_->outcome(entry_);
}

void QueuedWork::require_success() const {
  if (const std::exception_ptr error = exception()) std::rethrow_exception(error);
}

// The library cannot cancel a single call, so this aborts the whole group.
void QueuedWork::abort() {
  const std::shared_ptr<Group> group = group_.lock();
  if (!group || generation_ != ForkLock::generation()) return;
  if (entry_.completion->is_captured || !entry_.completion->event.query())
    group->abort("one of its calls was aborted");
}

int QueuedWork::sourceRank() const {
  if (!message_ || !message_->is_receive) refuse_call("only a receive has a source rank");
  return message_->peer;
}

float QueuedWork::getDuration() const {
  require_same_process(generation_);
  if (!is_timed_) refuse_untimed(title_);
  if (marks_.empty()) refuse_call(title_, " is part of a graph, so it has no duration");
  if (!marks_.back().query())
    refuse_call(title_, " has no duration yet; the GPU has not finished it");
  require_success();
  return static_cast<float>(marks_.front().elapsedTime(marks_.back()));
}

Tensors QueuedWork::result() {
  synchronize();
  return outputs_;
}

// Most calls are never asked for their future. If later calls have been queued by the time this
// call is asked, its readers must not wait for those, so the future takes a side stream.
c10::intrusive_ptr<c10::ivalue::Future> QueuedWork::getFuture() {
  require_same_process(generation_);
  if (const std::lock_guard lock(mutex_); future_) return future_;
  const Completion& completion = *entry_.completion;
  const c10::Stream stream =
      queue_->last() == entry_.completion ? completion.stream : side_stream(caller_.device());
  auto future = future_on(stream, [&] {
    completion.block(stream);
    queue_->require(entry_);
    require_success();
    return outputs_;
  });
  const std::lock_guard lock(mutex_);
  if (!future_) future_.swap(future);
  return future_;
}

QueuedBatch::QueuedBatch(std::vector<c10::intrusive_ptr<c10d::Work>> parts, c10::Device gpu)
    : c10d::Work(-1, c10d::OpType::COALESCED), parts_(std::move(parts)), gpu_(gpu) {}

bool QueuedBatch::wait(std::chrono::milliseconds timeout) {
  using namespace std::chrono_literals;
  const Deadline deadline = Deadline::after(timeout);
  for (const auto& part : parts_) {
    const auto rest = std::chrono::ceil<std::chrono::milliseconds>(deadline.remaining());
    part->wait(timeout > kNoTimeout ? std::max(rest, 1ms) : kNoTimeout);
  }
  c10d::Work::synchronize();
  return true;
}

bool QueuedBatch::isCompleted() {
  return std::ranges::all_of(parts_, [](const auto& part) { return part->isCompleted(); });
}

std::exception_ptr QueuedBatch::exception() const {
  for (const auto& part : parts_) {
    if (std::exception_ptr error = part->exception()) return error;
  }
  return nullptr;
}

void QueuedBatch::abort() {
  for (const auto& part : parts_) part->abort();
}

Tensors QueuedBatch::result() {
  Tensors outputs;
  for (const auto& part : parts_) std::ranges::move(part->result(), std::back_inserter(outputs));
  return outputs;
}

c10::intrusive_ptr<c10::ivalue::Future> QueuedBatch::getFuture() {
  return future_on(side_stream(gpu_), [this] {
    wait();
    return result();
  });
}

}  // namespace gloo_rocm::pytorch
