// Allreduces, of three kinds.
//
// The ordered algorithms (all_pairs, star, bruck, relay, direct) bring all P inputs of an element
// together and combine them once, in rank order. They differ only in how the inputs travel, so they
// all give the same bits.
//
// The unordered algorithms (recursive_doubling, halving_doubling, ring) are for large groups. Each
// round combines two partial results, so a rank talks to few peers. Every partial result is
// rounded, and the order depends on the algorithm.
//
// The hierarchical algorithm is for several ranks on each of several hosts.

#include <algorithm>
#include <bit>
#include <utility>

#include "gloo_rocm/plan/algorithms.h"
#include "gloo_rocm/plan/patterns.h"

namespace gloo_rocm {
namespace {

int largest_power_of_two(Group group) {
  return static_cast<int>(std::bit_floor(static_cast<unsigned>(group.size)));
}

// Runs `rounds` rounds of `exchange` among the first 2^k ranks. Each extra rank hands its input to
// a partner among those ranks first, and gets the result back at the end. `exchange` is told which
// area holds this rank's contribution.
template <class Exchange>
Plan among_power_of_two(Group group, Shape shape, int rounds, Exchange exchange) {
  PlanBuilder plan(shape);
  const Blocks all{0, shape.blocks};
  const int participants = largest_power_of_two(group);
  const int partner = group.rank ^ participants;
  if (group.rank >= participants) {
    plan.send({partner}, input(all));
    plan.next_round(1 + rounds);
    plan.receive(partner, output(all));
    return plan.finish();
  }
  const bool has_extra = partner < group.size;
  if (has_extra) plan.combine(output(all), {input(all), plan.borrow(partner, input(all))});
  plan.next_round();
  exchange(plan, has_extra ? Area::output : Area::input);
  if (has_extra) plan.send({partner}, output(all));
  return plan.finish();
}

// More rounds than any allreduce among hosts takes.
constexpr int kInterHostRounds = 64;

// Adds the rounds of `inter_host`, a plan whose ranks are hosts. On each host, the rank that leads
// `shard` runs those rounds on that shard, in place in the output.
void add_inter_host_rounds(PlanBuilder& plan, Plan inter_host, const Hosts& hosts, int shard) {
  const auto leader = [&](int& host) { host = hosts.ranks_on(host)[shard]; };
  const auto shift = [&](Operand& operand) {
    if (operand.area == Area::input) operand.area = Area::output;
    operand.blocks.first += shard * inter_host.shape.blocks;
  };
  for (Round& round : inter_host.rounds) {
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

// One round: everyone sends everything to everyone. P-1 buffers sent per rank.
Plan all_pairs_allreduce(const PlanArgs& args) {
  const Group group = args.group;
  PlanBuilder plan({.blocks = 1, .width = group.size - 1});
  plan.send(group.others(), input());
  reduce_from_all(plan, group, {}, output());
  return plan.finish();
}

// Two rounds, into rank 0 and out again. 2(P-1) messages in all, the fewest possible.
Plan star_allreduce(const PlanArgs& args) {
  const Group group = args.group;
  PlanBuilder plan({.blocks = 1, .width = group.size - 1});
  if (group.rank == 0) {
    reduce_from_all(plan, group, {}, output());
    plan.next_round();
    plan.send(group.others(), output());
  } else {
    plan.send({0}, input());
    plan.next_round();
    plan.receive(0, output());
  }
  return plan.finish();
}

// Sends as many bytes as all_pairs, in log P messages.
Plan bruck_allreduce(const PlanArgs& args) {
  const Group group = args.group;
  PlanBuilder plan({.blocks = 1, .width = group.size});
  gather_in_slots(plan, group, input());
  std::vector<Operand> sources(group.size);
  for (int slot = 0; slot < group.size; ++slot) sources[group.at(slot)] = bundle(slot);
  plan.reduce(output(), std::move(sources));
  return plan.finish();
}

// Like direct, but in 2 log P messages. Other ranks relay the inputs, so each rank sends about
// (log P) / 2 - 1 buffers more.
Plan relay_allreduce(const PlanArgs& args) {
  const Group group = args.group;
  PlanBuilder plan({.blocks = group.size, .width = 2 * group.size, .has_equal_blocks = true});
  reduce_relayed_block(plan, group, output({group.rank}));
  plan.next_round();
  gather_in_slots(plan, group, output({group.rank}));
  for (int slot = 1; slot < group.size; ++slot) plan.copy(output({group.at(slot)}), bundle(slot));
  return plan.finish();
}

// Two rounds: rank r reduces block r, then shares it. 2(P-1)/P of the buffer sent per rank.
Plan direct_allreduce(const PlanArgs& args) {
  const Group group = args.group;
  PlanBuilder plan({.blocks = group.size, .width = group.size - 1});
  reduce_own_block(plan, group, output({group.rank}));
  plan.next_round();
  plan.send(group.others(), output({group.rank}));
  for (const int peer : group.others()) plan.receive(peer, output({peer}));
  return plan.finish();
}

// log P rounds, each swapping the whole buffer with a partner twice as far away.
Plan recursive_doubling_allreduce(const PlanArgs& args) {
  const Group group = args.group;
  const int participants = largest_power_of_two(group);
  const int rounds = std::countr_zero(static_cast<unsigned>(participants));
  return among_power_of_two(group, {}, rounds, [&](PlanBuilder& plan, Area start) {
    Operand mine{start, {}};
    for (int distance = 1; distance < participants; distance *= 2) {
      const int partner = group.rank ^ distance;
      plan.send({partner}, mine);
      const Operand theirs = plan.borrow(partner);
      // Both partners put the lower rank first, so that they compute the same expression.
      plan.combine(output(),
                   partner < group.rank ? std::vector{theirs, mine} : std::vector{mine, theirs},
                   /*is_last=*/2 * distance == participants);
      plan.next_round();
      mine = output();
    }
  });
}

// log P rounds that each give away half of what is left, then log P rounds that gather the reduced
// parts. 2(P-1)/P of the buffer sent per rank when P is a power of two.
Plan halving_doubling_allreduce(const PlanArgs& args) {
  const Group group = args.group;
  const int participants = largest_power_of_two(group);
  const int rounds = 2 * std::countr_zero(static_cast<unsigned>(participants));
  const Shape shape{.blocks = participants,
                    .width = participants == group.size ? participants / 2 : participants};
  return among_power_of_two(group, shape, rounds, [&](PlanBuilder& plan, Area area) {
    Blocks kept{0, participants};
    const auto other_half = [&kept] { return Blocks{kept.first ^ kept.count, kept.count}; };
    for (int distance = 1; distance < participants; distance *= 2) {
      const int partner = group.rank ^ distance;
      kept.count /= 2;
      if (partner < group.rank) kept = other_half();
      plan.send({partner}, {area, other_half()});
      plan.combine(output(kept), {{area, kept}, plan.borrow(partner, output(kept))},
                   /*is_last=*/kept.count == 1);
      plan.next_round();
      area = Area::output;
    }
    for (int distance = participants / 2; distance >= 1; distance /= 2) {
      const int partner = group.rank ^ distance;
      plan.send({partner}, output(kept));
      plan.receive(partner, output(other_half()));
      plan.next_round();
      kept = {kept.first & ~kept.count, 2 * kept.count};
    }
  });
}

// 2(P-1) rounds: each block goes once round the ring to be reduced and once more to be shared.
// 2(P-1)/P of the buffer sent per rank for any P, all of it to one neighbour.
Plan ring_allreduce(const PlanArgs& args) {
  const Group group = args.group;
  PlanBuilder plan({.blocks = group.size, .width = 1, .is_order_per_block = true});
  const int left = group.at(-1);
  const int right = group.at(1);
  for (int hop = 0; hop < group.size - 1; ++hop) {
    const Blocks leaving{group.at(-hop)};
    const Blocks arriving{group.at(-hop - 1)};
    plan.send({right}, hop == 0 ? input(leaving) : output(leaving));
    plan.combine(output(arriving), {plan.borrow(left, input(arriving)), input(arriving)},
                 /*is_last=*/hop + 2 == group.size);
    plan.next_round();
  }
  for (int hop = 0; hop < group.size - 1; ++hop) {
    plan.send({right}, output({group.at(1 - hop)}));
    plan.receive(left, output({group.at(-hop)}));
    plan.next_round();
  }
  return plan.finish();
}

// The buffer is cut into shards, each led by one rank of every host. A leader reduces its shard
// within the host, allreduces it with the other hosts' leaders, and sends it to the other local
// ranks. So a host sends only as much as a single rank would.
Plan hierarchical_allreduce(const PlanArgs& args) {
  if (args.hierarchy.levels > 0) return multilevel_allreduce(args);
  const Hosts& hosts = *args.hosts;
  const int rank = args.group.rank;
  const std::vector<int>& local = hosts.local_ranks(rank);
  Plan inter_host = make_plan(*find_algorithm(Collective::allreduce, args.hierarchy.algorithm),
                              {hosts.host_group(rank)});

  const int blocks_per_shard = inter_host.shape.blocks;
  const int shards = args.hierarchy.shards;
  const auto blocks_of = [blocks_per_shard](int shard) {
    return Blocks{shard * blocks_per_shard, blocks_per_shard};
  };
  const int own = static_cast<int>(std::ranges::find(local, rank) - local.begin());
  const int width = std::max((hosts.most() - 1) * blocks_per_shard, inter_host.shape.width);

  PlanBuilder plan({.blocks = shards * blocks_per_shard, .width = width});
  for (int shard = 0; shard < shards; ++shard) {
    if (shard != own) plan.send({local[shard]}, input(blocks_of(shard)));
  }
  if (own < shards) {
    plan.combine(output(blocks_of(own)), borrow_from(plan, local, rank, input(blocks_of(own))));
    add_inter_host_rounds(plan, std::move(inter_host), hosts, own);
  }
  plan.go_to_round(1 + kInterHostRounds);
  if (own < shards) plan.send(hosts.local_peers(rank), output(blocks_of(own)));
  for (int shard = 0; shard < shards; ++shard) {
    if (shard != own) plan.receive(local[shard], output(blocks_of(shard)));
  }
  return plan.finish();
}

}  // namespace gloo_rocm
