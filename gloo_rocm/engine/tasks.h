// A call over several local buffers, as a sequence of plans: copies and folds within the rank, and
// ordinary collectives.
#pragma once

#include <vector>

#include "gloo_rocm/engine/operation.h"
#include "gloo_rocm/engine/planner.h"

namespace gloo_rocm {

struct Task {
  Brief brief;
  Arithmetic arithmetic;
  Layout layout;
};

/// What the call says of its one collective, or of each of them.
inline Brief brief_of(const CollectiveCall& call) {
  const Signature& signature = call.call.signature;
  return {.request = call.request,
          .algorithm = signature.algorithm,
          .is_in_place = call.is_in_place,
          .root = signature.root};
}

inline Arithmetic arithmetic_of(const CollectiveCall& call, int inputs) {
  const Reduction& reduction = call.reduction;
  return {call.call.signature.type,
          reduction.op(),
          {inputs, reduction.factor().value_or(1)},
          reduction.function()};
}

/// Small tensors of one type go through `bucket` together, and large ones go as they are.
std::vector<Task> tasks_for_fusion(const CollectiveCall& call, Group group, std::byte* bucket);

/// The first replica takes in the others, stands for the rank, and is copied to them.
std::vector<Task> tasks_for_replicas(const CollectiveCall& call, Group group);

}  // namespace gloo_rocm
