#include "gloo_rocm/engine/stall_timer.h"

#include <algorithm>
#include <utility>

#include "gloo_rocm/core/operation.h"
#include "support/log.h"
#include "support/text.h"

namespace gloo_rocm {
namespace {

// A stalled call is probed soon, and then at longer intervals.
constexpr std::chrono::milliseconds kFirstProbe{100};
constexpr std::chrono::milliseconds kLongestBetweenProbes{600};
constexpr std::chrono::seconds kStallWarning{10};

}  // namespace

void StallTimer::restart() {
  start_ = Clock::now();
  next_probe_ = Deadline::at(start_ + kFirstProbe);
  has_warned_ = false;
}

Deadline StallTimer::end_of(std::chrono::milliseconds timeout) const {
  return Deadline::after(timeout -
                         std::chrono::floor<std::chrono::milliseconds>(Clock::now() - start_));
}

Deadline StallTimer::due(std::chrono::milliseconds timeout) const {
  return std::min(end_of(timeout), next_probe_);
}

void StallTimer::check(Connections& connections, std::chrono::milliseconds timeout,
                       const std::string& call, const std::string& where,
                       const std::vector<int>& late, CallTimeout::Kind kind) {
  const auto waited = [&](std::chrono::milliseconds time) {
    return concat("rank ", connections.group().rank, " waited ", describe(time), " ", where,
                  " for ",
                  late.empty()       ? kWaitsForGpu
                  : late.size() == 1 ? connections.name(late.front())
                                     : describe_ranks(late));
  };
  if (end_of(timeout).has_passed()) throw CallTimeout(waited(timeout), late, kind);
  const Clock::duration stall = Clock::now() - start_;
  if (stall >= kStallWarning && !std::exchange(has_warned_, true))
    log(LogLevel::warning, waited(kStallWarning), ", and still does: ", call);
  connections.probe();
  next_probe_ = Deadline::after(kLongestBetweenProbes).at_most(stall);
}

}  // namespace gloo_rocm
