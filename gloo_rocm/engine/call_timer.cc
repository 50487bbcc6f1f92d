#include "gloo_rocm/engine/call_timer.h"

#include <utility>

namespace gloo_rocm {
namespace {

// Each queue numbers its own calls, so the two highest bits set those numbers apart.
std::uint64_t number_in(EngineQueue queue, std::uint64_t number) {
  return (static_cast<std::uint64_t>(queue) << 62) | number;
}

}  // namespace

// Visits the queues in turn until `visit` returns true.
template <class Visit>
void CallTimer::for_first_other_queue(Visit visit) const {
  if (tagged_ && visit(*tagged_, EngineQueue::tagged)) return;
  if (!visit(monitor_, EngineQueue::enqueued)) visit(p2p_, EngineQueue::p2p);
}

std::optional<std::uint64_t> CallTimer::other_call() const {
  std::optional<std::uint64_t> call;
  for_first_other_queue([&](const auto& queue, EngineQueue kind) {
    call = queue.current_number();
    if (call) call = number_in(kind, *call);
    return call.has_value();
  });
  return call;
}

void CallTimer::on_wait(Clock::time_point since) {
  p2p_.find_awaited();
  if (!collectives_.is_idle()) counters_.notice_collective(collectives_.sequence());
  Wait wait = collectives_.wait();
  EngineQueue owner = EngineQueue::collectives;
  if (wait.ranks.empty()) {
    for_first_other_queue([&](const auto& queue, EngineQueue kind) {
      wait = queue.wait();
      owner = kind;
      return !wait.ranks.empty();
    });
  }
  if (wait.ranks.empty()) return waiting_ ? end_wait() : void();
  waiting_ = owner;
  wait.call = number_in(owner, wait.call);
  wait.ranks = distinct_ranks(std::move(wait.ranks));
  counters_.await(std::move(wait), since);
}

void CallTimer::on_sleep() {
  on_wait(Clock::now());
  const std::optional<std::uint64_t> call = other_call();
  if (call == described_) return;
  std::optional<std::string> description;
  for_first_other_queue([&](const auto& queue, EngineQueue /*kind*/) {
    if (queue.current_number()) description = queue.describe_current();
    return description.has_value();
  });
  counters_.set_other_call(std::move(description));
  described_ = call;
}

// Whether the queue has only negotiated, or has moved other messages.
bool CallTimer::is_still_waiting() const {
  return waiting_ == EngineQueue::tagged ? tagged_->is_negotiating()
                                         : waiting_ == EngineQueue::p2p && p2p_.awaits_match();
}

void CallTimer::note_progress(EngineQueue queue) noexcept {
  if (waiting_ == queue && !is_still_waiting()) end_wait();
  if (described_ && other_call() != described_) end_other_call();
}

void CallTimer::end_wait() noexcept {
  counters_.end_wait();
  waiting_.reset();
}

void CallTimer::end_other_call() noexcept {
  counters_.set_other_call(std::nullopt);
  described_.reset();
}

}  // namespace gloo_rocm
