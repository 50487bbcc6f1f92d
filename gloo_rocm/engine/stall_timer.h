// Times a collective that makes no progress. It has the awaited ranks probed, warns, and at last
// throws the timeout.
#pragma once

#include <chrono>
#include <string>
#include <vector>

#include "gloo_rocm/group/connections.h"

namespace gloo_rocm {

class StallTimer {
 public:
  void restart();

  Clock::time_point start() const { return start_; }

  /// When check() next has something to do.
  Deadline due(std::chrono::milliseconds timeout) const;

  /// `late` has the awaited ranks, and `where` is such as "in call #7". Throws CallTimeout.
  void check(Connections& connections, std::chrono::milliseconds timeout, const std::string& call,
             const std::string& where, const std::vector<int>& late, CallTimeout::Kind kind);

 private:
  Deadline end_of(std::chrono::milliseconds timeout) const;

  Clock::time_point start_;
  Deadline next_probe_ = Deadline::never();
  bool has_warned_ = false;
};

}  // namespace gloo_rocm
