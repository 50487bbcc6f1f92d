#include "python/backend/runner.h"

#include <c10/util/ScopeExit.h>

#include <algorithm>
#include <thread>
#include <utility>

#include "python/backend/callback_threads.h"
#include "python/backend/errors.h"
#include "python/backend/interpreter.h"
#include "support/thread.h"

namespace gloo_rocm::pytorch {
namespace {

bool is_receive(const TensorWork& work) {
  return c10d::isP2POp(work.retrieveOpType()) && work.retrieveOpType() != c10d::OpType::SEND;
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

Runner::Runner(std::shared_ptr<Group> group, std::chrono::milliseconds timeout)
    : process_(per_process<Process>()), timeout_(timeout), group_(std::move(group)) {}

std::shared_ptr<Runner> Runner::make(std::shared_ptr<Group> group,
                                     std::chrono::milliseconds timeout) {
  const std::shared_ptr<Runner> runner(new Runner(std::move(group), timeout));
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
  return group ? group->state() : c10d::ErrorType::SUCCESS;
}

TensorWork::Pointer Runner::run(OpKind kind, const Tensors& inputs, Tensors outputs, CallMode mode,
                                c10::function_ref<void(CallContext&)> start) {
  const WithoutGil unlocked;
  std::shared_ptr<Group> group = this->group();
  const bool is_ordered = is_collective(kind.type);
  const bool blocks = !mode.is_async || (is_ordered && process_->is_exiting);
  const auto timeout =
      library_timeout(mode.timeout == c10d::kUnsetTimeout ? timeout_.load() : mode.timeout);
  const CallerTag tag = is_ordered ? AttachedCallback::tag_on(group->id) : CallerTag::program;
  if (tag != CallerTag::program) {
    // Other ranks may start the call, and would pair it with this rank's next.
    auto on_interruption =
        c10::make_scope_exit([this] { abort("a callback could not start its collective"); });
    const std::uint64_t id = std::exchange(group, nullptr)->id;
    AttachedCallback::await_turn(id, timeout);
    on_interruption.release();
    group = this->group();
  }
  std::atomic<std::uint64_t>& sequence = sequences_[static_cast<std::size_t>(tag)];
  const auto work = c10::make_intrusive<TensorWork>(group, kind, inputs, std::move(outputs), tag,
                                                    is_ordered ? ++sequence : sequence.load());
  Calls<gloo_rocm::Work> calls = group->communicator.async();
  CallContext context{
      *work, work->operands(), calls, {.timeout = timeout, .tag = static_cast<std::uint64_t>(tag)}};
  if (blocks) context.options.block_for = kSignalInterval;

  std::exception_ptr refusal;
  try {
    require_apart(work->outputs());
    start(context);
  } catch (const Error&) {
    refusal = group->explain(std::current_exception());
  } catch (const std::exception&) {
    refusal = std::current_exception();
    if (is_ordered) group->communicator.skip_collective(context.options.tag);
  }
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
    if (batch_ && work->retrieveOpType() != c10d::OpType::COALESCED) batch_->push_back(work);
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

std::vector<TensorWork::Pointer> Runner::end_batch() {
  const std::lock_guard lock(mutex_);
  if (!batch_) refuse_call("coalescing has not been started");
  return *std::exchange(batch_, std::nullopt);
}

void Runner::abort(std::string_view reason) {
  if (const std::shared_ptr<Group> group = group_if_open()) group->communicator.abort(reason);
}

// Waits for the pending calls, but aborts the group if a call is abandoned, since that call might
// take the whole timeout. A call is abandoned if a wait for it has timed out or been interrupted,
// is suspended beneath a signal handler, or belongs to a daemon thread at the exit.
void Runner::drain(DrainReason reason) {
  std::vector<TensorWork::Pointer> works = pending();
  std::erase_if(works, [](const TensorWork::Pointer& work) {
    return is_receive(*work) || work->retrieveOpType() == c10d::OpType::COALESCED ||
           !work->advance();
  });
  if (works.empty()) return;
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
  auto interruption = c10::make_scope_exit([this] { abort("it was interrupted while leaving"); });
  for (const TensorWork::Pointer& work : works) work->await(Deadline::never());
  interruption.release();
}

void Runner::await_callbacks() {
  std::shared_ptr<Group> group = group_if_open();
  if (!group || is_in_signal_handler()) return;
  const std::uint64_t id = std::exchange(group, nullptr)->id;
  const WithoutGil unlocked;
  drain(DrainReason::closing);
  AttachedCallback::await_all(id, library_timeout(timeout_));
}

void Runner::close() {
  if (!group_if_open()) return;
  const WithoutGil unlocked;
  const std::vector<TensorWork::Pointer> works = pending();
  drain(DrainReason::closing);
  std::shared_ptr<Group> group;
  {
    const std::lock_guard lock(mutex_);
    group.swap(group_);
  }
  // A thread that is starting a call still holds the group. Pending receives are cancelled only
  // when the group is destroyed.
  const std::weak_ptr<Group> last_use = std::exchange(group, nullptr);
  while (!last_use.expired() && !pending().empty()) std::this_thread::yield();
  for (const TensorWork::Pointer& work : pending()) advance(work.get());
  for (const TensorWork::Pointer& work : works) work->await_future();
}

void Runner::prepare_for_exit(bool has_failed) {
  const std::shared_ptr<Process> process = per_process<Process>();
  std::unique_lock lock(process->mutex);
  const std::vector<std::weak_ptr<Runner>> runners = process->runners;
  lock.unlock();

  std::exception_ptr interruption;
  for (const std::weak_ptr<Runner>& each : runners) {
    try {
      if (const auto runner = each.lock())
        runner->drain(has_failed || interruption ? DrainReason::failed_exit : DrainReason::exit);
    } catch (const std::exception&) {
      interruption = std::current_exception();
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
