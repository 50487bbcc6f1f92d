#include "gloo_rocm/engine/call_timer.h"

#include <utility>

namespace gloo_rocm {

// Visits the queues in turn until `visit` returns true. Each queue numbers its own calls, so it
// gets a mark that sets those numbers apart.
template <class Visit>
void CallTimer::for_first_other_queue(Visit visit) const {
  constexpr std::uint64_t kMark = std::uint64_t{1} << 62;
  if (tagged_ && visit(*tagged_, kMark)) return;
  if (!visit(monitor_, 2 * kMark)) visit(p2p_, 3 * kMark);
}

std::optional<std::uint64_t> CallTimer::other_call() const {
  std::optional<std::uint64_t> call;
  for_first_other_queue([&](const auto& queue, std::uint64_t mark) {
    call = queue.current_number();
    if (call) *call |= mark;
    return call.has_value();
  });
  return call;
}

void CallTimer::on_wait(Clock::time_point since) {
  p2p_.find_awaited();
  if (!collectives_.is_idle()) counters_.notice_collective(collectives_.sequence());
  Wait wait = collectives_.wait();
  if (wait.ranks.empty()) {
    for_first_other_queue([&](const auto& queue, std::uint64_t mark) {
      wait = queue.wait();
      wait.call |= mark;
      return !wait.ranks.empty();
    });
  }
  if (wait.ranks.empty() && !is_waiting_) return;
  is_waiting_ = !wait.ranks.empty();
  wait.ranks = distinct_ranks(std::move(wait.ranks));
  counters_.await(std::move(wait), since);
}

void CallTimer::on_sleep() {
  on_wait(Clock::now());
  const std::optional<std::uint64_t> call = other_call();
  if (call == described_) return;
  std::optional<std::string> description;
  for_first_other_queue([&](const auto& queue, std::uint64_t /*mark*/) {
    if (queue.current_number()) description = queue.describe_current();
    return description.has_value();
  });
  counters_.set_other_call(std::move(description));
  described_ = call;
}

void CallTimer::end_wait(bool has_work) noexcept {
  if (std::exchange(is_waiting_, false)) counters_.end_wait();
  if (!described_ || (has_work && other_call() == described_)) return;
  counters_.set_other_call(std::nullopt);
  described_.reset();
}

}  // namespace gloo_rocm
