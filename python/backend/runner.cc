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
  if (!birthplace_.is_here()) return nullptr;
  const std::lock_guard lock(mutex_);
  return group_;
}

std::shared_ptr<Group> Runner::group() const {
  birthplace_.require_here();
  std::shared_ptr<Group> group = group_if_open();
  if (!group) refuse_call("the process group has been destroyed");
  return group;
}

c10d::ErrorType Runner::state() const {
  const std::shared_ptr<Group> group = group_if_open();
  return group ? group->state() : c10d::ErrorType::SUCCESS;
}

TensorWork::Pointer Runner::run(Kind kind, const Tensors& inputs, Tensors outputs, Manner manner,
                                c10::function_ref<void(Start&)> start) {
  const WithoutGil unlocked;
  std::shared_ptr<Group> group = this->group();
  const bool is_ordered = is_collective(kind.type);
  const bool blocks = !manner.is_async || (is_ordered && process_->is_exiting);
  const auto timeout =
      library_timeout(manner.timeout == c10d::kUnsetTimeout ? timeout_.load() : manner.timeout);
  const CallerTag tag = is_ordered ? AttachedCallback::tag_on(group->id) : CallerTag::program;
  if (tag != CallerTag::program) {
    // Other ranks may start the call, and would pair it with this rank's next.
    auto giving_up =
        c10::make_scope_exit([this] { abort("a callback could not start its collective"); });
    const std::uint64_t id = std::exchange(group, nullptr)->id;
    AttachedCallback::await_turn(id, timeout);
    giving_up.release();
    group = this->group();
  }
  std::atomic<std::uint64_t>& sequence = sequences_[static_cast<std::size_t>(tag)];
  const auto work = c10::make_intrusive<TensorWork>(group, kind, inputs, std::move(outputs), tag,
                                                    is_ordered ? ++sequence : sequence.load());
  Calls<gloo_rocm::Work> calls = group->communicator.async();
  Start at_hand{
      *work, work->operands(), calls, {.timeout = timeout, .tag = static_cast<std::uint64_t>(tag)}};
  if (blocks) at_hand.options.block_for = kSignalInterval;

  std::exception_ptr refusal;
  try {
    require_apart(work->outputs());
    start(at_hand);
  } catch (const Error&) {
    refusal = group->explain(std::current_exception());
  } catch (const std::exception&) {
    refusal = std::current_exception();
    if (is_ordered) group->communicator.skip_collective(at_hand.options.tag);
  }
  work->fail(refusal);
  watch(work);
  group.reset();  // A signal handler may close it during the wait.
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

// A callback does not wait for the program's calls, which other ranks may start only after it.
std::vector<TensorWork::Pointer> Runner::unordered_collectives(CallerTag tag) const {
  std::vector<TensorWork::Pointer> works = pending();
  std::erase_if(works, [tag](const TensorWork::Pointer& work) {
    const bool may_be_late = work->tag() == tag ? work->has_sequel() : tag == CallerTag::program;
    return !may_be_late || !is_collective(work->retrieveOpType());
  });
  return works;
}

void Runner::begin_batch() {
  birthplace_.require_here();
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

// A call that its caller has given up on might take the whole timeout, so it is not waited for. Nor
// is one whose wait lies beneath a signal handler, or is that of a daemon thread at the exit.
void Runner::settle(Occasion occasion) {
  std::vector<TensorWork::Pointer> works = pending();
  std::erase_if(works, [](const TensorWork::Pointer& work) {
    return is_receive(*work) || work->retrieveOpType() == c10d::OpType::COALESCED ||
           !work->advance();
  });
  if (works.empty()) return;
  const bool ends_waits = is_in_signal_handler() || process_->is_exiting;
  const auto is_abandoned = [ends_waits](const TensorWork::Pointer& work) {
    return work->is_given_up() || (ends_waits && work->is_awaited());
  };
  if (occasion == Occasion::failed_exit) {
    abort("its process is exiting on an exception");
  } else if (std::ranges::any_of(works, is_abandoned)) {
    abort("a call was given up");
  } else if (occasion == Occasion::exit) {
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
  settle(Occasion::closing);
  AttachedCallback::await_all(id, library_timeout(timeout_));
}

void Runner::close() {
  if (!group_if_open()) return;
  const WithoutGil unlocked;
  const std::vector<TensorWork::Pointer> works = pending();
  settle(Occasion::closing);
  std::shared_ptr<Group> group;
  {
    const std::lock_guard lock(mutex_);
    group.swap(group_);
  }
  // A thread that is starting a call has it for longer, and pending receives end only with it.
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
        runner->settle(has_failed || interruption ? Occasion::failed_exit : Occasion::exit);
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
