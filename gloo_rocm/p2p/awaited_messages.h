// The pending sends and receives that a thread is waiting for. A receive that was posted early, and
// that nobody needs yet, does not make its peer late.
#pragma once

#include <cstdint>
#include <map>
#include <utility>

#include "gloo_rocm/core/operation.h"

namespace gloo_rocm {

class AwaitedMessages {
 public:
  void add(P2pCall& call) {
    if (call.place_among_awaited != 0) return;
    const auto count = counts_.try_emplace(call.peer).first;
    calls_.emplace_hint(calls_.end(), last_place_ + 1, &call);
    call.place_among_awaited = ++last_place_;
    ++count->second;
  }

  void remove(P2pCall& call) noexcept {
    if (call.place_among_awaited == 0) return;
    calls_.erase(std::exchange(call.place_among_awaited, 0));
    if (const auto count = counts_.find(call.peer); --count->second == 0) counts_.erase(count);
  }

  /// Null if there is none.
  const P2pCall* oldest() const { return calls_.empty() ? nullptr : calls_.begin()->second; }

  /// By peer, which may be kAnyRank.
  const std::map<int, std::size_t>& counts() const { return counts_; }

 private:
  std::map<std::uint64_t, const P2pCall*> calls_;
  std::map<int, std::size_t> counts_;
  std::uint64_t last_place_ = 0;
};

}  // namespace gloo_rocm
