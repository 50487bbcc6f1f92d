#include "gloo_rocm/p2p/sender_search.h"

#include <utility>

namespace gloo_rocm {

bool SenderSearch::advance(std::vector<bool> is_gone, bool is_awaited) {
  if (has_found_none_) return false;
  const auto [own, size] = connections_.group();
  is_gone[own] = true;
  for (const int rank : connections_.dead_ranks()) is_gone[rank] = true;
  std::vector<int> candidates;
  for (int i = 0; i < size && !connections_.are_all_peers_gone(); ++i) {
    if (const int rank = (first_candidate_ + i) % size; !is_gone[rank]) candidates.push_back(rank);
  }
  if (candidates.empty()) return conclude();

  if (search_) {
    if (!search_->has_ended()) return false;
    const std::optional<int> found = search_->found();
    if (!found) return conclude();
    search_.reset();
    first_candidate_ = *found;
    due_ = is_awaited ? Deadline::after(RankSearch::kBetween) : Deadline::never();
  } else if (due_.has_passed()) {
    using enum RankSearch::Answer;
    if (is_awaited)
      search_.emplace(connections_, std::move(candidates), std::initializer_list{present, silent});
    due_ = Deadline::never();
  } else if (is_awaited && due_ == Deadline::never()) {
    due_ = Deadline::after(RankSearch::kBeforeFirst);
  } else {
    return false;
  }
  return true;
}

// A rank may have sent its message and gone while this end of its link is still being set up. Or it
// may have left because of an error, whose notice is then on its way.
bool SenderSearch::conclude() {
  search_.reset();
  has_found_none_ = true;
  due_ = Deadline::after(timers::kNoticeGrace);
  return true;
}

}  // namespace gloo_rocm
