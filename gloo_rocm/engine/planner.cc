#include "gloo_rocm/engine/planner.h"

#include <algorithm>
#include <utility>

namespace gloo_rocm {
namespace {

// A program that goes through every root of a large group must not keep a plan for each.
constexpr std::size_t kMostCachedPlans = 256;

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
  Schedule::Round result{schedule_sends(round, link_set, traffic), {}, {}, round.is_ack};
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

// All of the plan's links must exist for `traffic`.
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

}  // namespace

void Planner::resolve(const PlanKey& key, std::chrono::milliseconds timeout) {
  const CallTraits& traits = key.traits;
  const Topology& topology = connections_.topology();
  algorithm_ = key.algorithm;
  int rails = 1;
  if (key.kind == PlanKey::Kind::collective) {
    if (algorithm_ == Algorithm::automatic)
      algorithm_ = connections_.settings().tuning.choose(traits, topology);
    rails = std::min(key.most_rails, choose_rails(traits, topology, algorithm_));
  }
  const PlanArgs args{connections_.group(), key.root, &topology.hosts,
                      choose_hierarchy(traits, topology, algorithm_), key.is_in_place};
  const bool fetches = key.kind == PlanKey::Kind::fold && traits.is_on_device;
  const bool is_ipc = key.gpu_path == GpuPath::ipc;

  cached_ = nullptr;
  const CacheKey cache_key{key.kind,  traits.collective,           algorithm_, args.hierarchy,
                           args.root, args.is_in_place || fetches, is_ipc,     rails};
  auto found = cache_.find(cache_key);
  if (found == cache_.end()) {
    if (cache_.size() == kMostCachedPlans) cache_.clear();
    Plan plan = is_ipc ? plan_for_ipc(key, args) : plan_for(key, args);
    std::vector<int> peers = plan.peers();
    CachedPlan cached{std::move(plan), rails, std::move(peers)};
    update_missing_peers(cached);
    for (int rail = 0; rail < rails && !cached.missing_peers.empty(); ++rail)
      connections_.connect(on_rail(traffic_, rail), cached.missing_peers, timeout);
    found = cache_.emplace(cache_key, std::move(cached)).first;
  }
  cached_ = &found->second;
  tiling_ = choose_tiling(traits, topology, cached_->plan.shape, key.gpu_path, rails);
  rails_ = std::min<std::size_t>(rails, tiling_.slice_count());
  key_ = key;
}

Plan Planner::plan_for(const PlanKey& key, const PlanArgs& args) const {
  if (key.kind == PlanKey::Kind::copy) return copy_shares(key.root);
  if (key.kind == PlanKey::Kind::fold) return fold_shares(key.root, key.traits.is_on_device);
  return make_plan(*find_algorithm(key.traits.collective, algorithm_), args);
}

// All ranks must choose the same tiles, so each rank works out how many blocks every rank holds.
// That is cheap, because IPC groups are small.
Plan Planner::plan_for_ipc(const PlanKey& key, PlanArgs args) const {
  Plan plan = plan_for(key, args);
  plan.shape.width = 1;
  for (args.group.rank = 0; args.group.rank < args.group.size; ++args.group.rank) {
    for (const bool is_in_place : {false, true}) {
      args.is_in_place = is_in_place;
      plan.shape.width = std::max(plan.shape.width, blocks_held(plan_for(key, args)));
    }
  }
  const bool is_one_hop = is_pairwise(key.traits.collective) && algorithm_ == Algorithm::direct;
  add_acks(plan, connections_.group(), !is_one_hop);
  return plan;
}

void Planner::update_missing_peers(CachedPlan& cached) const {
  // A tagged call has one rail. It must not touch the other rails' links, which an untagged task
  // may be using.
  if (cached.rails > 1) connections_.links().catch_up();
  std::erase_if(cached.missing_peers, [&](int peer) {
    for (int rail = 0; rail < cached.rails; ++rail) {
      if (connections_.links().to(on_rail(traffic_, rail), peer) == nullptr) return false;
    }
    return true;
  });
}

// A schedule needs the links to exist, because their kind decides whether a send is a multicast.
void Planner::try_to_schedule() {
  update_missing_peers(*cached_);
  if (!cached_->missing_peers.empty()) return;
  for (int rail = 0; rail < cached_->rails; ++rail)
    cached_->schedules.push_back(
        make_schedule(cached_->plan, connections_.links(), on_rail(traffic_, rail)));
  cached_->plan.rounds = std::vector<Round>();
}

}  // namespace gloo_rocm
