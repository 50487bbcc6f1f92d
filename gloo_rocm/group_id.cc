#include "gloo_rocm/group_id.h"

#include <condition_variable>
#include <mutex>
#include <thread>
#include <utility>

#include "gloo_rocm/communicator_impl.h"
#include "gloo_rocm/sized_options.h"
#include "rendezvous/group_id_server.h"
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

void GroupId::discard() const {
  stop_serving_group_id(GroupAddress::decode(bytes_));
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
    } catch (const std::exception&) {
      failure = std::current_exception();
    }
    const std::lock_guard lock(mutex);
    error = failure;
    is_done = true;
    has_ended.notify_all();
  }

  void abort_world() const { world->connections().abort("the start was cancelled"); }

  const pid_t process = ::getpid();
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
  state_->thread = start_thread(
      "gloo_rocm start",
      [state = state_.get(), id, loaded = load_options(options)] { state->start(id, loaded); });
}

// A forked child has no thread to wait for.
PendingCommunicator::~PendingCommunicator() {
  if (state_->process != ::getpid()) {
    std::ignore = state_.release();
    return;
  }
  cancel();
  state_->thread.join();
}

bool PendingCommunicator::wait_for(std::chrono::milliseconds timeout) const {
  const Deadline deadline = Deadline::after(timeout);
  std::unique_lock lock(state_->mutex);
  while (!state_->is_done && !deadline.has_passed())
    state_->has_ended.wait_for(lock, deadline.longest_sleep());
  return state_->is_done;
}

Communicator PendingCommunicator::take() {
  std::unique_lock lock(state_->mutex);
  state_->has_ended.wait(lock, [this] { return state_->is_done; });
  if (state_->error) std::rethrow_exception(state_->error);
  if (!state_->world) throw InvalidArgument("take: the communicator has been taken already");
  return detail::Access::own(std::move(state_->world));
}

void PendingCommunicator::cancel() {
  const std::lock_guard lock(state_->mutex);
  state_->is_cancelled = true;
  if (!state_->is_done && state_->world) state_->abort_world();
}

}  // namespace gloo_rocm
