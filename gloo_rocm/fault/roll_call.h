// How the ranks of shrink_to() wait until all of them have asked for the same members. The lowest
// member asks the others, and they ask the lowest member.
#pragma once

#include <chrono>
#include <cstdint>
#include <functional>
#include <string>
#include <vector>

#include "control/event_loop.h"
#include "gloo_rocm/core/rank_map.h"

namespace gloo_rocm {

/// Where a rank stands on one list of members. Everything here needs the event loop's lock.
struct RollCall {
  std::uint64_t attempt = 0;  ///< A rank that has given up early is behind, and catches up.
  bool is_present = false;

  // What the lowest member has found. It is complete if it is present and misses nobody.
  std::vector<int> missing{};
  std::vector<int> gone{};

  /// Blocks until all `members` have called it with the same `name`, in the same attempt, or until
  /// `is_called_off`. Throws RemoteError.
  void await(EventLoop& loop, EventLoop::Lock& lock, const RankMap& ranks, const std::string& name,
             const std::vector<int>& members, std::chrono::milliseconds timeout,
             const std::function<bool()>& is_called_off = {});

  /// The group that await() was for could not be started.
  void end_attempt() { *this = {attempt + 1}; }

  void write(WireWriter& writer) const;
  static RollCall read(WireReader& reader, int group_size);
};

}  // namespace gloo_rocm
