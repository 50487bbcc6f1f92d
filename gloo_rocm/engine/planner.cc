#include "gloo_rocm/engine/planner.h"

#include <algorithm>
#include <utility>

#include "gloo_rocm/plan/acks.h"

namespace gloo_rocm {
namespace {

// A program that goes through every root of a large group must not keep a plan for each.
constexpr std::size_t kMostRoutes = 256;

}  // namespace

void Planner::choose(const PlanKey& brief, std::chrono::milliseconds timeout) {
  const CallTraits& traits = brief.traits;
  const Topology& topology = mesh_.topology();
  algorithm_ = brief.algorithm;
  int rails = 1;
  if (brief.kind == PlanKey::Kind::collective) {
    if (algorithm_ == Algorithm::automatic)
      algorithm_ = mesh_.settings().tuning.choose(traits, topology);
    rails = std::min(brief.most_rails, choose_rails(traits, topology, algorithm_));
  }
  const PlanArgs args{mesh_.group(), brief.root, &topology.hosts,
                      choose_hierarchy(traits, topology, algorithm_), brief.is_in_place};
  const bool fetches = brief.kind == PlanKey::Kind::fold && traits.is_on_device;
  const bool is_shared = brief.staging == GpuPath::ipc;

  route_ = nullptr;
  const Key key{brief.kind, traits.collective,           algorithm_, args.hierarchy,
                args.root,  args.is_in_place || fetches, is_shared,  rails};
  auto found = routes_.find(key);
  if (found == routes_.end()) {
    if (routes_.size() == kMostRoutes) routes_.clear();
    Plan plan = is_shared ? plan_to_share(brief, args) : plan_for(brief, args);
    std::vector<int> peers = plan.peers();
    Route route{std::move(plan), rails, std::move(peers)};
    strike_off_linked_peers(route);
    for (int rail = 0; rail < rails && !route.missing_peers.empty(); ++rail)
      mesh_.want(on_rail(traffic_, rail), route.missing_peers, timeout);
    found = routes_.emplace(key, std::move(route)).first;
  }
  route_ = &found->second;
  tiling_ = choose_tiling(traits, topology, route_->plan.shape, brief.staging, rails);
  rails_ = std::min<std::size_t>(rails, tiling_.slice_count());
  brief_ = brief;
}

Plan Planner::plan_for(const PlanKey& brief, const PlanArgs& args) const {
  if (brief.kind == PlanKey::Kind::copy) return copy_shares(brief.root);
  if (brief.kind == PlanKey::Kind::fold) return fold_shares(brief.root, brief.traits.is_on_device);
  return make_plan(*find_algorithm(brief.traits.collective, algorithm_), args);
}

// All ranks must cut alike, so each works out what every other holds. There are few of them.
Plan Planner::plan_to_share(const PlanKey& brief, PlanArgs args) const {
  Plan plan = plan_for(brief, args);
  plan.shape.width = 1;
  for (args.group.rank = 0; args.group.rank < args.group.size; ++args.group.rank) {
    for (const bool is_in_place : {false, true}) {
      args.is_in_place = is_in_place;
      plan.shape.width = std::max(plan.shape.width, blocks_held(plan_for(brief, args)));
    }
  }
  const bool is_one_hop = is_pairwise(brief.traits.collective) && algorithm_ == Algorithm::direct;
  add_acks(plan, mesh_.group(), !is_one_hop);
  return plan;
}

void Planner::strike_off_linked_peers(Route& route) const {
  // A tagged call has one rail, and must leave the others alone: an untagged job may be on them.
  if (route.rails > 1) mesh_.links().catch_up();
  std::erase_if(route.missing_peers, [&](int peer) {
    for (int rail = 0; rail < route.rails; ++rail) {
      if (mesh_.links().to(on_rail(traffic_, rail), peer) == nullptr) return false;
    }
    return true;
  });
}

// Only a link that exists can tell which kind it is, and so whether it multicasts.
void Planner::try_to_schedule() {
  strike_off_linked_peers(*route_);
  if (!route_->missing_peers.empty()) return;
  for (int rail = 0; rail < route_->rails; ++rail)
    route_->schedules.push_back(
        make_schedule(route_->plan, mesh_.links(), on_rail(traffic_, rail)));
  route_->plan.rounds = std::vector<Round>();
}

}  // namespace gloo_rocm
