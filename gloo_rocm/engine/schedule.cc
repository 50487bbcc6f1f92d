#include "gloo_rocm/engine/schedule.h"

#include <algorithm>
#include <iterator>
#include <map>
#include <utility>

#include "gloo_rocm/engine/tag_proposal.h"

namespace gloo_rocm {
namespace {

// A send to several peers becomes one send for each peer, or one for all whose links multicast.
std::vector<Schedule::Send> schedule_sends(const Round& round, const LinkSet& link_set,
                                           Traffic traffic) {
  std::vector<Schedule::Send> sends;
  int place = 0;
  for (const Send& send : round.sends) {
    std::map<Links*, std::size_t> multicasts;
    for (const int peer : send.peers) {
      Links* links = link_set.to(traffic, peer);
      const std::size_t index = links->multicasts()
                                    ? multicasts.try_emplace(links, sends.size()).first->second
                                    : sends.size();
      if (index == sends.size()) sends.push_back({links, {}, send.source, place});
      sends[index].peers.push_back(peer);
    }
    place += send.source.width();
  }
  return sends;
}

Schedule::Round schedule_round(const Round& round, const LinkSet& link_set, Traffic traffic) {
  Schedule::Round result{schedule_sends(round, link_set, traffic), {}, {}};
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

bool is_all_pairs(const Round& round, Group group) {
  std::vector<int> targets;
  std::vector<int> sources;
  for (const Send& send : round.sends) std::ranges::copy(send.peers, std::back_inserter(targets));
  for (const Receive& receive : round.receives) sources.push_back(receive.peer);
  if (std::ssize(sources) != group.size - 1) return false;
  const std::vector<int> others = group.others();
  return std::ranges::is_permutation(targets, others) &&
         std::ranges::is_permutation(sources, others);
}

// All of the plan's links must exist for `traffic`.
Schedule make_schedule(const Plan& plan, const LinkSet& link_set, Traffic traffic) {
  Schedule schedule;
  const auto make_room = [&slots = schedule.scratch_slots](const Operand& target) {
    if (target.area == Area::scratch) slots = std::max(slots, target.slot + target.width());
  };
  for (const Round& planned : plan.rounds) {
    const auto& [sends, receives, combines] =
        schedule.rounds.emplace_back(schedule_round(planned, link_set, traffic));
    schedule.most_transfers = std::max({schedule.most_transfers, sends.size(), receives.size()});
    for (const Schedule::Receive& receive : receives) make_room(receive.target);
    for (const Schedule::Combine& combine : combines) {
      make_room(combine.target);
      schedule.most_sources = std::max(schedule.most_sources, combine.sources.size());
    }
  }
  return schedule;
}

}  // namespace

PendingSchedules::PendingSchedules(Connections& connections, Traffic traffic, Plan plan, int rails,
                                   std::chrono::milliseconds timeout)
    : connections_(connections),
      traffic_(traffic),
      plan_(std::move(plan)),
      rails_(rails),
      missing_peers_(plan_.peers()) {
  update_missing_peers();
  for (int rail = 0; rail < rails && !missing_peers_.empty(); ++rail)
    connections.connect(on_rail(traffic, rail), missing_peers_, timeout);
}

void PendingSchedules::update_missing_peers() {
  if (rails_ > 1) connections_.links().catch_up(traffic_);
  std::erase_if(missing_peers_, [&](int peer) {
    for (int rail = 0; rail < rails_; ++rail) {
      if (connections_.links().to(on_rail(traffic_, rail), peer) == nullptr) return false;
    }
    return true;
  });
}

void PendingSchedules::try_to_schedule() {
  update_missing_peers();
  if (!missing_peers_.empty()) return;
  for (int rail = 0; rail < rails_; ++rail)
    schedules_.push_back(make_schedule(plan_, connections_.links(), on_rail(traffic_, rail)));
  const Group group = connections_.group();
  schedules_.front().begins_with_all_pairs =
      group.size <= kLargestProposingGroup && is_all_pairs(plan_.rounds.front(), group);
  plan_.rounds = std::vector<Round>();
}

}  // namespace gloo_rocm
