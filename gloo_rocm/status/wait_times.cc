#include "gloo_rocm/status/wait_times.h"

#include <algorithm>
#include <utility>

namespace gloo_rocm {

void WaitTimes::RecentSum::add(std::uint64_t call, Duration length) {
  if (std::exchange(last_call, call) != call) in_last_call = {};
  all += length;
  in_last_call += length;
  longest = std::max(longest, in_last_call);
}

void WaitTimes::RecentSum::halve() {
  for (Duration* time : {&all, &longest, &in_last_call}) *time /= 2;
}

void WaitTimes::Sums::add(const Wait& wait, Duration length) {
  total += length;
  anywhere.add(wait.call, length);
  if (wait.is_at_start) at_start.add(wait.call, length);
}

void WaitTimes::Sums::halve() {
  anywhere.halve();
  at_start.halve();
}

void WaitTimes::add(const Wait& wait, Duration length, Duration age) {
  decay(age);
  for_any_.add(wait, length);
  for (const int rank : wait.ranks) by_rank_[rank].add(wait, length);
}

void WaitTimes::decay(Duration age) {
  constexpr std::int64_t kBitsOfDuration = 63;  // More halvings change nothing.
  const std::int64_t halvings = (age - last_halving_) / kHalfLife;
  last_halving_ += halvings * kHalfLife;
  for (std::int64_t left = std::min(halvings, kBitsOfDuration); left > 0; --left) {
    span_at_last_halving_ = (span_at_last_halving_ + kHalfLife) / 2;
    for_any_.halve();
    for (auto& [rank, sums] : by_rank_) sums.halve();
  }
}

RecentWaits WaitTimes::recent(Duration age) {
  decay(age);
  RecentWaits waits{span_at_last_halving_ + age - last_halving_, for_any_.recurring()};
  for (const auto& [rank, sums] : by_rank_) waits.by_rank[rank] = sums.recurring();
  return waits;
}

void WaitTimes::copy_totals_to(Statistics& statistics) const {
  statistics.waited = for_any_.total;
  for (const auto& [rank, sums] : by_rank_) statistics.waited_for[rank] = sums.total;
}

}  // namespace gloo_rocm
