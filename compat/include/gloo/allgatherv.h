// An allgather with a count for each rank.
#pragma once

#include <memory>

#include "gloo/compat/options.h"

namespace gloo {

class AllgathervOptions : public compat::UnevenGatherOptions {
 public:
  explicit AllgathervOptions(const std::shared_ptr<Context>& context)
      : UnevenGatherOptions(compat::Collective::allgatherv, context) {}
};

inline void allgatherv(AllgathervOptions& options) {
  run_collective(options);
}

}  // namespace gloo
