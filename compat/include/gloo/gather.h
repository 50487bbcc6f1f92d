// Gives the root the input of all ranks. Only the root needs an output.
#pragma once

#include <memory>

#include "gloo/compat/options.h"

namespace gloo {

class GatherOptions : public compat::Options {
 public:
  explicit GatherOptions(const std::shared_ptr<Context>& context)
      : Options(compat::Collective::gather, context) {}

  using Options::setInput;
  using Options::setOutput;
  using Options::setRoot;
};

inline void gather(GatherOptions& options) {
  run_collective(options);
}

}  // namespace gloo
