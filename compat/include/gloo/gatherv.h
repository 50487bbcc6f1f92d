// A gather with a count for each rank. The other ranks need to know only their own.
#pragma once

#include <memory>

#include "gloo/compat/options.h"

namespace gloo {

class GathervOptions : public compat::UnevenGatherOptions {
 public:
  explicit GathervOptions(const std::shared_ptr<Context>& context)
      : UnevenGatherOptions(compat::Collective::gatherv, context) {}

  using Options::setRoot;
};

inline void gatherv(GathervOptions& options) {
  run_collective(options);
}

}  // namespace gloo
