// Sends an equal share of the input to each rank, and receives one from each.
#pragma once

#include <memory>

#include "gloo/compat/options.h"

namespace gloo {

class AlltoallOptions : public compat::Options {
 public:
  explicit AlltoallOptions(const std::shared_ptr<Context>& context)
      : Options(compat::Collective::alltoall, context) {}

  using Options::setInput;
  using Options::setOutput;
};

inline void alltoall(AlltoallOptions& options) {
  run_collective(options);
}

}  // namespace gloo
