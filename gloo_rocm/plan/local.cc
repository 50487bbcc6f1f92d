// Plans without transfers, which come before and after a collective over several local buffers.

#include <algorithm>
#include <utility>

#include "gloo_rocm/plan/algorithms.h"

namespace gloo_rocm {

Plan copy_shares(int count) {
  PlanBuilder plan({.blocks = count});
  for (int share = 0; share < count; ++share) plan.copy(output({share}), input({share}));
  return plan.finish();
}

Plan fold_shares(int count, bool fetches) {
  PlanBuilder plan({.blocks = count, .width = std::max(count - 1, 1)});
  std::vector<Operand> sources{input({0})};
  for (int share = 1; share < count; ++share) {
    if (fetches) plan.copy(bundle(share - 1), input({share}));
    sources.push_back(fetches ? bundle(share - 1) : input({share}));
  }
  plan.reduce(output({0}), std::move(sources));
  return plan.finish();
}

}  // namespace gloo_rocm
