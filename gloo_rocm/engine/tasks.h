// A call that is a sequence of plans: copies and folds within the rank, and ordinary collectives.
#pragma once

#include <exception>
#include <vector>

#include "gloo_rocm/core/operation.h"
#include "gloo_rocm/engine/planner.h"

namespace gloo_rocm {

struct Task {
  PlanKey brief;
  Arithmetic arithmetic;
  Layout layout;
};

/// What a call goes on with once it has its collective's result. The driving thread runs it.
class Continuation {
 public:
  virtual ~Continuation() = default;

  /// The next task, or null after the last.
  virtual const Task* next() = 0;

  /// The error that ends the call but leaves the communicator usable, or null.
  virtual std::exception_ptr conclude() = 0;

  /// Takes the place of whatever is left, if the communicator fails.
  virtual void abandon() noexcept = 0;
};

/// What the call says of its one collective, or of each of them.
inline PlanKey brief_of(const CollectiveCall& call) {
  const Signature& signature = call.header.signature;
  return {.traits = call.traits,
          .algorithm = signature.algorithm,
          .is_in_place = call.is_in_place,
          .root = signature.root};
}

inline Arithmetic arithmetic_of(const CollectiveCall& call, int inputs) {
  const Reduction& reduction = call.reduction;
  return {call.header.signature.type, reduction.op(), inputs, reduction.factor().value_or(1),
          reduction.function()};
}

/// Small tensors of one type go through `bucket` together, and large ones go as they are.
std::vector<Task> tasks_for_fusion(const CollectiveCall& call, Group group, std::byte* bucket);

/// The first replica takes in the others, stands for the rank, and is copied to them.
std::vector<Task> tasks_for_replicas(const CollectiveCall& call, Group group);

}  // namespace gloo_rocm
