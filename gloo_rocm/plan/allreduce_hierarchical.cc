// The allreduce for several ranks on each of several hosts.

#include <algorithm>
#include <utility>

#include "gloo_rocm/plan/algorithms.h"
#include "gloo_rocm/plan/patterns.h"

namespace gloo_rocm {
namespace {

// More rounds than any allreduce among hosts takes.
constexpr int kRoundsAcross = 64;

// Has the ranks that lead `shard` on each host run `across` on it, in place in the output.
void run_across(PlanBuilder& plan, Plan across, const Hosts& hosts, int shard) {
  const auto leader = [&](int& host) { host = hosts.ranks_on(host)[shard]; };
  const auto shift = [&](Operand& operand) {
    if (operand.area == Area::input) operand.area = Area::output;
    operand.blocks.first += shard * across.shape.blocks;
  };
  for (Round& round : across.rounds) {
    ++round.number;
    for (auto& [peers, source] : round.sends) {
      std::ranges::for_each(peers, leader);
      shift(source);
    }
    for (Receive& receive : round.receives) {
      leader(receive.peer);
      shift(receive.target);
    }
    for (Combine& combine : round.combines) {
      shift(combine.target);
      std::ranges::for_each(combine.sources, shift);
    }
    plan.add(std::move(round));
  }
}

}  // namespace

// The buffer is cut into shards, each led by one rank of every host. A leader reduces its shard
// within the host, allreduces it with the other hosts' leaders, and hands it to its neighbours. So
// a host sends what a single rank would.
Plan hierarchical_allreduce(const PlanArgs& args) {
  if (args.hierarchy.levels > 0) return allreduce_by_levels(args, args.hosts);
  const Hosts& hosts = *args.hosts;
  const int rank = args.group.rank;
  const std::vector<int>& local = hosts.local_ranks(rank);
  Plan across = make_plan(*find_algorithm(Collective::allreduce, args.hierarchy.algorithm),
                          {hosts.host_group(rank)});

  const int span = across.shape.blocks;
  const int shards = args.hierarchy.shards;
  const auto blocks_of = [span](int shard) { return Blocks{shard * span, span}; };
  const int own = static_cast<int>(std::ranges::find(local, rank) - local.begin());
  const int width = std::max((hosts.most() - 1) * span, across.shape.width);

  PlanBuilder plan({.blocks = shards * span, .width = width});
  for (int shard = 0; shard < shards; ++shard) {
    if (shard != own) plan.send({local[shard]}, input(blocks_of(shard)));
  }
  if (own < shards) {
    plan.combine(output(blocks_of(own)), borrow_from(plan, local, rank, input(blocks_of(own))));
    run_across(plan, std::move(across), hosts, own);
  }
  plan.go_to_round(1 + kRoundsAcross);
  if (own < shards) plan.send(hosts.local_peers(rank), output(blocks_of(own)));
  for (int shard = 0; shard < shards; ++shard) {
    if (shard != own) plan.receive(local[shard], output(blocks_of(shard)));
  }
  return plan.finish();
}

}  // namespace gloo_rocm
