// The patterns of communication that several algorithms are made of.
#pragma once

#include <vector>

#include "gloo_rocm/plan/hosts.h"
#include "gloo_rocm/plan/plan.h"

namespace gloo_rocm {

/// Every rank, in ascending order.
std::vector<int> everyone(Group group);

/// This rank's `own` operand and what each other of `ranks` has for the same blocks, in the order
/// of `ranks`, which include `self`. The other ranks must send in the same round.
std::vector<Operand> borrow_from(PlanBuilder& plan, const std::vector<int>& ranks, int self,
                                 Operand own);

/// Reduces `blocks` of all ranks' inputs in rank order. The other ranks must send in this round.
void reduce_from_all(PlanBuilder& plan, Group group, Blocks blocks, Operand target);

/// One round in which every rank reduces the block that has its number, in rank order.
void reduce_own_block(PlanBuilder& plan, Group group, Operand target);

/// log P rounds that each pass on all that has been gathered, which doubles it (Bruck's allgather).
/// It takes P slots, and slot i ends up with `own` of rank + i.
void gather_in_slots(PlanBuilder& plan, Group group, Operand own);

/// log P rounds, each with half of all blocks, that take input block r to rank r (Bruck's
/// all-to-all). It takes 2 P slots, and slot i ends up with the block from rank - i.
void deliver_in_slots(PlanBuilder& plan, Group group);

/// Like reduce_own_block(), but in log P messages.
void reduce_relayed_block(PlanBuilder& plan, Group group, Operand target);

/// A direct exchange meets this many peers per round, so that tiles do not shrink with the group.
inline constexpr int kPeersPerRound = 16;

/// The round of a direct exchange in which two ranks meet.
int exchange_round(Group group, int peer);

/// All other ranks, in the order of their rounds. No two ranks start with the same peer.
std::vector<int> exchange_order(Group group);

/// The shape of a direct exchange of shares.
Shape exchange_shape(Group group);

/// A rank's position in a tree.
struct Node {
  int depth = 0;
  int parent = 0;  ///< Meaningless for the root.
  std::vector<int> children;
};

Node binary_tree(Group group, int root);
Node chain(Group group, int root);

/// The rank that represents a host in a rooted collective: the root, or else the host's first rank.
int leader_of(const Hosts& hosts, int host, int root);

/// The node of the leader of `rank`'s host, in a `tree` of leaders.
Node among_leaders(const Hosts& hosts, int rank, int root, Node (*tree)(Group, int));

}  // namespace gloo_rocm
