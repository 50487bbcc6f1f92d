// A barrier. Whatever the class is called, the library chooses the algorithm.
#pragma once

#include "gloo/barrier.h"
#include "gloo/compat/algorithms.h"

namespace gloo {

class BarrierAllToAll : public compat::Repeatable<Barrier> {
 public:
  explicit BarrierAllToAll(const std::shared_ptr<Context>& context)
      : Repeatable(compat::Collective::barrier, context) {}
};

}  // namespace gloo
