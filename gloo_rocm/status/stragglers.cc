#include "gloo_rocm/status/stragglers.h"

#include <algorithm>
#include <ranges>
#include <utility>

namespace gloo_rocm {
namespace {

using Duration = std::chrono::nanoseconds;
using Measure = Duration RecurringWait::*;

// Less than any of these is noise: a time, and parts of the span and of the usual rank's waiting.
constexpr std::chrono::milliseconds kLeastLoss{100};
constexpr int kPartOfSpan = 100;
constexpr int kPartOfWaiting = 10;

// At least half of all ranks have waited for this long. Of two ranks, it is the longer time.
Duration median_waiting(const std::map<int, RecentWaits>& waits, Measure measure) {
  std::vector<Duration> times;
  for (const RecentWaits& each : std::views::values(waits)) times.push_back(each.for_any.*measure);
  const auto middle = times.begin() + std::ssize(times) / 2;
  std::ranges::nth_element(times, middle);
  return *middle;
}

std::vector<Straggler> find_by(const std::map<int, RecentWaits>& waits, Measure measure) {
  std::map<int, Duration> longest_awaited;
  for (const RecentWaits& each : std::views::values(waits)) {
    for (const auto& [rank, wait] : each.by_rank)
      longest_awaited[rank] = std::max(longest_awaited[rank], wait.*measure);
  }
  const Duration usual = median_waiting(waits, measure);
  const Duration noise = std::max<Duration>(
      kLeastLoss, median_waiting(waits, &RecurringWait::anywhere) / kPartOfWaiting);

  // What all ranks wait in other groups makes none of them later than the rest.
  const auto elsewhere = [measure](const RecentWaits& each) {
    return each.in_other_groups.*measure;
  };
  const Duration common =
      std::ranges::min(std::views::values(waits) | std::views::transform(elsewhere));

  std::vector<Straggler> stragglers;
  for (const auto& [rank, own] : waits) {
    const Duration own_waiting = own.for_any.*measure + (elsewhere(own) - common);
    // A rank that only a few others wait for does not hold up the group.
    const Duration loss = std::min(longest_awaited[rank], usual) - own_waiting;
    if (loss < std::max({own_waiting, noise, own.span / kPartOfSpan})) continue;
    stragglers.push_back({rank, std::chrono::duration<double>(loss) / std::max(own.span, loss)});
  }
  std::ranges::sort(stragglers, {},
                    [](const Straggler& each) { return std::pair(-each.share, each.rank); });
  return stragglers;
}

}  // namespace

// On a slow network all ranks wait so long for data that a late rank hardly stands out. It still
// does at the starts of the calls.
std::vector<Straggler> find_stragglers(const std::map<int, RecentWaits>& waits) {
  if (waits.empty()) return {};
  std::vector<Straggler> stragglers = find_by(waits, &RecurringWait::anywhere);
  return stragglers.empty() ? find_by(waits, &RecurringWait::at_start) : stragglers;
}

}  // namespace gloo_rocm
