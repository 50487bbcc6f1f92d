// The patterns of communication that several algorithms are made of.
#pragma once

#include <vector>

#include "gloo_rocm/plan/hosts.h"
#include "gloo_rocm/plan/plan.h"

namespace gloo_rocm {

/// Every rank, in ascending order.
std::vector<int> everyone(Group group);

/// This rank's `own` operand and what each other of `ranks` has for the same blocks, in the order
/// of `ranks`, which include `self`. The others send theirs in the same round.
std::vector<Operand> borrow_from(PlanBuilder& plan, const std::vector<int>& ranks, int self,
                                 Operand own);

/// Reduces `blocks` of all ranks' inputs in rank order. The others send them in the same round.
void reduce_from_all(PlanBuilder& plan, Group group, Blocks blocks, Operand target);

/// One round in which every rank reduces the block that has its number, in rank order.
void reduce_own_block(PlanBuilder& plan, Group group, Operand target);

/// log P rounds that each pass on all that has been gathered, which doubles it (Bruck's allgather).
/// Slot i of P comes to hold `own` of the rank i places on.
void gather_in_slots(PlanBuilder& plan, Group group, Operand own);

/// log P rounds, each with half of all blocks, that take input block r to rank r (Bruck's
/// all-to-all). Slot i of 2 P comes to hold what the rank i places back had for this one.
void deliver_in_slots(PlanBuilder& plan, Group group);

/// What reduce_own_block() does, in log P messages.
void reduce_relayed_block(PlanBuilder& plan, Group group, Operand target);

/// A direct exchange meets this many peers per round, so that tiles do not shrink with the group.
inline constexpr int kWave = 16;

/// The round of a direct exchange in which two ranks meet.
int wave_of(Group group, int peer);

/// All other ranks, in the order of their waves. No two ranks start with the same.
std::vector<int> others_by_wave(Group group);

/// The shape of a direct exchange of shares.
Shape shape_of_waves(Group group);

/// A rank's place in a tree.
struct Node {
  int depth = 0;
  int parent = 0;  ///< Of any but the root.
  std::vector<int> children;
};

Node binary_tree(Group group, int root);
Node chain(Group group, int root);

/// The rank that speaks for a host in a rooted collective.
int leader_of(const Hosts& hosts, int host, int root);

/// The place of the leader of `rank`'s host in a `tree` of leaders.
Node among_leaders(const Hosts& hosts, int rank, int root, Node (*tree)(Group, int));

}  // namespace gloo_rocm
