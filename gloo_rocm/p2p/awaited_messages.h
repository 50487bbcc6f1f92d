// The pending sends and receives that a thread is waiting for. A receive that was posted early, and
// that nobody needs yet, does not make its peer late.
#pragma once

#include <algorithm>
#include <cstdint>
#include <map>
#include <ranges>
#include <utility>
#include <vector>

#include "gloo_rocm/core/operation.h"

namespace gloo_rocm {

class AwaitedMessages {
 public:
  /// A thread has begun to wait for the call, but may yet give up.
  void add(P2pCall& call) {
    if (call.place_among_awaited != 0) return;
    calls_.emplace_hint(calls_.end(), last_place_ + 1, &call);
    call.place_among_awaited = ++last_place_;
  }

  void remove(P2pCall& call) noexcept {
    if (call.place_among_awaited != 0) calls_.erase(std::exchange(call.place_among_awaited, 0));
  }

  /// Finds the calls that are awaited now. It looks only at the latest, to bound the cost.
  void update() {
    constexpr int kMostLookedAt = 64;
    peers_.clear();
    first_ = 0;
    next_change_ = Deadline::never();
    for (const auto& [place, call] :
         calls_ | std::views::reverse | std::views::take(kMostLookedAt)) {
      const Deadline end = call->awaited_until();
      if (end != Deadline::never() && end.has_passed()) continue;
      peers_.push_back(call->peer);
      first_ = place;
      next_change_ = std::min(next_change_, end);
    }
  }

  // These are as of the last update().

  /// Null if there is none, or it has ended.
  const P2pCall* oldest() const {
    const auto found = calls_.find(first_);
    return found == calls_.end() ? nullptr : found->second;
  }

  /// They may repeat, and may be kAnyRank.
  const std::vector<int>& peers() const { return peers_; }

  Deadline next_change() const { return next_change_; }

 private:
  std::map<std::uint64_t, const P2pCall*> calls_;
  std::uint64_t last_place_ = 0;
  std::uint64_t first_ = 0;
  std::vector<int> peers_;
  Deadline next_change_ = Deadline::never();
};

}  // namespace gloo_rocm
