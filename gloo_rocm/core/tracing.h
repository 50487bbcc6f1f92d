// Records a call that has ended, in the trace and in the log.
#pragma once

#include <chrono>
#include <exception>
#include <optional>
#include <string>

#include "gloo_rocm/core/rank_map.h"
#include "gloo_rocm/core/settings.h"
#include "support/log.h"

namespace gloo_rocm {

/// Whether calls are traced or logged. If they are not, a call does not even read the clock.
inline bool is_tracing(const Settings& settings) {
  return settings.trace || is_logged(LogLevel::debug);
}

/// `describe_call` returns the call's name and its description.
template <class Describe>
void record_call(const Settings& settings, const RankMap& ranks, RealClock::time_point began,
                 const std::exception_ptr& error, bool may_overlap, Describe describe_call) noexcept
    try {
  const RealClock::time_point now = RealClock::now();
  const auto [name, description] = describe_call();
  const std::string group = ranks.title();
  const std::optional<int> global = ranks.global_rank(ranks.group().rank);
  const char* outcome = error ? " failed" : "";
  if (settings.trace)
    settings.trace->record(group, name, description + outcome, began, now, may_overlap);
  log(LogLevel::debug, "rank ", ranks.group().rank, " of ", group,
      global ? concat(" (global rank ", *global, ")") : "", ": ", description, outcome, " in ",
      std::chrono::floor<std::chrono::microseconds>(now - began).count(), " us");
} catch (const std::exception&) {
  return;  // A record that cannot be written must not fail the call.
}

}  // namespace gloo_rocm
