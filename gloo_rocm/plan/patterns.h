// The patterns of communication that several algorithms are made of.
#pragma once

#include <vector>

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

}  // namespace gloo_rocm
