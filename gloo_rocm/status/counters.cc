#include "gloo_rocm/status/counters.h"

#include <algorithm>
#include <utility>

namespace gloo_rocm {

void CallCounts::add_to(Statistics& statistics) const {
  statistics.collectives += collectives_.calls;
  statistics.collective_bytes += collectives_.bytes;
  statistics.sends += sends_.calls;
  statistics.sent_bytes += sends_.bytes;
  statistics.receives += receives_.calls;
  statistics.received_bytes += receives_.bytes;
}

// The waits use the Clock, so a process that was stopped does not blame that time on its peers.
void Counters::count_wait() const {
  if (wait_.wait.ranks.empty()) return;
  const Clock::time_point end = wait_.end.value_or(Clock::now());
  if (end <= wait_.counted) return;
  times_.add(wait_.wait, end - wait_.counted, RealClock::now() - birth_);
  wait_.counted = end;
}

void Counters::await(Wait wait, Clock::time_point since) {
  const std::lock_guard lock(mutex_);
  count_wait();
  const bool goes_on = !wait_.end && !wait_.wait.ranks.empty() && wait_.wait.call == wait.call;
  since = std::max(since, wait_.counted);
  wait_ = {std::move(wait), goes_on ? wait_.since : since, goes_on ? wait_.counted : since};
}

// The call is about to go on, so the sums are left to the next wait or reader.
void Counters::end_wait() noexcept {
  const std::lock_guard lock(mutex_);
  if (!wait_.end) wait_.end = Clock::now();
}

void Counters::notice_collective(std::uint32_t sequence) const {
  const std::lock_guard lock(mutex_);
  // A reader may come with a number that is a little out of date. The numbers wrap.
  if (collective_ && *collective_ - sequence <= UINT16_MAX) return;
  collective_ = sequence;
  start_of_collective_ = RealClock::now();
}

void Counters::set_other_call(std::optional<std::string> description) noexcept {
  const std::lock_guard lock(mutex_);
  other_call_ = std::move(description);
  start_of_other_call_ = RealClock::now();
}

Statistics Counters::statistics() const {
  Statistics statistics;
  driven.add_to(statistics);
  enqueued.add_to(statistics);
  const std::lock_guard lock(mutex_);
  count_wait();
  times_.copy_totals_to(statistics);
  return statistics;
}

RankReport Counters::report(const FlightRecord& record) const {
  RankReport report{{.state = RankStatus::State::answered, .statistics = statistics()}};
  RankStatus& status = report.status;
  // A small call that is stuck in a custom operator may never have waited.
  if (record.is_in_call) notice_collective(record.calls.back().sequence);
  const std::lock_guard lock(mutex_);
  const RealClock::time_point now = RealClock::now();
  report.recent = times_.recent(now - birth_);
  if (record.is_in_call) {
    status.call = describe(record.calls.back());
    status.time_in_call = now - start_of_collective_;
  } else if (other_call_) {
    status.call = *other_call_;
    status.time_in_call = now - start_of_other_call_;
  } else if (const std::optional<CallHeader> last = record.last_call()) {
    status.last_call = describe(*last);
  }
  if (!wait_.end && !wait_.wait.ranks.empty()) {
    status.awaited = wait_.wait.ranks;
    status.time_waiting = wait_.counted - wait_.since;
  }
  return report;
}

}  // namespace gloo_rocm
