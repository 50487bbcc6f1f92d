#include "python/backend/runner.h"

#include <c10/util/ScopeExit.h>

#include <algorithm>
#include <thread>
#include <utility>

#include "python/backend/callback_threads.h"
#include "python/backend/errors.h"
#include "python/backend/interpreter.h"
#include "python/backend/streams.h"
#include "support/thread.h"

namespace gloo_rocm::pytorch {
namespace {

// A program that leaves on an exception waits this long for its sends.
constexpr std::chrono::milliseconds kPatienceAfterError{250};

bool is_send(const TensorWork::Pointer& work) {
  return work->retrieveOpType() == c10d::OpType::SEND;
}

// Returns the error that `start` throws. The library counts a collective that it refuses itself.
std::exception_ptr refusal_of(Group& group, OpKind kind, CallerTag tag,
                              c10::function_ref<void()> start) {
  try {
    start();
    return nullptr;
  } catch (const InvalidArgument&) {
    return group.explain(std::current_exception());
  } catch (const Error&) {
    group.report_failure();
    return group.explain(std::current_exception());
  } catch (const std::exception&) {
    if (is_collective(kind.type))
      group.communicator.skip_collective(static_cast<std::uint64_t>(tag));
    return std::current_exception();
  }
}

}  // namespace

// A callback may free tensors or run Python code, which other threads must not do once the
// interpreter shuts down.
struct Runner::Process {
  std::mutex mutex;
  std::vector<std::weak_ptr<Runner>> runners;
  std::atomic<bool> is_exiting = false;
  const std::shared_ptr<CallbackThreads> callback_threads = per_process<CallbackThreads>();
};

Runner::Runner(std::shared_ptr<Group> group, std::chrono::milliseconds timeout, bool blocking_wait)
    : process_(per_process<Process>()),
      group_id_(group->id),
      blocking_wait_(blocking_wait),
      timeout_(timeout),
      group_(std::move(group)) {}

std::shared_ptr<Runner> Runner::make(std::shared_ptr<Group> group,
                                     std::chrono::milliseconds timeout, bool blocking_wait) {
  const std::shared_ptr<Runner> runner(new Runner(std::move(group), timeout, blocking_wait));
  const std::lock_guard lock(runner->process_->mutex);
  std::erase_if(runner->process_->runners, [](const auto& other) { return other.expired(); });
  runner->process_->runners.push_back(runner);
  return runner;
}

std::shared_ptr<Group> Runner::group_if_open() const {
  if (generation_ != ForkLock::generation()) return nullptr;
  const std::lock_guard lock(mutex_);
  return group_;
}

std::shared_ptr<Group> Runner::group() const {
  require_same_process(generation_);
  std::shared_ptr<Group> group = group_if_open();
  if (!group) refuse_call("the process group has been destroyed");
  return group;
}

c10d::ErrorType Runner::state() const {
  const std::shared_ptr<Group> group = group_if_open();
  if (!group) return c10d::ErrorType::SUCCESS;
  group->report_failure();
  return group->state();
}

std::chrono::milliseconds Runner::timeout_of(const CallMode& mode) const {
  return mode.timeout == c10d::kUnsetTimeout ? timeout_.load() : mode.timeout;
}

// All ranks must decide alike for a collective, so nothing here depends on timing or on a tensor's
// size or strides. A queued collective cannot have the tag that a callback's collective needs.
bool Runner::can_enqueue(const Tensors& inputs, const Tensors& outputs, const CallMode& mode) {
  if (blocking_wait_ || !mode.may_be_queued || (inputs.empty() && outputs.empty())) return false;
  const c10::Device gpu = (inputs.empty() ? outputs : inputs).front().device();
  const auto is_there = [gpu](const at::Tensor& tensor) { return tensor.device() == gpu; };
  if (!gpu.is_cuda() || !std::ranges::all_of(inputs, is_there) ||
      !std::ranges::all_of(outputs, is_there))
    return false;
  require_same_process(generation_);
  return (mode.message || AttachedCallback::tag_on(group_id_) == CallerTag::program) &&
         queues_.claim(gpu);
}

c10::intrusive_ptr<c10d::Work> Runner::enqueue(OpKind kind, const Tensors& inputs, Tensors outputs,
                                               const CallMode& mode,
                                               c10::function_ref<void(QueuedContext&)> start) {
  const WithoutGil unlocked;
  std::shared_ptr<Group> group = this->group();
  std::atomic<std::uint64_t>& sequence = sequences_.front();
  const CallStart begun{CallerTag::program, mode.message ? sequence.load() : ++sequence,
                        timeout_of(mode)};
  const auto work =
      c10::make_intrusive<QueuedWork>(group, queues_.queue_for(mode.message), kind, mode.message,
                                      inputs, std::move(outputs), begun);
  const auto enqueue_steps = [&] {
    // The library orders a queued call after none of the calls that the host drives.
    Operands operands({call_of(kind.type), kNoGroup});
    Calls<Enqueued> calls = group->communicator.enqueue();
    QueuedContext context{operands, calls, {.timeout = library_timeout(begun.timeout)}};
    require_apart(work->outputs());
    start(context);
    operands.enqueue_write_back();
  };
  const std::exception_ptr refusal = refusal_of(*group, kind, CallerTag::program, [&] {
    work->launch(inputs, mode.is_async, enqueue_steps);
  });
  if (refusal) std::rethrow_exception(refusal);
  group.reset();
  if (const std::lock_guard lock(mutex_); batch_) batch_->queued.emplace_back(work);
  if (!mode.message && process_->is_exiting) work->await(Deadline::never());
  return work;
}

// The library would refuse too, but only after the copies that come before its call.
void Runner::require_uncaptured(const Tensors& tensors) const {
  for (const at::Tensor& tensor : tensors) {
    if (!tensor.is_cuda()) continue;
    refuse_capture(tensor.device(),
                   blocking_wait_ ? "a call of a group with blocking_wait" : "this kind of call");
  }
}

// A queued message without a tag matches only another queued message.
void Runner::prepare_message(const Envelope& message, const Tensors& tensors) const {
  if (message.tag != 0) return queues_.await_earlier(message);
  if (blocking_wait_ || std::ranges::none_of(tensors, &at::Tensor::is_cuda)) return;
  refuse_call(message.peer == kAnyRank ? "a receive from any rank into a GPU tensor"
                                       : "a message on a second GPU of one group",
              " cannot be queued; give both ends a tag other than 0, or use blocking_wait");
}

TensorWork::Pointer Runner::run(OpKind kind, const Tensors& inputs, Tensors outputs,
                                const CallMode& mode, c10::function_ref<void(CallContext&)> start) {
  const WithoutGil unlocked;
  std::shared_ptr<Group> group = this->group();
  const bool is_ordered = is_collective(kind.type);
  const bool blocks = !mode.is_async || (is_ordered && process_->is_exiting);
  const auto timeout = library_timeout(timeout_of(mode));
  const CallerTag tag = is_ordered ? AttachedCallback::tag_on(group_id_) : CallerTag::program;
  if (tag != CallerTag::program) {
    // Other ranks may start the call, and would pair it with this rank's next.
    auto on_interruption =
        c10::make_scope_exit([this] { abort("a callback could not start its collective"); });
    group.reset();
    AttachedCallback::await_turn(group_id_, timeout);
    on_interruption.release();
    group = this->group();
  }
  std::atomic<std::uint64_t>& sequence = sequences_[static_cast<std::size_t>(tag)];
  const CallStart begun{tag, is_ordered ? ++sequence : sequence.load(), timeout_of(mode)};
  const auto work = c10::make_intrusive<TensorWork>(group, kind, inputs, std::move(outputs), begun);
  Calls<gloo_rocm::Work> calls = group->communicator.async();
  CallContext context{
      *work, work->operands(), calls, {.timeout = timeout, .tag = static_cast<std::uint64_t>(tag)}};
  context.options.is_timed_from_wait = mode.message.has_value();
  context.options.accepts_shorter = group->is_gloo && mode.message && mode.message->is_receive;
  if (blocks) context.options.block_for = kSignalInterval;

  const std::exception_ptr refusal = refusal_of(*group, kind, tag, [&] {
    require_uncaptured(inputs);
    require_uncaptured(work->outputs());
    require_apart(work->outputs());
    if (mode.message) prepare_message(*mode.message, work->outputs());
    start(context);
  });
  work->fail(refusal);
  watch(work);
  group.reset();  // A signal handler may close the group during the wait.
  if (refusal) std::rethrow_exception(refusal);
  if (blocks) work->wait();
  return work;
}

void Runner::watch(const TensorWork::Pointer& work) {
  const bool is_pending = work->advance().has_value();
  if (is_pending) work->publish();
  {
    const std::lock_guard lock(mutex_);
    if (batch_ && work->retrieveOpType() != c10d::OpType::COALESCED) batch_->driven.push_back(work);
    if (is_pending) pending_.emplace(work.get(), work);
  }
  if (is_pending) advance(work.get());
}

// The callback owns neither the runner nor the call, so after the exit it frees no tensor.
void Runner::advance(TensorWork* key) {
  std::unique_lock lock(mutex_);
  const auto entry = pending_.find(key);
  if (entry == pending_.end()) return;
  const TensorWork::Pointer work = entry->second;
  lock.unlock();

  const std::optional<TensorWork::Step> step = work->advance();
  if (!step) {
    lock.lock();
    pending_.erase(key);
    return lock.unlock();
  }
  step->on_done([self = weak_from_this(), process = process_, key](const std::exception_ptr&) {
    process->callback_threads->run_unless_closed([&] {
      if (const std::shared_ptr<Runner> runner = self.lock()) runner->advance(key);
    });
  });
}

std::vector<TensorWork::Pointer> Runner::pending() const {
  std::vector<TensorWork::Pointer> works;
  const std::lock_guard lock(mutex_);
  works.reserve(pending_.size());
  for (const auto& [key, work] : pending_) works.push_back(work);
  return works;
}

// A callback does not wait for the program's calls, which other ranks may start only after
// their own callback.
std::vector<TensorWork::Pointer> Runner::unordered_collectives(CallerTag tag) const {
  std::vector<TensorWork::Pointer> works = pending();
  std::erase_if(works, [tag](const TensorWork::Pointer& work) {
    const bool may_be_late =
        work->tag() == tag ? work->has_continuation() : tag == CallerTag::program;
    return !may_be_late || !is_collective(work->retrieveOpType());
  });
  return works;
}

void Runner::begin_batch() {
  require_same_process(generation_);
  const std::lock_guard lock(mutex_);
  if (!batch_) batch_.emplace();
}

c10::intrusive_ptr<c10d::Work> Runner::end_batch() {
  require_same_process(generation_);
  std::unique_lock lock(mutex_);
  std::optional<Batch> batch = std::exchange(batch_, std::nullopt);
  lock.unlock();
  if (!batch) refuse_call("coalescing has not been started");
  TensorWork::Pointer driven =
      run({c10d::OpType::COALESCED, "gloo_rocm:coalesced"}, {}, {}, {},
          [&](CallContext& call) { call.work.follow(std::move(batch->driven)); });
  const std::optional<c10::Device> gpu = queues_.gpu();
  if (batch->queued.empty() || !gpu) return driven;
  batch->queued.emplace_back(std::move(driven));
  return c10::make_intrusive<QueuedBatch>(std::move(batch->queued), *gpu);
}

void Runner::abort(std::string_view reason) {
  is_aborted_ = true;
  if (const std::shared_ptr<Group> group = group_if_open()) group->abort(reason);
}

// A send ends only once its receiver is ready, which may be waiting for a call that this rank will
// never make. So until the result is destroyed, the other ranks are told that none will follow.
auto Runner::announce_leaving(std::vector<std::shared_ptr<Runner>> runners) {
  const auto set_leaving = [runners = std::move(runners)](bool is_leaving) {
    for (const std::shared_ptr<Runner>& runner : runners) {
      if (const std::shared_ptr<Group> group = runner->group_if_open())
        group->communicator.set_leaving(is_leaving);
    }
  };
  set_leaving(true);
  return c10::make_scope_exit([set_leaving] { set_leaving(false); });
}

bool Runner::is_sending() const {
  return group_if_open() && std::ranges::any_of(pending(), is_send);
}

void Runner::give_up_sends() {
  if (!group_if_open()) return;
  const WithoutGil unlocked;
  const Deadline deadline = Deadline::after(kPatienceAfterError);
  for (const TensorWork::Pointer& work : pending()) {
    if (is_send(work) && !work->await(deadline)) return abort("it is leaving on an exception");
  }
}

// Waits for the pending calls, or without `awaits_sends` only for the collectives that the host
// drives. But it aborts the group if a call is abandoned, since that call might
// take the whole timeout. A call is abandoned if a wait for it has timed out or been interrupted,
// is suspended beneath a signal handler, or belongs to a daemon thread at the exit.
void Runner::drain(DrainReason reason, bool awaits_sends) {
  std::vector<TensorWork::Pointer> works = pending();
  std::erase_if(works, [](const TensorWork::Pointer& work) {
    return (!is_collective(work->retrieveOpType()) && !is_send(work)) || !work->advance();
  });
  if (works.empty()) return awaits_sends ? drain_queues(reason) : void();
  const bool ends_waits = is_in_signal_handler() || process_->is_exiting;
  const auto must_abort = [ends_waits](const TensorWork::Pointer& work) {
    return work->is_abandoned() || (ends_waits && work->is_awaited());
  };
  if (reason == DrainReason::failed_exit) {
    abort("its process is exiting on an exception");
  } else if (std::ranges::any_of(works, must_abort)) {
    abort("a call was given up");
  } else if (reason == DrainReason::exit) {
    std::erase_if(works, [](const TensorWork::Pointer& work) { return work->is_awaited(); });
  }
  if (!awaits_sends) std::erase_if(works, is_send);
  auto interruption = c10::make_scope_exit([this] { abort("it was interrupted while leaving"); });
  for (const TensorWork::Pointer& work : works) work->await(Deadline::never());
  interruption.release();
  if (awaits_sends) drain_queues(reason);
}

// The library would wait for queued calls too, but could not be interrupted, and would cancel a
// receive that the program has waited for if the stream has yet to reach that receive.
void Runner::drain_queues(DrainReason reason) {
  if (is_aborted_ || !group_if_open()) return;
  auto interruption = c10::make_scope_exit([this] { abort("it was interrupted while leaving"); });
  const std::vector<Completion::Pointer> ends = queues_.unfinished();
  if (!ends.empty() && reason == DrainReason::failed_exit) {
    abort("its process is exiting on an exception");
  } else if (queues_.has_abandoned_call() || (!ends.empty() && is_in_signal_handler())) {
    abort("a call was given up");
  } else {
    for (const Completion::Pointer& end : ends) end->await();
  }
  interruption.release();
}

// The program may have used a queued call's output without ever being told of a failure.
std::exception_ptr Runner::take_unknown_failure() {
  const std::shared_ptr<Group> group = group_if_open();
  if (!group || !queues_.gpu() || group->is_failure_known()) return nullptr;
  return group->report_failure();
}

void Runner::await_callbacks() {
  if (!group_if_open() || is_in_signal_handler()) return;
  const WithoutGil unlocked;
  drain(DrainReason::closing, /*awaits_sends=*/false);
  AttachedCallback::await_all(group_id_, library_timeout(timeout_));
}

std::exception_ptr Runner::flush() {
  if (!group_if_open()) return nullptr;
  const WithoutGil unlocked;
  {
    std::vector<std::shared_ptr<Runner>> senders;
    if (is_sending() || queues_.gpu()) senders.push_back(shared_from_this());
    const auto leaving = announce_leaving(std::move(senders));
    drain(DrainReason::closing, /*awaits_sends=*/true);
  }
  return take_unknown_failure();
}

std::exception_ptr Runner::close() {
  if (!group_if_open()) return nullptr;
  const WithoutGil unlocked;
  const std::vector<TensorWork::Pointer> works = pending();
  std::exception_ptr failure = flush();
  std::shared_ptr<Group> group;
  {
    const std::lock_guard lock(mutex_);
    group.swap(group_);
  }
  if (group) queues_.close(group->failure());
  // A thread that is starting a call still holds the group. Pending receives are cancelled only
  // when the group is destroyed.
  const std::weak_ptr<Group> last_use = std::exchange(group, nullptr);
  while (!last_use.expired() && !pending().empty()) std::this_thread::yield();
  for (const TensorWork::Pointer& work : pending()) advance(work.get());
  for (const TensorWork::Pointer& work : works) work->await_future();
  return failure;
}

void Runner::prepare_for_exit(bool has_failed) {
  const std::shared_ptr<Process> process = per_process<Process>();
  std::unique_lock lock(process->mutex);
  std::vector<std::shared_ptr<Runner>> runners;
  for (const std::weak_ptr<Runner>& each : process->runners) {
    if (std::shared_ptr<Runner> runner = each.lock()) runners.push_back(std::move(runner));
  }
  lock.unlock();

  std::exception_ptr interruption;
  const auto drain_all = [&](bool awaits_sends) {
    for (const std::shared_ptr<Runner>& runner : runners) {
      try {
        runner->drain(has_failed || interruption ? DrainReason::failed_exit : DrainReason::exit,
                      awaits_sends);
      } catch (const std::exception&) {
        interruption = std::current_exception();
      }
    }
  };
  drain_all(/*awaits_sends=*/false);
  {
    // The receiver of one group's send may be waiting in another group.
    const bool is_sending = std::ranges::any_of(runners, &Runner::is_sending);
    const auto leaving = announce_leaving(is_sending ? runners : decltype(runners)());
    drain_all(/*awaits_sends=*/true);
  }
  for (const std::shared_ptr<Runner>& runner : std::exchange(runners, {})) {
    if (const std::exception_ptr failure = runner->take_unknown_failure()) {
      print_error(failure);
      fail_at_exit();
    }
  }
  process->is_exiting = true;
  note_exiting_thread();
  wait_interruptibly([&process](std::chrono::milliseconds time) {
    return process->callback_threads->close_within(time);
  });
  if (interruption) std::rethrow_exception(interruption);
}

}  // namespace gloo_rocm::pytorch
