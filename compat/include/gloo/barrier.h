// Waits until all ranks have called it.
#pragma once

#include <memory>

#include "gloo/algorithm.h"
#include "gloo/compat/options.h"

namespace gloo {

/// The base of the class-style barriers.
class Barrier : public Algorithm {
 public:
  explicit Barrier(const std::shared_ptr<Context>& context) : Algorithm(context) {}
};

class BarrierOptions : public compat::Options {
 public:
  explicit BarrierOptions(const std::shared_ptr<Context>& context)
      : Options(compat::Collective::barrier, context) {}
};

inline void barrier(BarrierOptions& options) {
  run_collective(options);
}

}  // namespace gloo
