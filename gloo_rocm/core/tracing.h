// Putting a call that has ended into the trace and the log.
#pragma once

#include <chrono>
#include <exception>

#include "gloo_rocm/group/connections.h"
#include "support/log.h"

namespace gloo_rocm {

/// If not, a call does not even look at the clock.
inline bool is_observed(const Settings& settings) {
  return settings.trace || is_logged(LogLevel::debug);
}

/// `describe_call` returns its name, and its description.
template <class Describe>
void record_call(const Mesh& mesh, Clock::time_point began, const std::exception_ptr& error,
                 bool may_overlap, Describe describe_call) noexcept try {
  const Clock::time_point now = Clock::now();
  const auto [name, description] = describe_call();
  const std::string group = "world" + mesh.directory().path();
  const char* outcome = error ? " failed" : "";
  if (const auto& trace = mesh.settings().trace)
    trace->record(group, name, description + outcome, began, now, may_overlap);
  log(LogLevel::debug, "rank ", mesh.group().rank, " of ", group, ": ", description, outcome,
      " in ", std::chrono::floor<std::chrono::microseconds>(now - began).count(), " us");
} catch (const std::exception&) {
  return;  // No call fails for want of a record.
}

}  // namespace gloo_rocm
