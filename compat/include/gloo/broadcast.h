// Gives every rank's output the root's input, or without one, the root's output.
#pragma once

#include <memory>

#include "gloo/compat/options.h"

namespace gloo {

class BroadcastOptions : public compat::Options {
 public:
  explicit BroadcastOptions(const std::shared_ptr<Context>& context)
      : Options(compat::Collective::broadcast, context) {}

  using Options::setInput;
  using Options::setOutput;
  using Options::setRoot;
};

inline void broadcast(BroadcastOptions& options) {
  run_collective(options);
}

}  // namespace gloo
