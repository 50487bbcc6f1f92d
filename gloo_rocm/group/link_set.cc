#include "gloo_rocm/group/link_set.h"

#include <utility>

#include "gloo_rocm/plan/selection.h"
#include "support/text.h"

namespace gloo_rocm {

static_assert(kSharedMemoryRoundBytes <= Links::kMostLentPerRound);

std::string describe(Traffic traffic) {
  if (is_for_messages(traffic))
    return traffic == Traffic::messages ? "messages" : "the higher rank's messages";
  const char* kind = traffic >= Traffic::enqueued             ? "enqueued collectives"
                     : traffic >= Traffic::tagged_collectives ? "tagged collectives"
                                                              : "collectives";
  return rail_of(traffic) == 0 ? kind : concat("rail ", rail_of(traffic), " of ", kind);
}

LinkSet::LinkSet(Group group) : group_size_(group.size) {
  std::vector<Links*>& for_messages = traffics_[index_of(Traffic::messages)].by_peer;
  for_messages.resize(group.size);
  for_messages[group.rank] = &self_;
}

void LinkSet::add(NewLink link) {
  if (rail_of(link.traffic) == 0) return attach(link);
  set_aside_.push_back(std::move(link));
}

void LinkSet::catch_up(Traffic traffic) {
  for (NewLink& link : std::exchange(set_aside_, {})) {
    const bool is_due = link.traffic == on_rail(traffic, rail_of(link.traffic));
    is_due ? attach(link) : set_aside_.push_back(std::move(link));
  }
}

void LinkSet::abandon() noexcept {
  for (const TrafficLinks& traffic : traffics_) {
    for (const auto& links : traffic.kinds) links->abandon();
  }
}

void LinkSet::attach(const NewLink& link) {
  TrafficLinks& links = traffics_[index_of(link.traffic)];
  links.by_peer.resize(group_size_);
  links.by_peer[link.peer] = &link.link->attach(links.kinds);
}

}  // namespace gloo_rocm
