// Acknowledgement rounds, for ranks that read each other's GPU memory through IPC. A transfer
// between such ranks only says where its payload is, so the sender must learn when the payload was
// read.
#pragma once

#include "gloo_rocm/plan/plan.h"

namespace gloo_rocm {

/// Appends two rounds without data. In the first, each reader tells the writers that they may reuse
/// their memory. In the second, the writers confirm: a writer that has failed may have reused its
/// memory early, and then no reader may return a result. With `may_pass_on`, ranks forward what
/// they have read, so the confirmation goes to the whole group.
void add_acks(Plan& plan, Group group, bool may_pass_on);

/// The blocks that a rank holds during one slice: all that it sends, and its scratch without loans.
int blocks_held(const Plan& plan);

}  // namespace gloo_rocm
