#include "gloo_rocm/engine/engine.h"

#include <algorithm>
#include <iterator>
#include <thread>

#include "support/log.h"
#include "support/remote_error.h"
#include "support/thread.h"

namespace gloo_rocm {
namespace {

// After another rank has failed in a later collective, this rank's current collective has so long
// to end.
constexpr std::chrono::milliseconds kGracePeriod{250};

// A process that exits gives up on its enqueued calls once they have not moved for this long.
constexpr std::chrono::seconds kLongestStallAtExit{2};

// A rank that leaves because of an error waits this long for the receives of its sends.
constexpr std::chrono::milliseconds kPatienceAfterError{250};

// Describes the calls before the current call, for an error that says that ranks disagree.
std::string describe_history(const FlightRecord& status, int rank) {
  constexpr std::ptrdiff_t kShown = 3;
  std::vector<CallHeader> before(status.calls.begin(),
                                 status.calls.end() - (status.is_in_call ? 1 : 0));
  // The start and the set-up of enqueued calls are not the program's calls.
  std::erase_if(before, [](const CallHeader& call) {
    return call.signature.form == Form::start || call.signature.memory == Memory::stream;
  });
  before.erase(before.begin(), before.end() - std::min(std::ssize(before), kShown));
  if (before.empty()) return "";
  return concat(". Before that, rank ", rank, " called ",
                join(before, ", ", [](const CallHeader& call) { return describe(call); }));
}

}  // namespace

Engine::Engine(std::shared_ptr<Job> job, RankMap ranks)
    : connections_(std::move(job), std::move(ranks)),
      is_oversubscribed_(connections_.ranks().self().is_oversubscribed()),
      queue_(connections_, last_algorithm_,
             [this] {
               connections_.notifier().notify();
               progress_thread().add(registration_);
             }),
      collectives_(connections_, Traffic::collectives, queue_, last_algorithm_),
      monitor_(connections_, queue_, p2p_),
      p2p_(connections_) {}

void Engine::refuse_inherited() {
  throw InvalidArgument("a forked child cannot use its parent's communicator; make a new one");
}

ProgressThread& Engine::progress_thread() {
  if (has_progress_thread_) return *progress_thread_;
  const std::lock_guard lock(threads_mutex_);
  if (!progress_thread_) progress_thread_ = per_process<ProgressThread>();
  has_progress_thread_ = true;
  return *progress_thread_;
}

CallbackThread& Engine::callback_thread() {
  const std::lock_guard lock(threads_mutex_);
  if (!callback_thread_) callback_thread_ = per_process<CallbackThread>();
  return *callback_thread_;
}

void Engine::schedule_progress() noexcept try {
  progress_thread().add(registration_);
} catch (const std::exception&) {
  // The thread could not start, so no asynchronous call exists. A blocking call can leave behind
  // only an unexpected message that is half buffered, and that message can wait for the next call.
}

// The caller takes the first step itself, which is all that a small send needs.
void Engine::launch(Posted operation, detail::Completion& completion,
                    std::chrono::milliseconds block_for) {
  const bool blocks = block_for.count() > 0;
  std::optional<detail::Completion::Waiter> waiter;
  if (blocks) {
    waiter.emplace(completion);
    completion.set_awaited();
  }
  if (try_acquire()) {
    std::visit([this](auto* each) { add(*each); }, operation);
    if (blocks) return drive_and_release(completion.is_done(), Deadline::after(block_for));
    advance();
    wake_peers();
    return hand_over();
  }
  try {
    post(operation);
  } catch (const std::exception&) {
    std::visit([](auto* each) { each->completion.reset(); }, operation);
    throw;
  }
  schedule_progress();
  if (blocks) completion.await(Deadline::after(block_for));
}

void Engine::post(Posted operation) {
  {
    const std::lock_guard lock(posted_mutex_);
    if (is_closed_) throw InvalidArgument("this communicator is being destroyed");
    posted_.push_back(operation);
    has_posted_ = true;
  }
  connections_.notifier().notify();
}

void Engine::drive_and_release(const std::atomic<bool>& is_done, Deadline deadline) {
  drive_until([&] { return is_done || deadline.has_passed(); }, deadline);
  wake_peers();
  hand_over();
}

// The progress thread releases the engine between its polls, but not while it sleeps.
void Engine::try_to_drive(const std::atomic<bool>& is_done,
                          std::span<const std::shared_ptr<detail::Completion>> newly_awaited,
                          Deadline deadline) {
  for (Backoff backoff(/*always_yields=*/true); !try_acquire();) {
    if (!is_done && !deadline.has_passed() && backoff.pause()) continue;
    if (!std::ranges::all_of(newly_awaited, &detail::Completion::is_done)) {
      const std::lock_guard lock(posted_mutex_);
      newly_awaited_.insert(newly_awaited_.end(), newly_awaited.begin(), newly_awaited.end());
      has_posted_ = true;
    } else if (is_done) {
      return;
    }
    connections_.notifier().notify();
    return schedule_progress();
  }
  if (!newly_awaited.empty() && has_posted_) admit_posted();
  for (const auto& completion : newly_awaited) note_awaited(*completion);
  drive_and_release(is_done, deadline);
}

bool Engine::await_events(Deadline deadline) {
  events_.clear();
  return await_pollables([this](auto visit) { visit(static_cast<Pollable&>(*this)); }, events_,
                         deadline);
}

void Engine::set_leaving(bool is_leaving) noexcept {
  is_leaving_ = is_leaving;
  connections_.notifier().notify();
  if (is_leaving) schedule_progress();
}

void Engine::flush(std::optional<int> status) noexcept {
  begin_shutdown();
  // A thread of the user's that is inside a call keeps the engine, so this wait is bounded.
  for (const Deadline end = Deadline::after(std::chrono::milliseconds(500)); !try_acquire();) {
    if (end.has_passed()) return queue_.inbox().abort_kernels();
    connections_.notifier().notify();
    std::this_thread::yield();
  }
  // After a success, later exit handlers may still make the calls that other ranks wait in.
  if (status != 0) begin_leaving(/*has_failed=*/status.has_value());
  const Clock::time_point start = Clock::now();
  const auto has_stalled = [&] {
    return Clock::now() - std::max({start, monitor_.last_progress(), p2p_.last_progress()}) >
           kLongestStallAtExit;
  };
  drive_until(
      [&] {
        const bool has_sent_all = !p2p_.is_sending() && !p2p_.owes_notice();
        return has_stopped() || (has_sent_all && (monitor_.is_idle() || has_stalled()));
      },
      Deadline::never());
  monitor_.close();
  is_leaving_ = false;  // Later exit handlers may make calls.
  announce_leaving();
  hand_over();
}

void Engine::close() noexcept {
  begin_shutdown();
  if (std::unique_lock lock(threads_mutex_); progress_thread_) {
    lock.unlock();
    progress_thread_->remove(registration_);
  } else {
    registration_.is_removed = true;
  }
  // Another thread may be driving the engine while it waits for a Work.
  while (!try_acquire()) std::this_thread::sleep_for(std::chrono::microseconds(100));
  begin_leaving(/*has_failed=*/std::uncaught_exceptions() > exceptions_at_start_);
  drive_until([this] { return is_idle() && try_to_close(); }, Deadline::never());
  monitor_.close();
}

// From now on, unmatched receives are cancelled once all other operations are done.
void Engine::begin_shutdown() noexcept {
  is_shutting_down_ = true;
  connections_.notifier().notify();
}

void Engine::begin_leaving(bool has_failed) noexcept {
  is_leaving_ = true;
  if (has_failed) p2p_.cancel_sends_at(Deadline::after(kPatienceAfterError));
}

// The receiver of a pending send may be waiting for a call that this rank will never make, itself
// or through other ranks. Only those who wait can tell, so they are shown that no call will follow.
void Engine::announce_leaving() noexcept {
  has_announced_leaving_ = is_leaving_ && !has_posted_ && !has_stopped();
  p2p_.set_leaving(has_announced_leaving_ && monitor_.has_only_receives());
  connections_.recorder().set_leaving(has_announced_leaving_ && are_collectives_idle() &&
                                      !p2p_.has_queued_sends());
}

bool Engine::try_to_close() noexcept {
  const std::lock_guard lock(posted_mutex_);
  return is_closed_ = posted_.empty();
}

void Engine::admit_posted() noexcept {
  std::vector<Posted> taken;
  std::vector<std::shared_ptr<detail::Completion>> awaited;
  {
    const std::lock_guard lock(posted_mutex_);
    taken.swap(posted_);
    awaited.swap(newly_awaited_);
    has_posted_ = false;
  }
  if (!taken.empty()) p2p_.forget_timeout();
  for (const Posted& posted : taken) std::visit([this](auto* each) { admit(*each); }, posted);
  for (const auto& completion : awaited) note_awaited(*completion);
}

void Engine::note_awaited(detail::Completion& completion) noexcept {
  if (P2pCall* message = completion.message()) p2p_.note_awaited(*message);
}

void Engine::admit(CollectiveCall& call) noexcept {
  if (failure_) return call.finish(failure_);
  const Signature& signature = call.header.signature;
  // The set-up of enqueued calls has the signature of the first such call, which counts by itself.
  if (signature.form < Form::start && signature.memory != Memory::stream)
    connections_.counters().driven.count_collective(call.size(connections_.group().size));
  try {
    if (call.tag == 0) return collectives_.add(call);
    if (!tagged_)
      tagged_ = std::make_unique<TaggedCollectives>(connections_, queue_, last_algorithm_);
    tagged_->add(call);
  } catch (const std::exception&) {
    fail(std::current_exception());
    call.finish(as_public(std::current_exception(), name_of(signature)));
  }
}

void Engine::admit(P2pCall& call) noexcept {
  if (failure_) return call.finish(failure_);
  try {
    if (!call.senders.empty()) {
      attempt(Origin::p2p, [this] { return take_events(), p2p_.read_all(), false; });
    }
    p2p_.add(call);
  } catch (const std::exception&) {
    fail(std::current_exception());
    call.finish(as_public(std::current_exception(), describe(call)));
  }
}

void Engine::admit(QueueFence& fence) noexcept {
  if (failure_) return fence.finish(failure_);
  try {
    monitor_.add(fence);
  } catch (const std::exception&) {
    fence.finish(as_public(std::current_exception(), "a wait for enqueued calls"));
  }
}

// Once the engine has stopped, its calls only wait for their error.
void Engine::admit(MessageChange& change) noexcept try {
  P2pCall* message = has_stopped() ? nullptr : change.target->message();
  *change.result = message != nullptr && change.function(p2p_, *message);
  change.finish();
} catch (const std::exception&) {
  change.finish(as_public(std::current_exception(), "a change to a pending message"));
}

void Engine::take_events() {
  for (const int peer : connections_.take_events()) p2p_.open_channel(peer);
}

// Runs `action`, which returns whether it made progress. An exception from it fails the engine.
template <class Action>
bool Engine::attempt(Origin origin, Action action) noexcept {
  try {
    return !has_stopped() && action();
  } catch (const std::exception&) {
    fail(std::current_exception(), origin);
    return true;
  }
}

bool Engine::handle_notifications() {
  if (has_posted_) admit_posted();
  try {
    take_events();
  } catch (const std::exception&) {
    fail(std::current_exception());
  }
  if (has_announced_leaving_ && !is_leaving_) announce_leaving();
  if (is_shutting_down_) p2p_.begin_closing();
  if (is_shutting_down_) monitor_.begin_closing();
  return true;
}

bool Engine::advance() noexcept {
  bool has_moved = connections_.notifier().take() && handle_notifications();
  if (connections_.first_error().cause && !has_stopped() && must_stop_for_group())
    stop(Origin::unknown);
  if (has_stopped()) return fail_calls() || has_moved;
  const auto advance_queue = [&](Origin queue, auto step) {
    if (!attempt(queue, step)) return;
    has_moved = true;
    timer_.on_progress(queue);
  };
  advance_queue(Origin::collectives, [this] { return collectives_.advance(); });
  if (tagged_) advance_queue(Origin::tagged, [this] { return tagged_->advance(); });
  if (monitor_.needs_advance())
    advance_queue(Origin::enqueued, [this] { return advance_enqueued(); });
  if (p2p_.needs_advance()) advance_queue(Origin::p2p, [this] { return advance_p2p(); });
  if (!has_moved) return false;
  if (!has_stopped() && std::exchange(has_recorded_awaited_, false))
    connections_.recorder().await({});
  return true;
}

bool Engine::may_cancel_receives() const {
  return is_shutting_down_ && are_collectives_idle() && monitor_.has_only_receives() &&
         !p2p_.is_sending();
}

bool Engine::advance_enqueued() {
  const bool has_moved = monitor_.advance();
  if (may_cancel_receives()) monitor_.cancel_receives();
  return has_moved;
}

bool Engine::advance_p2p() {
  if (p2p_.advance()) return true;
  if (!may_cancel_receives()) return false;
  monitor_.cancel_receives();
  return p2p_.cancel_unmatched();
}

Pollable::Activity Engine::poll() noexcept {
  int steps = 0;
  while (steps < kStepsPerPoll && advance()) ++steps;
  wake_peers();
  const bool is_busy = !are_collectives_idle() || !p2p_.is_idle() || monitor_.is_worth_spinning();
  return {steps > 0, is_worth_spinning() && is_busy};
}

void Engine::on_long_wait(Clock::time_point since) noexcept {
  attempt(Origin::unknown, [&] { return timer_.on_wait(since), false; });
}

Deadline Engine::watch(std::vector<pollfd>& events) {
  connections_.notifier().watch(events);
  if (has_stopped()) return Deadline::never();
  if (is_leaving_) announce_leaving();
  std::vector<int> awaited;
  for_each_queue(
      [&](auto& queue) { std::ranges::copy(queue.awaited(), std::back_inserter(awaited)); });
  connections_.recorder().await(distinct_ranks(std::move(awaited)));
  has_recorded_awaited_ = true;
  Deadline due = end_of_grace_.value_or(Deadline::never());
  for_each_queue([&](auto& queue) { due = std::min(due, queue.watch(events)); });
  timer_.on_sleep();
  return due;
}

bool Engine::recheck() noexcept {
  const bool has_moved = advance();
  wake_peers();
  const auto has_timed_out = [this](Origin origin, auto& queue) {
    return attempt(origin, [&queue] { return queue.check_stall(), false; });
  };
  return has_timed_out(Origin::collectives, collectives_) ||
         (tagged_ && has_timed_out(Origin::tagged, *tagged_)) || has_timed_out(Origin::p2p, p2p_) ||
         has_timed_out(Origin::enqueued, monitor_) || has_moved;
}

void Engine::unwatch(const std::vector<pollfd>& events) noexcept {
  connections_.notifier().unwatch(events);
  for_each_queue([&](auto& queue) { queue.unwatch(events); });
}

// Whether to stop now for a failure elsewhere in the group. A rank that is slightly behind first
// finishes its current collective, so that all ranks fail in the same call.
bool Engine::must_stop_for_group() {
  if (is_idle() && !monitor_.needs_advance()) return is_shutting_down_;
  const std::optional<std::uint32_t> sequence = connections_.first_error().sequence;
  if (collectives_.is_idle() || !sequence || !precedes(collectives_.sequence(), *sequence))
    return true;
  if (!end_of_grace_) end_of_grace_ = Deadline::after(kGracePeriod);
  return end_of_grace_->has_passed();
}

void Engine::fail(const std::exception_ptr& error, Origin origin) noexcept {
  if (has_stopped()) return;
  connections_.report(error);
  stop(origin);
}

std::string Engine::error_context(Origin origin) const {
  if (origin == Origin::p2p && !p2p_.is_idle()) return p2p_.error_context();
  const bool are_others_idle = are_collectives_idle() && p2p_.is_idle();
  if (origin == Origin::enqueued || (are_others_idle && monitor_.has_calls()))
    return monitor_.error_context();
  if (!are_tagged_idle() && (origin == Origin::tagged || collectives_.is_idle()))
    return tagged_->error_context();
  return collectives_.is_idle() ? p2p_.error_context() : collectives_.error_context();
}

void Engine::stop(Origin origin) noexcept {
  try {
    error_context_ = error_context(origin);
    limits_reached_ = p2p_.describe_limits();
  } catch (const std::bad_alloc&) {
    error_context_.emplace("a call failed");  // Short enough to need no allocation.
  }
  has_failed_enqueued_calls_ = monitor_.has_calls();
  timer_.on_idle();
  for_each_queue([](auto& queue) { queue.abandon(); });
  connections_.links().abandon();
}

// Ends all calls once the group's first error is known. By then the other ranks have been told,
// which matters because this process may exit as soon as a call throws.
bool Engine::fail_calls() noexcept {
  if (failure_ || !connections_.first_error().cause) return false;
  failure_ = as_public(connections_.first_error().cause, *error_context_, [this] {
    return describe_history(connections_.recorder().read(), connections_.group().rank) +
           limits_reached_;
  });
  try {
    std::rethrow_exception(failure_);
  } catch (const std::exception& error) {
    if (!is_idle() || has_failed_enqueued_calls_) log(LogLevel::error, error.what());
  }
  for_each_queue([this](auto& queue) { queue.fail_all(failure_); });
  return true;
}

}  // namespace gloo_rocm
