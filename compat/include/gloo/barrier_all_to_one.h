// A barrier. Whatever the class is called, the library chooses the algorithm.
#pragma once

#include "gloo/barrier.h"
#include "gloo/compat/algorithms.h"

namespace gloo {

class BarrierAllToOne : public compat::Repeatable<Barrier> {
 public:
  explicit BarrierAllToOne(const std::shared_ptr<Context>& context, int /*rootRank*/ = 0)
      : Repeatable(compat::Collective::barrier, context) {}
};

}  // namespace gloo
