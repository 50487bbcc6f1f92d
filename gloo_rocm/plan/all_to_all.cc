// All-to-alls. Input block r is for rank r, and output block r is from rank r.

#include "gloo_rocm/plan/algorithms.h"
#include "gloo_rocm/plan/patterns.h"

namespace gloo_rocm {

// Each share goes straight to its rank. In place, an incoming share is copied to the output only
// after the outgoing share has left.
Plan direct_all_to_all(const PlanArgs& args) {
  const Group group = args.group;
  PlanBuilder plan(exchange_shape(group));
  for (const int peer : exchange_order(group)) {
    plan.go_to_round(exchange_round(group, peer));
    plan.send({peer}, input({peer}));
    if (args.is_in_place) {
      plan.copy(output({peer}), plan.borrow(peer, output({peer})));
    } else {
      plan.receive(peer, output({peer}));
    }
  }
  plan.copy(output({group.rank}), input({group.rank}));
  return plan.finish();
}

// log P rounds, each with half of all shares.
Plan bruck_all_to_all(const PlanArgs& args) {
  const Group group = args.group;
  PlanBuilder plan({.blocks = group.size, .width = 2 * group.size});
  deliver_in_slots(plan, group);
  for (int slot = 0; slot < group.size; ++slot) plan.copy(output({group.at(-slot)}), bundle(slot));
  return plan.finish();
}

}  // namespace gloo_rocm
