// Turns a call into a sequence of tasks: ordinary collectives, and copies and folds within the
// rank.
#pragma once

#include <vector>

#include "gloo_rocm/core/operation.h"

namespace gloo_rocm {

/// A plain or an uneven call is one task.
///
/// In a fused call, small tensors of one type are packed into `bucket` and share a collective. Each
/// large tensor has a collective of its own.
///
/// Replicas are folded into the first replica, which takes part in the collective and is then
/// copied to the other replicas.
///
/// A premultiplied sum is a sum of products, which may be in `bucket`. A wrapping average is a sum
/// and then a division.
std::vector<Task> tasks_for(const CollectiveCall& call, Group group, std::byte* bucket);

}  // namespace gloo_rocm
