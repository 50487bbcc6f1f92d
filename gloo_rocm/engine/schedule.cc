#include "gloo_rocm/core/schedule.h"

#include <algorithm>
#include <map>

#include "gloo_rocm/group/link_set.h"

namespace gloo_rocm {
namespace {

std::vector<Schedule::Send> route_sends(const Round& round, const LinkSet& link_set,
                                        Traffic traffic) {
  std::vector<Schedule::Send> routed;
  int place = 0;
  for (const Send& send : round.sends) {
    std::map<Links*, std::size_t> multicasts;
    for (const int peer : send.peers) {
      Links* links = link_set.to(traffic, peer);
      const std::size_t index = links->multicasts()
                                    ? multicasts.try_emplace(links, routed.size()).first->second
                                    : routed.size();
      if (index == routed.size()) routed.push_back({links, {}, send.source, place});
      routed[index].peers.push_back(peer);
    }
    place += send.source.width();
  }
  return routed;
}

Schedule::Round schedule_round(const Round& round, const LinkSet& link_set, Traffic traffic) {
  Schedule::Round result{route_sends(round, link_set, traffic), {}, {}, round.is_ack};
  std::map<int, int> lender_of_slot;
  int place = 0;
  for (const auto& [peer, target, borrows] : round.receives) {
    if (borrows) lender_of_slot[target.slot] = static_cast<int>(result.receives.size());
    result.receives.push_back({link_set.to(traffic, peer), peer, target, place, borrows});
    place += target.width();
  }
  for (const Combine& combine : round.combines) {
    result.combines.push_back({combine.target, {}, combine.is_last, combine.inputs});
    for (const Operand& source : combine.sources) {
      const bool is_lent = source.area == Area::scratch && lender_of_slot.contains(source.slot);
      result.combines.back().sources.push_back(
          {source, is_lent ? lender_of_slot[source.slot] : -1});
    }
  }
  return result;
}

}  // namespace

Schedule make_schedule(const Plan& plan, const LinkSet& link_set, Traffic traffic) {
  Schedule schedule;
  const auto make_room = [&slots = schedule.scratch_slots](const Operand& target) {
    if (target.area == Area::scratch) slots = std::max(slots, target.slot + target.width());
  };
  for (const Round& planned : plan.rounds) {
    const auto& [sends, receives, combines, is_ack] =
        schedule.rounds.emplace_back(schedule_round(planned, link_set, traffic));
    schedule.most_transfers = std::max({schedule.most_transfers, sends.size(), receives.size()});
    if (is_ack) continue;
    for (const Schedule::Receive& receive : receives) make_room(receive.target);
    for (const Schedule::Combine& combine : combines) {
      make_room(combine.target);
      schedule.most_sources = std::max(schedule.most_sources, combine.sources.size());
    }
  }
  return schedule;
}

}  // namespace gloo_rocm
