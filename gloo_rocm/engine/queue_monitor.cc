#include "gloo_rocm/engine/queue_monitor.h"

#include <algorithm>
#include <utility>

#include "gloo_rocm/core/backoff.h"
#include "gloo_rocm/core/tracing.h"
#include "support/remote_error.h"
#include "support/text.h"

namespace gloo_rocm {
namespace {

using namespace std::chrono_literals;

// How often the kernels are looked at: while one may need the host, and otherwise.
constexpr auto kProxyInterval = 20us;
constexpr auto kWatchInterval = 2ms;

// Watching goes on for this long after the last call, so that the next need not wake a thread.
constexpr auto kLinger = 20ms;

// A stream that waits at a gate cannot say for whom. So after this long it passes, and its kernel
// does the waiting.
constexpr auto kLongestAtGate = 200ms;

}  // namespace

bool QueueMonitor::is_idle() const {
  return is_abandoned_
             ? fences_.empty()
             : !queue_.inbox().has_items() && pending_.empty() && fences_.empty() &&
                   messages_.is_idle() && waits_.is_empty() && (!proxy_ || proxy_->is_idle());
}

bool QueueMonitor::is_proxy_due() const {
  return pending_proxied_ > 0 || messages_.is_needed() || (proxy_ && !proxy_->is_idle()) ||
         !fences_.empty();
}

void QueueMonitor::take_inbox() {
  if (pending_.empty() && !is_stalled_) has_moved_ = true;
  queue_.inbox().take(items_);
  for (LaunchRecord& launch : items_.launches) {
    const bool is_captured = (launch.id & LaunchRecord::kCaptured) != 0;
    if (launch.proxied && is_captured) has_captured_proxy_ = true;
    if (launch.proxied && !is_captured) ++pending_proxied_;
    (is_captured ? captured_ : pending_).push_back(std::move(launch));
  }
  for (MessageRecord& message : items_.messages) messages_.add(std::move(message));
  items_.launches.clear();
  items_.messages.clear();
  if (items_.error) std::rethrow_exception(std::exchange(items_.error, nullptr));
}

// Only a proxy's progress counts as the engine's, since nothing else is worth spinning for.
bool QueueMonitor::advance() {
  QueueControl* control = queue_.control();
  // A record is posted before its kernel starts. So it is found for any run that shows by now.
  const std::uint32_t proxied_run = control != nullptr ? read_shared(control->proxied_run) : 0;
  if (queue_.inbox().has_items()) take_inbox();
  if (control == nullptr) return finish_fences();

  heartbeat_ = heartbeat_ % (QueueControl::kAbort - 1) + 1;
  queue_.inbox().beat(heartbeat_);
  queue_.throw_kernel_failure();
  retire_launches(*control);
  bool has_moved = messages_.advance();
  if (const Neighbourhood* near = queue_.neighbourhood(); near != nullptr && !near->windows.empty())
    has_moved_ |= waits_.update(messages_, *near);
  has_moved_ |= has_moved;
  if (proxy_) has_moved |= proxy_->advance();
  if (proxied_run != proxied_run_ && (!proxy_ || proxy_->is_idle())) {
    proxied_run_ = proxied_run;
    const auto [launch, header] = current_call();
    // The record of a launch that has come after an abort is not handed over.
    if (launch == nullptr || !launch->proxied) return has_moved;
    if (!proxy_) proxy_ = std::make_unique<Proxy>(connections_, Traffic::enqueued);
    proxy_->begin(launch->proxied, header, *control, launch->timeout);
    has_moved = has_moved_ = true;
  }
  return finish_fences() || has_moved;
}

std::deque<LaunchRecord>::const_iterator QueueMonitor::first_running() const {
  if (pending_.empty()) return pending_.end();
  const std::uint32_t ended = read_shared(queue_.control()->turns.count);
  return std::ranges::find_if(
      pending_, [ended](const LaunchRecord& launch) { return precedes(ended, launch.turn); });
}

void QueueMonitor::retire_launches(QueueControl& control) {
  for (auto ended = first_running() - pending_.begin(); ended > 0; --ended, pending_.pop_front()) {
    if (pending_.front().proxied) --pending_proxied_;
    trace(pending_.front(), nullptr);
    running_.reset();
    has_moved_ = true;
  }
  const std::uint32_t progress = read_shared(control.progress);
  has_moved_ |= std::exchange(progress_, progress) != progress;
}

bool QueueMonitor::finish_fences() {
  const std::uint64_t oldest =
      std::min(pending_.empty() ? UINT64_MAX : pending_.front().serial, messages_.oldest_serial());
  return fences_.remove_if([&](QueueFence* fence) {
    if (fence->serial >= oldest) return false;
    if (fence->is_busy != nullptr)
      *fence->is_busy = oldest != UINT64_MAX || messages_.has_runs() || !awaited().empty();
    fence->finish();
    return true;
  }) > 0;
}

// The call whose kernel has last spoken, unless that has ended; else the oldest call.
QueueMonitor::CurrentCall QueueMonitor::current_call() const {
  QueueControl* control = queue_.control();
  const std::uint64_t current = control != nullptr ? read_shared(control->current) : 0;
  const auto id = static_cast<std::uint32_t>(current);
  const auto running = first_running();
  const LaunchRecord* launch = nullptr;
  if (const std::uint32_t index = id ^ LaunchRecord::kCaptured; index < captured_.size()) {
    launch = &captured_[index];
  } else if (const auto found = std::ranges::find(running, pending_.end(), id, &LaunchRecord::id);
             found != pending_.end()) {
    launch = &*found;
  } else {
    return running == pending_.end() ? CurrentCall{} : CurrentCall{&*running, running->header};
  }
  CallHeader header = launch->header;
  header.sequence = static_cast<std::uint32_t>(current >> 32);
  return {launch, header};
}

std::vector<int> QueueMonitor::awaited() const {
  std::vector<int> ranks = awaited_by_collective();
  if (!is_abandoned_) waits_.add_awaited(ranks);
  return ranks;
}

std::vector<int> QueueMonitor::awaited_by_collective() const {
  // Without enqueued calls, it is the kernel of a blocking or asynchronous call that waits.
  if (!needs_advance() || is_abandoned_ || (pending_.empty() && captured_.empty())) return {};
  std::vector<int> ranks = proxy_ ? proxy_->awaited() : std::vector<int>();
  const Neighbourhood* near = queue_.neighbourhood();
  for (std::size_t i = 0; near != nullptr && i < near->ranks.size(); ++i) {
    if (read_shared(queue_.control()->awaited[i]) != 0) ranks.push_back(near->ranks[i]);
  }
  return ranks;
}

// A stream that waits at a gate has not started the kernel that could say for whom.
Wait QueueMonitor::wait() const {
  if (std::vector<int> ranks = awaited_by_collective(); !ranks.empty()) {
    return {read_shared(queue_.control()->current) >> 32, std::move(ranks),
            !proxy_ || proxy_->is_at_start()};
  }
  Wait wait{current_number().value_or(0), awaited()};
  if (const Neighbourhood* near = queue_.neighbourhood(); wait.ranks.empty() && running_)
    wait.ranks = near->ranks_behind_at_gates();
  return wait;
}

std::optional<std::uint64_t> QueueMonitor::current_number() const {
  if (!waits_.is_empty()) return waits_.oldest_number();
  return running_ ? std::optional(running_->sequence) : std::nullopt;
}

std::string QueueMonitor::describe_current() const {
  return waits_.is_empty() ? describe(*running_) : waits_.describe_failed();
}

void QueueMonitor::note_progress() {
  if (proxy_) has_moved_ |= proxy_->take_progress();
  const bool has_moved = std::exchange(has_moved_, false);
  if (has_moved) last_progress_ = Clock::now();

  // A call whose stream has not reached it is not stalled, unless a thread is waiting for it.
  const bool is_waiting = !awaited_by_collective().empty();
  const bool is_awaited =
      (is_closing_ || !fences_.empty()) && !is_idle() && !messages_.has_runs() && waits_.is_empty();
  if (!std::exchange(is_stalled_, is_waiting || is_awaited) || has_moved) stall_.restart();
  running_ = is_waiting          ? std::optional(current_call().header)
             : !pending_.empty() ? std::optional(pending_.front().header)
                                 : std::nullopt;
  connections_.recorder().stall(is_waiting ? running_ : std::nullopt);
}

Deadline QueueMonitor::watch(std::vector<pollfd>& events) {
  if (!needs_advance()) return Deadline::never();
  note_progress();
  if (proxy_) proxy_->watch(events);
  if (is_idle() && !has_graphs() && Clock::now() - last_progress_ > kLinger)
    queue_.inbox().try_to_stop_watching();
  Clock::duration interval = kWatchInterval;
  if (is_worth_spinning() || waits_.has_sends()) interval = gpu_polling_interval(last_progress_);
  if (pending_proxied_ > 0 && !is_stalled_) interval = kProxyInterval;
  if (messages_.is_needed() && Clock::now() - last_progress_ < 1s) interval = kProxyInterval;
  return Deadline::never().at_most(interval);
}

// A neighbour may have ended right after its part of the call. So its end is an error only if the
// kernel is still waiting for it after a later heartbeat.
void QueueMonitor::check_neighbours() {
  const Neighbourhood* near = queue_.neighbourhood();
  if (near == nullptr || near->windows.empty()) return;
  bool is_any_gone = false;
  for (unsigned i = 0; i < near->ranks.size(); ++i) {
    if (!near->is_gone(i, connections_.dead_ranks())) continue;
    is_any_gone = true;
    if (gone_since_[i] == 0) gone_since_[i] = heartbeat_;
    const std::uint32_t seen =
        pending_.empty() && captured_.empty() ? 0 : read_shared(queue_.control()->awaited[i]);
    if (seen != 0 && precedes(gone_since_[i], seen)) throw LinkError(near->ranks[i]);
    waits_.check_gone(i, gone_since_[i]);
  }
  const bool opens = is_any_gone || is_closing_ || Clock::now() - last_progress_ > kLongestAtGate;
  if (near->is_time_sliced && std::exchange(are_gates_open_, opens) != opens)
    queue_.inbox().set_gates_open(opens);
}

void QueueMonitor::check_stall() {
  if (!needs_advance() || is_abandoned_) return;
  check_neighbours();
  waits_.check_stall();
  if (!is_stalled_ || has_moved_) return;
  const auto [launch, header] = current_call();
  const std::chrono::milliseconds timeout =
      launch != nullptr ? launch->timeout : connections_.timeout();
  if (!stall_.due(timeout).has_passed()) return;
  stall_.check(connections_, timeout,
               launch != nullptr ? concat(describe(header), or_later(*launch)) : "a message",
               launch != nullptr ? concat("in enqueued call #", header.sequence, or_later(*launch))
                                 : "in an enqueued message",
               distinct_ranks(awaited_by_collective()), CallTimeout::Kind::enqueued);
}

// Whether the kernel of current_call() has said which call it runs, and has not ended since.
bool QueueMonitor::is_current_call_certain() const {
  return queue_.kernel_failure() == KernelFailure::wrong_label || !awaited_by_collective().empty();
}

// What a message adds to the name of the current call, if that may have ended silently.
const char* QueueMonitor::or_later(const LaunchRecord& launch) const {
  if (!launch.may_end_silently || is_current_call_certain()) return "";
  return &launch != &pending_.back() || queue_.inbox().has_items() ? " or a later call" : "";
}

void QueueMonitor::cancel_receives() const {
  if (!messages_.has_runs() && waits_.is_empty()) return;
  queue_.inbox().stop_replays();
  if (!waits_.is_empty()) waits_.cancel_receives(*queue_.neighbourhood());
}

std::string QueueMonitor::describe_failed_call() const {
  if (queue_.kernel_failure() == KernelFailure::wrong_size) return "an enqueued recv";
  const bool has_collective = !pending_.empty() || is_current_call_certain();
  if (waits_.has_failed() || (!has_collective && !waits_.is_empty()))
    return waits_.describe_failed();
  const auto [launch, header] = current_call();
  return launch != nullptr ? concat(describe(header), or_later(*launch)) : "an enqueued call";
}

std::string QueueMonitor::error_context() const {
  return concat(describe_failed_call(), " failed on rank ", connections_.group().rank);
}

void QueueMonitor::trace(const LaunchRecord& launch,
                         const std::exception_ptr& error) const noexcept {
  if (!launch.began) return;
  record_call(connections_.settings(), connections_.ranks(), *launch.began, error,
              /*may_overlap=*/true,
              [&] { return std::pair(name_of(launch.header.signature), describe(launch.header)); });
}

void QueueMonitor::abandon() noexcept {
  is_abandoned_ = true;
  queue_.inbox().abort_kernels();
  queue_.inbox().try_to_stop_watching();
  if (proxy_) proxy_->abandon();
}

// The records stay, since their kernels may yet run, and read their tables and their mailboxes.
void QueueMonitor::fail_all(const std::exception_ptr& error) noexcept {
  for (const LaunchRecord& launch : pending_) trace(launch, error);
  for (QueueFence* fence : std::exchange(fences_, {})) fence->finish(error);
}

void QueueMonitor::close() noexcept {
  abandon();
  if (const Neighbourhood* near = queue_.neighbourhood()) near->announce_leaving();
}

}  // namespace gloo_rocm
