// Finds out whether any rank is left that could send to a receive from any rank. It is needed only
// while this rank has no link to such a rank, since a link would show when that rank goes.
#pragma once

#include <optional>
#include <vector>

#include "gloo_rocm/p2p/rank_search.h"

namespace gloo_rocm {

class SenderSearch {
 public:
  explicit SenderSearch(Connections& connections) : connections_(connections) {}

  /// `is_gone` says, by rank, whose link has shown that it sends no more. Other ranks are asked
  /// only if a thread is waiting. Returns whether due() has changed.
  bool advance(std::vector<bool> is_gone, bool is_awaited);

  /// When to call advance() again at the latest.
  Deadline due() const { return due_; }

  bool is_none_left() const { return has_found_none_ && due_.has_passed(); }

 private:
  bool conclude();

  Connections& connections_;
  int first_candidate_ = 0;  // The rank that the last search has found.
  std::optional<RankSearch> search_;
  bool has_found_none_ = false;
  Deadline due_ = Deadline::never();
};

}  // namespace gloo_rocm
