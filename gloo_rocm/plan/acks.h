// Plans for ranks that read each other's memory, so that a message only says where its payload is.
#pragma once

#include "gloo_rocm/plan/plan.h"

namespace gloo_rocm {

/// Adds two rounds of signals. In the first, a rank tells those whose blocks it has read that they
/// may reuse the memory. In the second, they answer: a rank that has failed may have reused it
/// early, and then nobody must take what they have read for a result. If ranks may pass on what
/// they have read, the answer goes to the whole group.
void add_acks(Plan& plan, Group group, bool may_pass_on);

/// The blocks that a rank holds during one slice: all that it sends, and its scratch but for loans.
int blocks_held(const Plan& plan);

}  // namespace gloo_rocm
