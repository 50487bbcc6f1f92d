// Reduces the input of all ranks into the root's output. Without an input, the output is the input.
#pragma once

#include <memory>

#include "gloo/compat/options.h"

namespace gloo {

class ReduceOptions : public compat::Options {
 public:
  explicit ReduceOptions(const std::shared_ptr<Context>& context)
      : Options(compat::Collective::reduce, context) {}

  using Options::Func;
  using Options::setInput;
  using Options::setMaxSegmentSize;
  using Options::setOutput;
  using Options::setReduceFunction;
  using Options::setRoot;
};

inline void reduce(ReduceOptions& options) {
  run_collective(options);
}

}  // namespace gloo
