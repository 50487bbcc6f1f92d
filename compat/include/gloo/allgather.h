// Gives every rank the input of all. Without an input, a rank's part is already in its output.
#pragma once

#include <memory>

#include "gloo/compat/options.h"

namespace gloo {

class AllgatherOptions : public compat::Options {
 public:
  explicit AllgatherOptions(const std::shared_ptr<Context>& context)
      : Options(compat::Collective::allgather, context) {}

  using Options::setInput;
  using Options::setOutput;
};

inline void allgather(AllgatherOptions& options) {
  run_collective(options);
}

}  // namespace gloo
