// Reduces all inputs of all ranks into every output. Without inputs, the outputs are the inputs.
#pragma once

#include <memory>

#include "gloo/compat/options.h"

namespace gloo {

class AllreduceOptions : public compat::Options {
 public:
  explicit AllreduceOptions(const std::shared_ptr<Context>& context)
      : Options(compat::Collective::allreduce, context) {}

  using Options::Func;
  using Options::setInput;
  using Options::setInputs;
  using Options::setMaxSegmentSize;
  using Options::setOutput;
  using Options::setOutputs;
  using Options::setReduceFunction;

  enum Algorithm : std::uint8_t { UNSPECIFIED, RING, BCUBE };

  /// A hint that changes nothing: the library chooses by size and layout.
  void setAlgorithm(Algorithm /*algorithm*/) {}
};

inline void allreduce(const AllreduceOptions& options) {
  run_collective(options);
}

}  // namespace gloo
