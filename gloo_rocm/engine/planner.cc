#include "gloo_rocm/engine/planner.h"

#include <algorithm>
#include <utility>

#include "gloo_rocm/plan/receipts.h"

namespace gloo_rocm {
namespace {

// A program that goes through every root of a large group must not keep a plan for each.
constexpr std::size_t kMostRoutes = 256;

}  // namespace

void Planner::choose(const Brief& brief, std::chrono::milliseconds timeout) {
  const Request& request = brief.request;
  const Topology& topology = mesh_.topology();
  algorithm_ = brief.algorithm;
  int rails = 1;
  if (brief.kind == Brief::Kind::collective) {
    if (algorithm_ == Algorithm::automatic)
      algorithm_ = mesh_.settings().tuning.choose(request, topology);
    rails = std::min(brief.most_rails, choose_rails(request, topology, algorithm_));
  }
  const Role role{mesh_.group(), brief.root, &topology.hosts,
                  choose_across(request, topology, algorithm_), brief.is_in_place};
  const bool fetches = brief.kind == Brief::Kind::fold && request.is_on_device;
  const bool is_shared = brief.staging == Staging::shared;

  route_ = nullptr;
  const Key key{brief.kind, request.collective,          algorithm_, role.across,
                role.root,  role.is_in_place || fetches, is_shared,  rails};
  auto found = routes_.find(key);
  if (found == routes_.end()) {
    if (routes_.size() == kMostRoutes) routes_.clear();
    Plan plan = is_shared ? plan_to_share(brief, role) : plan_for(brief, role);
    std::vector<int> peers = plan.peers();
    Route route{std::move(plan), rails, std::move(peers)};
    strike_off_linked_peers(route);
    for (int rail = 0; rail < rails && !route.missing_peers.empty(); ++rail)
      mesh_.want(on_rail(traffic_, rail), route.missing_peers, timeout);
    found = routes_.emplace(key, std::move(route)).first;
  }
  route_ = &found->second;
  tiling_ = choose_tiling(request, topology, route_->plan.shape, brief.staging, rails);
  rails_ = std::min<std::size_t>(rails, tiling_.slice_count());
  brief_ = brief;
}

Plan Planner::plan_for(const Brief& brief, const Role& role) const {
  if (brief.kind == Brief::Kind::copy) return copy_shares(brief.root);
  if (brief.kind == Brief::Kind::fold) return fold_shares(brief.root, brief.request.is_on_device);
  return make_plan(*find_recipe(brief.request.collective, algorithm_), role);
}

// All ranks must cut alike, so each works out what every other holds. There are few of them.
Plan Planner::plan_to_share(const Brief& brief, Role role) const {
  Plan plan = plan_for(brief, role);
  plan.shape.width = 1;
  for (role.group.rank = 0; role.group.rank < role.group.size; ++role.group.rank) {
    for (const bool is_in_place : {false, true}) {
      role.is_in_place = is_in_place;
      plan.shape.width = std::max(plan.shape.width, blocks_held(plan_for(brief, role)));
    }
  }
  const bool is_one_hop = is_pairwise(brief.request.collective) && algorithm_ == Algorithm::direct;
  add_receipts(plan, mesh_.group(), !is_one_hop);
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
