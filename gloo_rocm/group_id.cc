#include "gloo_rocm/group_id.h"

#include <condition_variable>
#include <mutex>
#include <thread>
#include <utility>

#include "gloo_rocm/communicator_impl.h"
#include "gloo_rocm/sized_options.h"
#include "rendezvous/group_id_rendezvous.h"
#include "support/thread.h"

namespace gloo_rocm {

GroupId GroupId::create(const Options& given) {
  Options options = load_options(given);
  options.rank = 0;  // Where a process listens does not depend on the launcher.
  options.size = 1;
  options.global_ranks = {};
  const ListenConfig config = resolve_settings(options).listen;
  try {
    return GroupId(serve_group_id(config).encode());
  } catch (const std::exception&) {
    std::rethrow_exception(as_public(std::current_exception(), "cannot create a group ID"));
  }
}

void GroupId::discard() const try {
  stop_serving_group_id(GroupAddress::decode(bytes_));
} catch (const InvalidArgument&) {
  // No process has created a damaged ID.
}

struct PendingCommunicator::State {
  void start(const GroupId& id, const Options& options) {
    std::exception_ptr failure;
    try {
      auto made = detail::CommunicatorImpl::make_world(
          start_job(options, GroupIdStart{&id, &is_cancelled}));
      std::unique_lock lock(mutex);
      world = std::move(made);
      if (is_cancelled) abort_world();
      lock.unlock();
      world->finish_start();
      // Rank 0 has closed the ID by now, which it need not have when this rank's bootstrap ended.
      forget_closed_group_ids();
    } catch (const std::exception&) {
      failure = std::current_exception();
    }
    end(failure);
  }

  // A cancel() that has come too late for the first barrier has still aborted the communicator.
  void end(const std::exception_ptr& failure) {
    const std::lock_guard lock(mutex);
    error =
        !failure && is_cancelled ? std::make_exception_ptr(AbortError(kStartIsCancelled)) : failure;
    is_done = true;
    has_ended.notify_all();
  }

  void cancel(const std::unique_lock<std::mutex>& /*held*/) {
    is_cancelled = true;
    if (!is_done && world) abort_world();
  }

  void abort_world() const { world->connections().abort(kStartIsCancelled); }

  bool is_inherited() const { return generation != ForkLock::generation(); }

  std::unique_lock<std::mutex> lock_own() {
    if (is_inherited())
      throw InvalidArgument("a forked child cannot use its parent's start; make a new one");
    return std::unique_lock(mutex);
  }

  const unsigned generation = ForkLock::generation();
  std::mutex mutex;
  std::condition_variable has_ended;
  std::atomic<bool> is_cancelled = false;
  bool is_done = false;
  std::exception_ptr error;
  std::unique_ptr<detail::CommunicatorImpl> world;  // Set once the bootstrap has ended.
  std::thread thread;
};

PendingCommunicator::PendingCommunicator(const GroupId& id, const Options& options)
    : state_(std::make_unique<State>()) {
  try {
    state_->thread = start_thread(
        "gloo_rocm start",
        [state = state_.get(), id, loaded = load_options(options)] { state->start(id, loaded); });
  } catch (const Error&) {
    state_->end(std::current_exception());
  }
}

// A forked child has no thread to wait for.
PendingCommunicator::~PendingCommunicator() {
  if (state_->is_inherited()) {
    std::ignore = state_.release();
    return;
  }
  state_->cancel(std::unique_lock(state_->mutex));
  if (state_->thread.joinable()) state_->thread.join();
}

bool PendingCommunicator::wait_for(std::chrono::milliseconds timeout) const {
  const Deadline deadline = Deadline::after(timeout);
  std::unique_lock lock = state_->lock_own();
  while (!state_->is_done && !deadline.has_passed())
    state_->has_ended.wait_for(lock, deadline.longest_sleep());
  return state_->is_done;
}

Communicator PendingCommunicator::take() {
  std::unique_lock lock = state_->lock_own();
  state_->has_ended.wait(lock, [this] { return state_->is_done; });
  if (state_->error) std::rethrow_exception(state_->error);
  if (!state_->world) throw InvalidArgument("take: the communicator has been taken already");
  return detail::Access::own(std::move(state_->world));
}

void PendingCommunicator::cancel() {
  state_->cancel(state_->lock_own());
}

}  // namespace gloo_rocm
